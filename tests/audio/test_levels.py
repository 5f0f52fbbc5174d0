"""Tests of loudness measurement and silence trimming."""

import librosa
import numpy as np
import pyloudnorm
import pytest
import soxr

from lt_tts.audio.levels import find_nonsilent_span, loudness
from tests.speech import speech, tone


@pytest.mark.parametrize("rate", [16_000, 22_050, 48_000])
def test_loudness_matches_pyloudnorm(rate):
    for index in range(6):
        samples = np.pad(soxr.resample(speech(index), 22_050, rate), rate * index) / (1 + index)
        expected = pyloudnorm.Meter(rate).integrated_loudness(samples.astype(float))
        assert loudness(np.array_split(samples, 7), rate) == pytest.approx(expected, abs=0.25)


def test_loudness_of_bs1770_reference_tone():
    assert loudness([2 * tone(997, 5, 48_000)], 48_000) == pytest.approx(-3.01, abs=0.02)


def test_nonsilent_span_matches_librosa_with_margin():
    hiss = np.random.default_rng(0).normal(0, 1e-4, 30_000).astype("float32")
    samples = np.concatenate([hiss, speech(), hiss, speech(1), hiss])
    _, expected = librosa.effects.trim(samples, top_db=35, frame_length=220, hop_length=220)
    start, end = find_nonsilent_span(np.array_split(samples, 9), 22_050, 35)
    assert (start + 1102, end - 1102) == pytest.approx(tuple(expected), abs=330)
