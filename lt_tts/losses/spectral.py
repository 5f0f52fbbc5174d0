"""Distances between the spectra of two signals."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lt_tts.audio import MelTransform
from lt_tts.errors import UserError, require_number

_LEAST_POWER = 1e-7


class MelLoss(nn.Module):
    """The mean absolute difference of log-mels."""

    loss_names = ("mel",)

    def __init__(self, transform: MelTransform) -> None:
        super().__init__()
        self.transform = transform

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
        resolutions: Sequence[Sequence[int]] = (
            (1024, 120, 600),
            (2048, 240, 1200),
            (512, 50, 240),
        ),
        quietest_rms: float = 0.003,
    ) -> None:
        super().__init__()
        require_number("quietest_rms", quietest_rms)
        if not resolutions or not all(
            len(r) == 3 and 0 < r[1] <= r[2] <= r[0] for r in resolutions
        ):
            raise UserError("each resolution is [n_fft, hop, window], with hop <= window <= n_fft.")
        self.resolutions, self.quietest_rms = resolutions, quietest_rms

    def forward(self, fake: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Two (batch, samples) signals to (batch,) losses."""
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


def _magnitude(audio: Tensor, n_fft: int, hop: int, window: int) -> Tensor:
    audio = audio.to(torch.promote_types(audio.dtype, torch.float32))
    hann = torch.hann_window(window, dtype=audio.dtype, device=audio.device)
    spectrum = torch.stft(audio, n_fft, hop, window, hann, return_complex=True)
    return (spectrum.real**2 + spectrum.imag**2).clamp(min=_LEAST_POWER).sqrt()
