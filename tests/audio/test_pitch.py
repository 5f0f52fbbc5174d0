import librosa
import numpy as np
import pytest

from lt_tts.audio import MelConfig
from lt_tts.audio.pitch import continuous_log_pitch, track_pitch
from tests.speech import speech, tone


def pitch_of(samples, config):
    return track_pitch(samples, config, config.frames_in(len(samples)))


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050, 48_000])
@pytest.mark.parametrize("hertz", [62, 110, 220, 333, 620])
@pytest.mark.parametrize("overtones", [[1], [1, 2, 3, 4, 5], [2, 3, 4]])
def test_known_tones(rate, hertz, overtones):
    samples = sum(tone(hertz * n, 0.6, rate) / len(overtones) for n in overtones)
    found = pitch_of(samples, MelConfig().at_rate(rate))
    margin = len(found) // 8
    np.testing.assert_allclose(found[margin:-margin], hertz, rtol=0.01)


@pytest.mark.parametrize(("centered", "middle"), [(False, 128), (True, 0)])
def test_a_glide_is_measured_at_the_middle_of_each_mel_frame(centered, middle):
    seconds = np.arange(22_050) / 22_050
    found = pitch_of(
        np.sin(2 * np.pi * (120 + 150 * seconds) * seconds), MelConfig(centered=centered)
    )
    expected = 120 + 300 * (np.arange(len(found)) * 256 + middle) / 22_050
    assert np.abs(found - expected)[4:-4].mean() < 0.4  # half a frame's error would be 1.7


def test_silence_and_noise_are_unvoiced():
    noise = np.random.default_rng(0).normal(0, 0.1, 11_008)
    found = pitch_of(np.concatenate([np.zeros(11_008), noise, tone(200, 0.5, 22_050)]), MelConfig())
    assert not found[:83].any()
    assert found[90:-3].all()
    assert not pitch_of(np.zeros(300), MelConfig()).any()


def test_speech_agrees_with_librosas_yin():
    samples = speech()
    ours = pitch_of(samples, MelConfig(centered=True))
    theirs = librosa.yin(samples, fmin=80, fmax=500, frame_length=1024, hop_length=256)
    assert np.mean(ours > 0) > 0.4
    assert np.mean(np.abs(ours / theirs - 1)[ours > 0] < 0.05) > 0.85


def test_unvoiced_stretches_are_bridged():
    bridged = np.exp(continuous_log_pitch(np.array([0, 100, 0, 400, 0.0]), 150))
    np.testing.assert_allclose(bridged, [100, 100, 200, 400, 400], rtol=1e-5)
    np.testing.assert_allclose(np.exp(continuous_log_pitch(np.zeros(2), 150)), 150, rtol=1e-5)
