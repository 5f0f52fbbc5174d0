"""Losses that compare the spectrograms of generated and real audio."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pqmf import PQMF
from lt_tts.audio.stft import DEFAULT_RESOLUTIONS, reflect_pad, require_resolutions
from lt_tts.errors import UserError, require_number

# The power spectrum is clamped to this value, which keeps its root and logarithm differentiable.
_MIN_POWER = 1e-7
_DEFAULT_MEL_SCALES = ((32, 5), (64, 10), (128, 20), (256, 40), (512, 80), (1024, 160), (2048, 320))


class MelLoss(nn.Module):
    """The mean absolute difference between log-mel spectrograms.

    Args:
        mel: The mel settings.
        full_band: Whether to extend the mel filters to the Nyquist frequency. The generator then
            also learns the frequencies above those of its input.
    """

    loss_names = ("mel",)

    def __init__(self, mel: MelConfig, full_band: bool = False) -> None:
        super().__init__()
        if full_band:
            mel = replace(mel, f_max=mel.sample_rate / 2)
        self.transform = MelTransform(mel)

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Compute the loss, of shape (batch,), between two signals of shape (batch, samples)."""
        difference = self.transform(fake) - self.transform(real)
        return {"mel": difference.abs().mean(dim=(1, 2))}


class MultiScaleMelLoss(nn.Module):
    """The distance between log10-mel spectrograms, summed over scales (Kumar et al., 2023).

    Args:
        sample_rate: The sample rate of the audio in Hz.
        scales: The `(window, n_mels)` of each spectrogram. Its hop is a quarter of its window.
    """

    loss_names = ("multi_scale_mel",)

    def __init__(
        self, sample_rate: int, scales: Sequence[Sequence[int]] = _DEFAULT_MEL_SCALES
    ) -> None:
        super().__init__()
        if not scales or not all(isinstance(s, Sequence) and len(s) == 2 for s in scales):
            raise UserError("each of the scales is [window, n_mels].")
        base = MelConfig(sample_rate=sample_rate, f_max=sample_rate / 2, log="log10", centered=True)
        self.distances = nn.ModuleList(
            MelLoss(replace(base, n_fft=size, win_length=size, hop_length=size // 4, n_mels=n_mels))
            for size, n_mels in scales
        )

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Compute the loss, of shape (batch,), between two signals of shape (batch, samples)."""
        by_scale = [distance(fake, real)["mel"] for distance in self.distances]
        return {"multi_scale_mel": torch.stack(by_scale).sum(dim=0)}


class MultiResolutionSTFTLoss(nn.Module):
    """Spectral convergence and log-magnitude losses (Yamamoto, Song and Kim, 2020).

    Both are averaged over the resolutions. Spectral convergence is divided by the norm of each real
    example, instead of that of the whole batch, so it does not depend on the other examples.

    Args:
        resolutions: The `(n_fft, hop_length, win_length)` of each STFT.
        quietest_rms: A lower limit on the level of the real audio in that norm. Without it, a
            silent crop would make the spectral convergence explode.
    """

    loss_names = ("spectral_convergence", "log_magnitude")

    def __init__(
        self,
        resolutions: Sequence[Sequence[int]] = DEFAULT_RESOLUTIONS,
        quietest_rms: float = 0.003,
    ) -> None:
        super().__init__()
        require_number("quietest_rms", quietest_rms)
        require_resolutions(resolutions)
        self.resolutions = resolutions
        self.quietest_rms = quietest_rms

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Compute both losses, each of shape (batch,).

        Args:
            fake: The generated audio, of shape (batch, samples) or (batch, bands, samples).
            real: The real audio, of the same shape.
        """
        convergences = []
        log_distances = []
        with torch.autocast(fake.device.type, enabled=False):
            for n_fft, hop_length, win_length in self.resolutions:
                predicted = _compute_magnitude(fake, n_fft, hop_length, win_length)
                target = _compute_magnitude(real, n_fft, hop_length, win_length)
                # The squares of a Hann window sum to 3/8 of its length.
                min_norm = self.quietest_rms * math.sqrt(target[0].numel() * win_length * 3 / 8)
                target_norm = torch.linalg.vector_norm(target, dim=(1, 2)).clamp(min=min_norm)
                error_norm = torch.linalg.vector_norm(predicted - target, dim=(1, 2))
                convergences.append(error_norm / target_norm)
                log_distances.append((predicted.log() - target.log()).abs().mean(dim=(1, 2)))
        means = [torch.stack(convergences).mean(dim=0), torch.stack(log_distances).mean(dim=0)]
        return dict(zip(self.loss_names, means, strict=True))


class SubBandLoss(nn.Module):
    """The multi-resolution STFT loss on the sub-bands of a generator (Yang et al., 2021).

    Args:
        pqmf: The filter bank that splits the real audio into sub-bands.
        resolutions: The `(n_fft, hop_length, win_length)` of each STFT.
        quietest_rms: See `MultiResolutionSTFTLoss`.
    """

    loss_names = ("subband_convergence", "subband_log_magnitude")

    def __init__(
        self,
        pqmf: PQMF,
        resolutions: Sequence[Sequence[int]] = ((384, 30, 150), (683, 60, 300), (171, 10, 60)),
        quietest_rms: float = 0.003,
    ) -> None:
        super().__init__()
        self.pqmf = pqmf
        self.distance = MultiResolutionSTFTLoss(resolutions, quietest_rms)

    def forward(self, bands: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Compute both losses, each of shape (batch,).

        Args:
            bands: The generated sub-bands, of shape (batch, bands, samples / bands).
            real: The real full-band audio, of shape (batch, samples).
        """
        losses = self.distance(bands, self.pqmf.split(real))
        return dict(zip(self.loss_names, losses.values(), strict=True))


def _compute_magnitude(audio: Tensor, n_fft: int, hop_length: int, win_length: int) -> Tensor:
    """Return the STFT magnitude, of shape (batch, bands * bins, frames), in at least float32."""
    audio = audio.to(torch.promote_types(audio.dtype, torch.float32))
    window = torch.hann_window(win_length, dtype=audio.dtype, device=audio.device)
    padded = reflect_pad(audio.flatten(0, -2), n_fft // 2, n_fft // 2)
    spectrum = torch.stft(
        padded, n_fft, hop_length, win_length, window, center=False, return_complex=True
    )
    power = (spectrum.real**2 + spectrum.imag**2).clamp(min=_MIN_POWER)
    return power.sqrt().reshape(len(audio), -1, power.shape[-1])
