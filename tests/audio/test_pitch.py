"""Tests of pitch tracking."""

import librosa
import numpy as np
import pytest

from lt_tts.audio import MelConfig
from lt_tts.audio.pitch import continuous_log_pitch, track_pitch
from tests.speech import speech, tone


def track(samples, config):
    return track_pitch(samples, config, config.frames_in(len(samples)))


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050, 48_000])
@pytest.mark.parametrize("hertz", [62, 110, 220, 333, 620])
@pytest.mark.parametrize("overtones", [[1], [1, 2, 3, 4, 5], [2, 3, 4]])
def test_pitch_of_known_tones(rate, hertz, overtones):
    samples = sum(tone(hertz * n, 0.6, rate) / len(overtones) for n in overtones)
    pitch = track(samples, MelConfig().at_rate(rate))
    margin = len(pitch) // 8
    np.testing.assert_allclose(pitch[margin:-margin], hertz, rtol=0.01)


@pytest.mark.parametrize(("centered", "center"), [(False, 128), (True, 0)])
def test_glide_is_measured_at_frame_centers(centered, center):
    seconds = np.arange(22_050) / 22_050
    pitch = track(np.sin(2 * np.pi * (120 + 150 * seconds) * seconds), MelConfig(centered=centered))
    expected = 120 + 300 * (np.arange(len(pitch)) * 256 + center) / 22_050
    assert np.abs(pitch - expected)[4:-4].mean() < 0.4  # Half a frame's offset would give 1.7.


def test_silence_and_noise_are_unvoiced():
    noise = np.random.default_rng(0).normal(0, 0.1, 11_008)
    pitch = track(np.concatenate([np.zeros(11_008), noise, tone(200, 0.5, 22_050)]), MelConfig())
    assert not pitch[:83].any()
    assert pitch[90:-3].all()
    assert not track(np.zeros(300), MelConfig()).any()


def test_speech_pitch_matches_librosa_yin():
    samples = speech()
    pitch = track(samples, MelConfig(centered=True))
    expected = librosa.yin(samples, fmin=80, fmax=500, frame_length=1024, hop_length=256)
    assert np.mean(pitch > 0) > 0.4
    assert np.mean(np.abs(pitch / expected - 1)[pitch > 0] < 0.05) > 0.85


def test_unvoiced_frames_are_interpolated():
    interpolated = np.exp(continuous_log_pitch(np.array([0, 100, 0, 400, 0.0]), 150))
    np.testing.assert_allclose(interpolated, [100, 100, 200, 400, 400], rtol=1e-5)
    np.testing.assert_allclose(np.exp(continuous_log_pitch(np.zeros(2), 150)), 150, rtol=1e-5)
