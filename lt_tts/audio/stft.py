"""The short-time Fourier transform and its inverse, in operations that ONNX has too."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.errors import UserError

# FFT, hop and window, from Parallel WaveGAN.
USUAL_RESOLUTIONS = ((1024, 120, 600), (2048, 240, 1200), (512, 50, 240))


class STFT(nn.Module):
    """Under a Hann window, with no padding. A spectrum is (batch, frames, 2, frequencies), where
    the 2 are the real and the imaginary part. Call it in fp32, outside autocast."""

    window: Tensor

    def __init__(self, n_fft: int, hop_length: int, win_length: int | None = None) -> None:
        super().__init__()
        self.n_fft, self.hop_length = n_fft, hop_length
        margin = n_fft - (win_length or n_fft)
        window = functional.pad(torch.hann_window(n_fft - margin), (margin // 2, -(-margin // 2)))
        self.register_buffer("window", window, persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            kernels = (self._basis() * self.window).flatten(0, 1)[:, None]
            flat = functional.conv1d(audio[:, None], kernels, stride=self.hop_length)
            return flat.mT.unflatten(2, (2, -1))
        pieces = audio.unfold(-1, self.n_fft, self.hop_length) * self.window
        return torch.view_as_real(torch.fft.rfft(pieces)).mT

    def inverse(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Two (batch, frames, frequencies) to (batch, (frames - 1) * hop + n_fft)."""
        if torch.compiler.is_exporting():
            # Each frequency but the lowest and the highest stands for its mirror image too.
            places = torch.arange(real.shape[-1])[:, None]
            counts = 2 - (places == 0).float() - (2 * places == self.n_fft).float()
            cosines, sines = self._basis() * counts / self.n_fft
            pieces = real @ cosines + imaginary @ sines
        else:
            pieces = torch.fft.irfft(torch.complex(real, imaginary), self.n_fft)
        coverage = overlap_add(self.window.square().expand_as(pieces[:1]), self.hop_length)
        return overlap_add(pieces * self.window, self.hop_length) / coverage.clamp(min=1e-2)

    def _basis(self) -> Tensor:
        """(2, frequencies, n_fft). Whole turns are taken out first, while that is still exact."""
        turns = torch.arange(self.n_fft // 2 + 1)[:, None] * torch.arange(self.n_fft) % self.n_fft
        angles = turns * (2 * math.pi / self.n_fft)
        return torch.stack([angles.cos(), -angles.sin()])


def overlap_add(pieces: Tensor, hop: int) -> Tensor:
    """(..., frames, length) to (..., (frames - 1) * hop + length)."""
    spare = -pieces.shape[-1] % hop
    parts = (functional.pad(pieces, (0, spare)) if spare else pieces).split(hop, dim=-1)
    shifted = [functional.pad(p, (0, 0, at, len(parts) - 1 - at)) for at, p in enumerate(parts)]
    signal = sum(shifted[1:], shifted[0]).flatten(-2)
    return signal[..., :-spare] if spare else signal


def require_resolutions(resolutions: Sequence[Sequence[int]]) -> None:
    if not resolutions or not all(len(r) == 3 and 0 < r[1] <= r[2] <= r[0] for r in resolutions):
        raise UserError("each resolution is [n_fft, hop, window], with hop <= window <= n_fft.")


# Padding by reflection.


def reflect(x: Tensor, before: int, after: int) -> Tensor:
    """Along the last axis. On CUDA, torch's own has no deterministic backward."""
    if not torch.are_deterministic_algorithms_enabled():
        return torch.nn.functional.pad(x, (before, after), "reflect")
    start, end = x[..., 1 : before + 1], x[..., x.shape[-1] - after - 1 : -1]
    return torch.cat([start.flip(-1), x, end.flip(-1)], dim=-1)
