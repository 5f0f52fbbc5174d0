"""Tests of the STFT and its inverse."""

import librosa
import numpy as np
import pytest
import torch

from lt_tts.audio.stft import STFT


@pytest.mark.parametrize("exporting", [False, True])
@pytest.mark.parametrize(("n_fft", "hop", "window"), [(64, 16, 64), (100, 30, 80), (63, 20, 60)])
def test_forward_and_inverse_match_librosa(n_fft, hop, window, exporting, monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: exporting)
    stft = STFT(n_fft, hop, window)
    audio = torch.randn(1, n_fft + 11 * hop)
    settings = {"n_fft": n_fft, "hop_length": hop, "win_length": window, "center": False}
    real, imaginary = stft(audio).unbind(dim=2)
    expected = librosa.stft(audio[0].numpy(), **settings)
    np.testing.assert_allclose(torch.complex(real, imaginary)[0].T, expected, atol=1e-4)

    real, imaginary = torch.randn(2, *real.shape)  # No signal has this spectrum.
    expected = librosa.istft(torch.complex(real, imaginary)[0].T.numpy(), **settings)
    inner = slice(n_fft // 2, -n_fft // 2)
    np.testing.assert_allclose(stft.inverse(real, imaginary)[0, inner], expected[inner], atol=1e-5)
