"""Tests of the mel transform against librosa."""

import librosa
import numpy as np
import pytest
import torch

from lt_tts import UserError
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.mel import measure_statistics
from tests.speech import speech

# These are copied from each project's settings, independently of the presets under test. Each is
# (sample rate, filterbank options, logarithm, floor, centered).
HIFIGAN = (22_050, {"n_mels": 80, "fmin": 0, "fmax": 8000}, np.log, 1e-5, False)
PARALLEL_WAVEGAN = (22_050, {"n_mels": 80, "fmin": 80, "fmax": 7600}, np.log10, 1e-10, True)
CONVENTIONS = {
    "hifigan": HIFIGAN,
    "bigvgan_22k": HIFIGAN,
    "bigvgan_24k": (24_000, {"n_mels": 100, "fmax": 12_000}, np.log, 1e-5, False),
    "vocos": (
        24_000,
        {"n_mels": 100, "fmax": 12_000, "htk": True, "norm": None},
        np.log,
        1e-7,
        True,
    ),
    "parallel_wavegan": PARALLEL_WAVEGAN,
    "tensorflow_tts": PARALLEL_WAVEGAN,
}


def librosa_mel(audio, preset):
    """Compute reference log-mels with librosa, in the convention of `preset`."""
    rate, bands, log, floor, centered = CONVENTIONS[preset]
    if not centered:
        audio = np.pad(audio, 384, mode="reflect")
    framing = {"n_fft": 1024, "hop_length": 256, "center": centered, "pad_mode": "reflect"}
    mel = librosa.feature.melspectrogram(y=audio, sr=rate, power=1, **framing, **bands)
    return log(np.maximum(mel, floor))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("preset", CONVENTIONS)
def test_presets_match_librosa(preset, dtype):
    audio = np.concatenate([speech(0), np.zeros(3000), speech(1)]).astype(dtype)
    actual = MelTransform(MelConfig.preset(preset))(torch.from_numpy(audio))
    np.testing.assert_allclose(actual, librosa_mel(audio, preset), atol=1e-4, rtol=0)


def test_standardization_matches_numpy():
    config = MelConfig.preset("parallel_wavegan")
    clips = [speech(0), speech(1)]
    transform = MelTransform(config, measure_statistics(config, map(torch.from_numpy, clips)))
    all_frames = np.concatenate([librosa_mel(clip, "parallel_wavegan") for clip in clips], axis=1)
    mean = all_frames.mean(axis=1, keepdims=True)
    std = all_frames.std(axis=1, keepdims=True)
    actual = transform.standardized(transform(torch.from_numpy(clips[0])))
    np.testing.assert_allclose(
        actual, (librosa_mel(clips[0], "parallel_wavegan") - mean) / std, atol=2e-4
    )


def test_autocast_does_not_change_mels():
    transform = MelTransform(MelConfig())
    audio = torch.from_numpy(speech())
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = transform(audio)
    assert torch.equal(under_autocast, transform(audio))


@pytest.mark.parametrize("preset", ["hifigan", "vocos"])
@pytest.mark.parametrize("length", [1, 255, 256, 257, 700, 5000])
def test_frames_cover_any_length(preset, length):
    mel = MelTransform(MelConfig.preset(preset)).covering(torch.zeros(2, length))
    assert length <= mel.shape[2] * 256 <= max(length + 512, 1024)
    assert mel.isfinite().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample_rate": 8000}, "at most half the sample rate"),
        ({"win_length": 2048}, "win_length <= n_fft"),
        ({"n_mels": 400}, "bins would be empty"),
        ({"scale": "slany"}, "Did you mean slaney"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(UserError, match=message):
        MelTransform(MelConfig(**settings))
