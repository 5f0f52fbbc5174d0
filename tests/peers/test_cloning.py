"""`experiment=clone_kokoro` on the published Kokoro, with another of its voices as the speaker."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from lt_tts.artifacts.models import find_model
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.inference.loading import load_network
from lt_tts.models.kokoro.frontend import KokoroFrontend
from lt_tts.models.kokoro.mean_voices import read_mean_voices
from lt_tts.models.kokoro.voices import PUBLISHED_VOICES, read_styles
from tests.cli.commands import command, metric
from tests.kokoro_files import use_packaged_voices
from tests.peers.packages import marks

pytestmark = [*marks, pytest.mark.usefixtures("online")]

CLONE = ["train", "experiment=clone_kokoro", "data.path=me", "run_dir=run", "logger=none"]


def test_mean_voices_are_the_means_of_the_published_ones(monkeypatch):
    use_packaged_voices(monkeypatch)
    for name, style in read_mean_voices().items():
        members = [read_styles(voice)[50] for voice in PUBLISHED_VOICES if voice[:2] == name[:2]]
        torch.testing.assert_close(style[0], torch.stack(members).mean(dim=0), rtol=0, atol=1e-4)


def test_clone_finds_the_true_durations_and_learns_a_slow_speaker(monkeypatch):
    use_packaged_voices(monkeypatch)
    speaker = load_network(find_model("kokoro:am_onyx"), trust=False)
    frontend = KokoroFrontend.for_language("en-us")
    texts = sorted((utterance.text for utterance in read_corpus(DEMO_CORPUS).utterances), key=len)
    texts = texts[:9]
    Path("me").mkdir()
    true_durations = {}
    for number, text in enumerate(texts):
        symbols = next(frontend.read(text)).batch(0)["symbols"]
        output = speaker.infer(symbols, speaker.select_style(symbols), torch.randn_like, speed=0.75)
        soundfile.write(f"me/{number}.wav", output.audio[0].numpy(), 24_000)
        true_durations[str(number)] = output.durations

    def write_texts(ordered_texts):
        rows = [f"{number}|{text}" for number, text in enumerate(ordered_texts)]
        Path("me/metadata.csv").write_text("\n".join(rows))

    write_texts([*texts[1:], texts[0]])
    assert "no better than each other's" in command(*CLONE, status=2).err

    write_texts([*texts[:8], "Nobody said any of these words aloud."])
    Path("validation.txt").write_text("0\n")
    result = command(
        *CLONE,
        "data.validation_ids=validation.txt",
        "trainer.max_steps=32",
        "validate_at_start=true",
        "scores.names=[pace]",
        "samples.count=0",
    )
    assert "starts from kokoro:am_mean" in result.out
    assert "do not seem to say their texts: 8." in result.err

    errors = []
    for name, durations in find_model("run").checkpoint["durations"].items():
        # The silence at both ends is trimmed, so only the boundaries within the speech count.
        shifts = (durations.cumsum(0) - true_durations[name].cumsum(0))[:-3]
        errors += (shifts - shifts.median()).abs().tolist()
    assert np.mean(errors) < 1
    for name in ("mel", "duration", "pitch"):
        assert metric("run", f"val/{name}")[32] < 0.85 * metric("run", f"val/{name}")[0]
    pace = metric("run", "val/pace")
    assert abs(pace[32] - 1) < abs(pace[0] - 1) / 2
