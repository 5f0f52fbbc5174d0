"""`lt_tts.load`, and the checks on what a loaded model is given."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from torch import nn

import lt_tts
from lt_tts import UserError
from tests.cli.commands import command, metric, train
from tests.speech import DEMO_CLIPS, speech


def test_moved_checkpoint_reproduces_validation_sample_and_metric(trained):
    """The run standardizes its mels and averages its weights, and loading must do both."""
    vocoder = lt_tts.load(shutil.copy(lt_tts.load(trained).path, "moved.ckpt"))
    target = speech(10)[:11_025]
    predicted = vocoder.vocode(target, 22_050)
    logged_sample, _ = soundfile.read(trained / "samples/step-00000004/demo_11_generated.wav")
    np.testing.assert_allclose(predicted, logged_sample, atol=1e-4)
    distance = np.abs(vocoder.mel(predicted, 22_050) - vocoder.mel(target, 22_050)).mean()
    assert distance == pytest.approx(metric(trained, "val/mel_l1")[4], rel=1e-3)


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.zeros(500, "int16"), "Give floats"),
        (np.zeros((500, 2)), "Mix it down"),
        (torch.full((500,), torch.nan), "NaN"),
        (np.zeros(0), "empty"),
    ],
)
def test_invalid_audio_is_refused(trained, audio, message):
    with pytest.raises(UserError, match=message):
        lt_tts.load(trained).vocode(audio, 22_050)


def test_path_without_a_model_is_explained():
    Path("empty").mkdir()
    torch.save({"state_dict": {}}, "other.ckpt")
    for model, message in [
        ("empty", "holds no checkpoints"),
        ("other.ckpt", "not written by lt_tts"),
        ("other.ckp", "Did you mean other.ckpt"),
        (DEMO_CLIPS[0], "not a checkpoint"),
    ]:
        with pytest.raises(UserError, match=message):
            lt_tts.load(model)


class OneLayer(nn.Module):
    def __init__(self, n_mels, **_):
        super().__init__()
        self.layer = nn.ConvTranspose1d(n_mels, 1, 256, 256)

    def forward(self, mel):
        return self.layer(mel)[:, 0].tanh()


def test_a_network_from_outside_needs_trust():
    train("run_dir=run", f"model.generator._target_={__name__}.OneLayer")
    with pytest.raises(UserError, match="trust=True"):
        lt_tts.load("run")
    command("vocode", "run", DEMO_CLIPS[0], "-o", "out", "--trust")
    assert lt_tts.load("run", trust=True).decode(np.zeros((80, 3))).shape == (768,)
