"""A scoring model whose download drops, with the real `transformers` and a mock Hub."""

from pathlib import Path

import pytest

from lt_tts.metrics.voice_models import DEFAULT_QUALITY_MODEL
from lt_tts.metrics.whisper import DEFAULT_MODEL
from tests.cli.commands import metric
from tests.mock_hub import serve_hub
from tests.peers.packages import peer
from tests.voices import train_voice

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("dropped", ["config.json", "model.safetensors", "generation_config.json"])
def test_optional_scores_are_left_out_and_requested_ones_are_an_error(dropped, monkeypatch, tones):
    transformers = peer("transformers")
    # transformers keeps its client, which would send later tests' requests to the mock's address.
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 6, "decoder_ffn_dim": 6}
    config = transformers.WhisperConfig(d_model=6, **sizes)
    transformers.WhisperForConditionalGeneration(config).save_pretrained("whisper")
    files = {path.name: path.read_bytes() for path in Path("whisper").iterdir()}
    with serve_hub(monkeypatch, {DEFAULT_MODEL: files, DEFAULT_QUALITY_MODEL: files}) as hub:
        hub.dropped.add(dropped)
        options = ("conv_voice", f"data.path={tones}")
        err = train_voice(*options, "run_dir=run", "scores.names=null").err
        assert "There will be no wer score" in err
        assert "There will be no quality score" in err
        assert list(metric("run", "val/pace")) == [2]
        assert dropped in hub.downloads
        assert "Check the network" in train_voice(*options, "scores.names=[wer]", status=2).err
