"""Tests of leveling speech as it is synthesized, measured with pyloudnorm."""

import numpy as np
import pyloudnorm
import pytest
import soundfile

from lt_tts import UserError
from lt_tts.audio.leveling import PEAK_CEILING, Leveler, _limit, _limit_pieces
from tests.cli.commands import ROOT

CLIPS = sorted((ROOT / "lt_tts/data/demo/wavs").glob("*.flac"))[:4]
SENTENCES = [soundfile.read(clip, dtype="float32")[0] for clip in CLIPS]
RATE = soundfile.info(CLIPS[0]).samplerate


def measure(samples):
    return pyloudnorm.Meter(RATE).integrated_loudness(samples.astype(np.float64))


def level(leveler, sentence, piece_count=1):
    return np.concatenate(list(leveler.level(np.array_split(sentence, piece_count))))


@pytest.mark.parametrize("piece_count", [1, 3])
@pytest.mark.parametrize(("gain", "target"), [(0.1, -18), (3, -18), (1, -14), (1, -30)])
def test_speech_reaches_the_target_and_stays_under_the_ceiling(gain, target, piece_count):
    leveler = Leveler(target, RATE)
    leveled = [level(leveler, gain * sentence, piece_count) for sentence in SENTENCES]
    assert list(map(len, leveled)) == list(map(len, SENTENCES))
    speech = np.concatenate(leveled)
    assert speech.dtype == np.float32
    assert measure(speech) == pytest.approx(target, abs=1)
    assert np.abs(speech).max() <= PEAK_CEILING * (1 + 1e-6)


def test_a_softer_sentence_stays_softer():
    leveler = Leveler(-26, RATE)
    loud = level(leveler, SENTENCES[0])
    soft = level(leveler, SENTENCES[0] / 2)
    assert measure(loud) - measure(soft) > 3


def test_near_silence_does_not_become_loud_noise():
    hiss = np.random.default_rng(0).normal(0, 1e-4, RATE).astype(np.float32)
    assert measure(level(Leveler(-18, RATE), hiss)) < -45
    assert not level(Leveler(-18, RATE), np.zeros(RATE, np.float32)).any()


def test_limiting_in_pieces_equals_limiting_the_whole():
    rng = np.random.default_rng(0)
    for _ in range(50):
        samples = rng.laplace(0, 0.15, rng.integers(1, 3000)).astype(np.float32)
        pieces = np.split(samples, np.sort(rng.integers(0, len(samples), rng.integers(0, 9))))
        limited = np.concatenate(list(_limit_pieces(pieces, 16)))
        np.testing.assert_allclose(limited, _limit(samples, 16), atol=1e-6)
        assert np.abs(limited).max() <= PEAK_CEILING * (1 + 1e-6)


def test_limiter_changes_only_the_surroundings_of_a_peak():
    samples = np.full(2000, 0.5, np.float32)
    samples[1000] = 2
    gains = _limit(samples, 16) / samples
    assert (gains[:800] == 1).all()
    assert (gains[1200:] == 1).all()
    assert np.abs(np.diff(gains)).max() < 0.01


@pytest.mark.parametrize("loudness", [18, -3, -60, float("nan"), "loud"])
def test_invalid_target_is_refused(loudness):
    with pytest.raises(UserError, match="from -40 to -14"):
        Leveler(loudness, RATE)
