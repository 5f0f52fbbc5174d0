import librosa
import numpy as np
import pytest
import torch

from lt_tts.audio import MelConfig
from lt_tts.losses.spectral import MelLoss, MultiResolutionSTFTLoss
from tests.audio.test_mel import librosa_mel
from tests.speech import speech


def test_against_librosa():
    real, fake = (np.stack([speech(i)[8000:16000], speech(i + 1)[9000:17000]]) for i in (0, 2))
    ours = MultiResolutionSTFTLoss()(torch.from_numpy(fake), torch.from_numpy(real))
    for example in range(2):
        convergences, distances = [], []
        for n_fft, hop, window in [(1024, 120, 600), (2048, 240, 1200), (512, 50, 240)]:
            framing = {
                "n_fft": n_fft,
                "hop_length": hop,
                "win_length": window,
                "pad_mode": "reflect",
            }
            true, made = (
                np.abs(librosa.stft(a[example], **framing)).clip(1e-7**0.5) for a in (real, fake)
            )
            convergences.append(np.linalg.norm(true - made) / np.linalg.norm(true))
            distances.append(np.abs(np.log(true / made)).mean())
        assert ours["spectral_convergence"][example] == pytest.approx(
            np.mean(convergences), rel=1e-4
        )
        assert ours["log_magnitude"][example] == pytest.approx(np.mean(distances), rel=1e-4)


@pytest.mark.parametrize("level", [0.0, 0.03])
def test_silence_does_not_make_it_explode(level):
    fake = (level * torch.randn(1, 8192)).requires_grad_()
    losses = MultiResolutionSTFTLoss()(fake, torch.zeros(1, 8192))
    sum(losses.values()).backward()
    assert losses["spectral_convergence"].item() == pytest.approx(level / 0.003, rel=0.1)
    assert fake.grad.isfinite().all()


def test_the_mel_loss_against_librosa():
    fake, real = speech(0)[:8192], speech(1)[:8192]
    loss = MelLoss(MelConfig())(torch.tensor(fake)[None], torch.tensor(real)[None])
    expected = np.abs(librosa_mel(fake, "hifigan") - librosa_mel(real, "hifigan")).mean()
    assert loss["mel"].tolist() == pytest.approx([expected], rel=1e-5)


def test_the_mel_loss_has_a_gradient_at_silence():
    fake = torch.zeros(1, 4096, requires_grad=True)
    MelLoss(MelConfig())(fake, torch.randn(1, 4096))["mel"].sum().backward()
    assert fake.grad.isfinite().all()
