"""Distances between the spectra of two signals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pqmf import PQMF
from lt_tts.audio.stft import USUAL_RESOLUTIONS, reflect, require_resolutions
from lt_tts.errors import require_number

_LEAST_POWER = 1e-7


class MelLoss(nn.Module):
    """The mean absolute difference of log-mels. `full_band` takes them up to half the rate, so
    that what lies above the generator's own mels is learned too."""

    loss_names = ("mel",)

    def __init__(self, mel: MelConfig, full_band: bool = False) -> None:
        super().__init__()
        self.transform = MelTransform(replace(mel, f_max=mel.sample_rate / 2) if full_band else mel)

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Two (batch, samples) signals to a (batch,) loss."""
        return {"mel": (self.transform(fake) - self.transform(real)).abs().mean(dim=(1, 2))}


class MultiResolutionSTFTLoss(nn.Module):
    """Spectral convergence and log-magnitude distance (Yamamoto, Song and Kim, 2020).

    Each is averaged over the resolutions.
    Spectral convergence divides by the real example's own norm, so that it does not depend on the
    rest of the batch. A crop of silence would make it explode, so an example counts as no quieter
    than `quietest_rms`.
    """

    loss_names = ("spectral_convergence", "log_magnitude")

    def __init__(
        self,
        resolutions: Sequence[Sequence[int]] = USUAL_RESOLUTIONS,
        quietest_rms: float = 0.003,
    ) -> None:
        super().__init__()
        require_number("quietest_rms", quietest_rms)
        require_resolutions(resolutions)
        self.resolutions, self.quietest_rms = resolutions, quietest_rms

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Two (batch, samples) or (batch, bands, samples) signals to (batch,) losses."""
        convergences, distances = [], []
        with torch.autocast(fake.device.type, enabled=False):
            for n_fft, hop, window in self.resolutions:
                made, true = (_magnitude(audio, n_fft, hop, window) for audio in (fake, real))
                # A Hann window's squares add up to 3/8 of its length.
                least_norm = self.quietest_rms * math.sqrt(true[0].numel() * window * 3 / 8)
                norm = torch.linalg.vector_norm(true, dim=(1, 2)).clamp(min=least_norm)
                convergences.append(torch.linalg.vector_norm(made - true, dim=(1, 2)) / norm)
                distances.append((made.log() - true.log()).abs().mean(dim=(1, 2)))
        means = (torch.stack(values).mean(dim=0) for values in (convergences, distances))
        return dict(zip(self.loss_names, means, strict=True))


class SubBandLoss(nn.Module):
    """The STFT loss between a generator's sub-bands and the recording's (Yang and others, 2021)."""

    loss_names = ("subband_convergence", "subband_log_magnitude")

    def __init__(
        self,
        pqmf: PQMF,
        resolutions: Sequence[Sequence[int]] = ((384, 30, 150), (683, 60, 300), (171, 10, 60)),
        quietest_rms: float = 0.003,
    ) -> None:
        super().__init__()
        self.pqmf, self.distance = pqmf, MultiResolutionSTFTLoss(resolutions, quietest_rms)

    def forward(self, bands: Tensor, real: Tensor) -> dict[str, Tensor]:
        """(batch, bands, samples / bands) and (batch, samples) to (batch,) losses."""
        losses = self.distance(bands, self.pqmf.split(real))
        return dict(zip(self.loss_names, losses.values(), strict=True))


def _magnitude(audio: Tensor, n_fft: int, hop: int, window: int) -> Tensor:
    audio = audio.to(torch.promote_types(audio.dtype, torch.float32))
    hann = torch.hann_window(window, dtype=audio.dtype, device=audio.device)
    padded = reflect(audio.flatten(0, -2), n_fft // 2, n_fft // 2)
    spectrum = torch.stft(padded, n_fft, hop, window, hann, center=False, return_complex=True)
    power = (spectrum.real**2 + spectrum.imag**2).clamp(min=_LEAST_POWER)
    return power.sqrt().reshape(len(audio), -1, power.shape[-1])
