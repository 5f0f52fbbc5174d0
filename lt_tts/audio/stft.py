"""The short-time Fourier transform and its inverse, with the padding and overlap-add they need.

Everything here can be exported to ONNX.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.errors import UserError

# The (n_fft, hop_length, win_length) of each resolution in Parallel WaveGAN.
DEFAULT_RESOLUTIONS = ((1024, 120, 600), (2048, 240, 1200), (512, 50, 240))


class STFT(nn.Module):
    """An STFT with a Hann window and no padding. Call it in float32, outside autocast.

    During export, the FFT is replaced by a convolution or a matrix product.

    Args:
        n_fft: The FFT size in samples.
        hop_length: The number of samples between frames.
        win_length: The window size in samples. The default is `n_fft`.
    """

    window: Tensor

    def __init__(self, n_fft: int, hop_length: int, win_length: int | None = None) -> None:
        super().__init__()
        self.n_fft = n_fft
        self.hop_length = hop_length
        win_length = win_length or n_fft
        margin = n_fft - win_length
        window = functional.pad(torch.hann_window(win_length), (margin // 2, margin - margin // 2))
        self.register_buffer("window", window, persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        """Compute the spectrum of audio of shape (batch, samples).

        Returns:
            The real and imaginary parts, stacked in the shape (batch, frames, 2, frequencies).
        """
        if torch.compiler.is_exporting():
            kernels = (self._build_basis() * self.window).flatten(0, 1)[:, None]
            flat = functional.conv1d(audio[:, None], kernels, stride=self.hop_length)
            return flat.mT.unflatten(2, (2, -1))
        segments = audio.unfold(-1, self.n_fft, self.hop_length) * self.window
        return torch.view_as_real(torch.fft.rfft(segments)).mT

    def inverse(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Compute audio from the two parts of a spectrum, each (batch, frames, frequencies).

        Returns:
            Audio of shape (batch, (frames - 1) * hop_length + n_fft).
        """
        if torch.compiler.is_exporting():
            # Every bin except DC and Nyquist counts twice, once for its negative frequency.
            bins = torch.arange(real.shape[-1])[:, None]
            counts = 2 - (bins == 0).float() - (2 * bins == self.n_fft).float()
            cosines, sines = self._build_basis() * counts / self.n_fft
            segments = real @ cosines + imaginary @ sines
        else:
            segments = torch.fft.irfft(torch.complex(real, imaginary), self.n_fft)
        envelope = overlap_add(self.window.square().expand_as(segments[:1]), self.hop_length)
        return overlap_add(segments * self.window, self.hop_length) / envelope.clamp(min=1e-2)

    def _build_basis(self) -> Tensor:
        """Build the real and imaginary DFT matrices, of shape (2, frequencies, n_fft)."""
        # Whole periods are removed while the values are still integers, to keep the precision.
        steps = torch.arange(self.n_fft // 2 + 1)[:, None] * torch.arange(self.n_fft) % self.n_fft
        angles = steps * (2 * math.pi / self.n_fft)
        return torch.stack([angles.cos(), -angles.sin()])


def overlap_add(segments: Tensor, hop: int) -> Tensor:
    """Sum segments of shape (..., frames, length) into (..., (frames - 1) * hop + length)."""
    padding = -segments.shape[-1] % hop
    if padding:
        segments = functional.pad(segments, (0, padding))
    parts = segments.split(hop, dim=-1)
    shifted = [
        functional.pad(part, (0, 0, index, len(parts) - 1 - index))
        for index, part in enumerate(parts)
    ]
    signal = sum(shifted[1:], shifted[0]).flatten(-2)
    return signal[..., :-padding] if padding else signal


def reflect_pad(x: Tensor, before: int, after: int) -> Tensor:
    """Pad the last dimension by reflection, deterministically if torch is set to require that."""
    if not torch.are_deterministic_algorithms_enabled():
        return functional.pad(x, (before, after), "reflect")
    # On CUDA, the backward pass of torch's reflection padding is not deterministic.
    start = x[..., 1 : before + 1]
    end = x[..., x.shape[-1] - after - 1 : -1]
    return torch.cat([start.flip(-1), x, end.flip(-1)], dim=-1)


def require_resolutions(resolutions: Sequence[Sequence[int]]) -> None:
    """Raise a `UserError` unless `resolutions` is a non-empty list of valid STFT sizes."""
    if not resolutions or not all(map(_is_valid_resolution, resolutions)):
        raise UserError("each resolution is [n_fft, hop, window], with hop <= window <= n_fft.")


def _is_valid_resolution(resolution: Sequence[int]) -> bool:
    if len(resolution) != 3:
        return False
    n_fft, hop_length, win_length = resolution
    return 0 < hop_length <= win_length <= n_fft
