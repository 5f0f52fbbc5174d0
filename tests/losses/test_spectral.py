"""Tests that compare the spectral losses with librosa."""

import librosa
import numpy as np
import pytest
import torch

from lt_tts.audio import MelConfig
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss
from tests.audio.test_mel import librosa_mel
from tests.speech import speech


def test_stft_loss_matches_librosa():
    real = np.stack([speech(0)[8000:16000], speech(1)[9000:17000]])
    fake = np.stack([speech(2)[8000:16000], speech(3)[9000:17000]])
    losses = MultiResolutionSTFTLoss()(torch.from_numpy(fake), torch.from_numpy(real))
    for example in range(2):
        convergences = []
        distances = []
        for n_fft, hop, window in [(1024, 120, 600), (2048, 240, 1200), (512, 50, 240)]:
            stft_options = {
                "n_fft": n_fft,
                "hop_length": hop,
                "win_length": window,
                "pad_mode": "reflect",
            }
            target = np.abs(librosa.stft(real[example], **stft_options)).clip(1e-7**0.5)
            predicted = np.abs(librosa.stft(fake[example], **stft_options)).clip(1e-7**0.5)
            convergences.append(np.linalg.norm(target - predicted) / np.linalg.norm(target))
            distances.append(np.abs(np.log(target / predicted)).mean())
        assert losses["spectral_convergence"][example] == pytest.approx(
            np.mean(convergences), rel=1e-4
        )
        assert losses["log_magnitude"][example] == pytest.approx(np.mean(distances), rel=1e-4)


@pytest.mark.parametrize("level", [0.0, 0.03])
def test_stft_loss_is_bounded_for_silent_target(level):
    fake = (level * torch.randn(1, 8192)).requires_grad_()
    losses = MultiResolutionSTFTLoss()(fake, torch.zeros(1, 8192))
    sum(losses.values()).backward()
    assert losses["spectral_convergence"].item() == pytest.approx(level / 0.003, rel=0.1)
    assert fake.grad.isfinite().all()


def test_mel_loss_matches_librosa():
    fake = speech(0)[:8192]
    real = speech(1)[:8192]
    loss = MelLoss(MelConfig())(torch.tensor(fake)[None], torch.tensor(real)[None])
    expected = np.abs(librosa_mel(fake, "hifigan") - librosa_mel(real, "hifigan")).mean()
    assert loss["mel"].tolist() == pytest.approx([expected], rel=1e-5)


def test_mel_loss_has_finite_gradient_at_silence():
    fake = torch.zeros(1, 4096, requires_grad=True)
    MelLoss(MelConfig())(fake, torch.randn(1, 4096))["mel"].sum().backward()
    assert fake.grad.isfinite().all()
