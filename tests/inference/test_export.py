"""`lt-tts export`: exported weights and ONNX graphs give the same output as the run."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import lt_tts
from lt_tts import UserError
from tests.cli.commands import ROOT, command, load_weights, train
from tests.inference.test_streaming import noise_for
from tests.progress import record_progress
from tests.speech import speech
from tests.vocoders import DISTINCT_VOCODERS, train_vocoder
from tests.voices import train_voice


def run_graph(inputs):
    return onnxruntime.InferenceSession("out/model.onnx").run(None, inputs)[0][0]


@pytest.mark.peers
@pytest.mark.parametrize("model", DISTINCT_VOCODERS)
def test_exported_vocoder_and_its_graph_match_the_run(model, vocoders):
    out = command("export", vocoders(model), "-o", "out", "--onnx").out
    assert "ONNX Runtime agrees" in out
    assert not any("parametrizations" in name for name in load_file("out/model.safetensors"))
    for file in Path("out").iterdir():
        assert not any(str(path).encode() in file.read_bytes() for path in (ROOT, vocoders(model)))
    original, exported = lt_tts.load(vocoders(model)), lt_tts.load("out")
    for frames in (1, 2, 150):
        mel = original.mel(speech(), 22_050)[:, 30 : 30 + frames]
        expected = original.decode(mel)
        np.testing.assert_array_equal(exported.decode(mel), expected)
        inputs = [mel[None], *map(np.asarray, noise_for(original._generator, frames))]
        result = run_graph(dict(zip(("mel", "noise"), inputs, strict=False)))
        np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.peers
@pytest.mark.parametrize("model", ["fastspeech", "fastspeech2", "conv_voice"])
def test_exported_voice_and_its_graph_match_the_run(model, tones):
    train_voice(model, "run_dir=run", f"data.path={tones}", "trainer.max_steps=20")
    command("export", "run", "-o", "out", "--onnx")
    original, exported = lt_tts.load("run"), lt_tts.load("out")
    options = {"speaker": "low", "speed": 0.7, "pitch": 1 if model == "fastspeech" else 1.3}
    np.testing.assert_array_equal(
        exported.speak("bad", **options), original.speak("bad", **options)
    )
    mels = []

    def record_mel(mel, *_):
        mels.append(mel)
        yield np.zeros(1)

    original._synthesizer._mel_to_audio = record_mel
    for text in ("a", "bad cab deed a cede"):
        original.speak(text, **options)
        [inputs] = exported.onnx_inputs(text, **options)
        np.testing.assert_allclose(run_graph(inputs), mels[-1], atol=1e-3)


def test_tacotron_exports_but_not_to_onnx(tones):
    train_voice("tacotron2", "run_dir=run", f"data.path={tones}")
    assert "Leave out --onnx" in command("export", "run", "-o", "out", "--onnx", status=2).err
    assert not Path("out").exists()
    command("export", "run", "-o", "out")
    spoken = (lt_tts.load(model).speak("ab", speaker="low") for model in ("run", "out"))
    np.testing.assert_array_equal(*spoken)


class DiffersWhenExported(nn.Module):
    def __init__(self, n_mels, **_):
        super().__init__()
        self.layer = nn.ConvTranspose1d(n_mels, 1, 256, 256)

    def forward(self, mel):
        return self.layer(mel)[:, 0].tanh() + 0.1 * torch.compiler.is_exporting()


def test_a_graph_that_differs_is_not_written(monkeypatch):
    fractions = record_progress(monkeypatch)
    train("run_dir=run", f"model.generator._target_={__name__}.DiffersWhenExported")
    assert "--trust" in command("export", "run", "-o", "out", status=2).err
    err = command("export", "run", "-o", "out", "--trust", "--onnx", status=2).err
    assert "differs from PyTorch by 0.1" in err
    assert len(set(fractions["Exporting model.onnx"])) >= 2
    assert not Path("out").exists()


@pytest.mark.parametrize("model", ["hifigan", "gan_tts"])
def test_a_run_starts_from_an_export(model, vocoders):
    command("export", vocoders(model), "-o", "out")
    out = train_vocoder(model, "run_dir=run", "init_from=out", "model.generator_optimizer.lr=0").out
    assert "has no discriminator" in out
    command("export", "run", "-o", "again")
    before, after = (
        {name: w for name, w in load_weights(folder).items() if ".norm." not in name}
        for folder in ("out", "again")
    )
    torch.testing.assert_close(before, after, atol=0.02 if model == "gan_tts" else 1e-6, rtol=0)


def test_init_from_refuses_other_dilations_with_equal_shapes(vocoders):
    other = "model.generator.dilations=[[1,9],[2]]"
    err = train_vocoder("hifigan", f"init_from={vocoders('hifigan')}", other, status=2).err
    assert "model.generator.dilations=[[1,3],[2]]" in err


def test_only_an_earlier_export_is_replaced(trained):
    foreign_config = Path("foreign/config.json")
    foreign_config.parent.mkdir()
    foreign_config.write_text("{}")
    for folder, message in ((trained, "a run's folder"), ("foreign", "would be overwritten")):
        assert message in command("export", trained, "-o", folder, status=2).err
    assert foreign_config.read_text() == "{}"


def test_a_damaged_or_newer_export_is_refused(trained):
    command("export", trained, "-o", "intact")
    config, weights = json.loads(Path("intact/config.json").read_text()), "model.safetensors"
    wider = {"generator": config["networks"]["generator"] | {"channels": 32}}
    for name, content, message in [
        (weights, "version https://git-lfs", "git lfs pull"),
        (weights, None, "Cannot read"),
        ("config.json", None, "is damaged"),
        ("config.json", '{"resblock": "1"}', "lt-tts import"),
        ("config.json", json.dumps(config | {"format": 2}), "Upgrade lt_tts"),
        ("config.json", json.dumps(config | {"networks": wider}), "do not fit"),
    ]:
        file = shutil.copytree("intact", Path("copy"), dirs_exist_ok=True) / name
        if content is None:
            file.unlink()
        else:
            file.write_text(content)
        with pytest.raises(UserError, match=message):
            lt_tts.load("copy")
