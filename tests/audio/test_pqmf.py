"""Tests of the PQMF filter bank."""

import pytest
import torch

from lt_tts.audio.pqmf import PQMF
from tests.speech import speech, tone


@pytest.mark.parametrize(("bands", "taps"), [(2, 62), (3, 62), (4, 62), (8, 126)])
def test_speech_is_reconstructed_to_50_decibels(bands, taps):
    pqmf = PQMF(bands, taps)
    audio = torch.tensor(speech()[None, :24_000])
    split = pqmf.split(audio)
    assert split.shape == (1, bands, 24_000 // bands)
    error = (pqmf.merge(split) - audio)[:, taps:-taps]
    assert 20 * torch.log10(audio.norm() / error.norm()) > 50


@pytest.mark.parametrize("band", range(4))
def test_tone_falls_in_its_band(band):
    energy = PQMF().split(torch.tensor(tone(500 + 1000 * band, 1, 8000))[None]).square().sum(dim=2)
    assert energy[0, band] > 0.999 * energy.sum()
