"""The Vocos generator (Siuzdak, 2024)."""

import math

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.stft import STFT
from lt_tts.errors import UserError, require_whole
from lt_tts.networks.generator import Generator
from lt_tts.nn.activation import gelu
from lt_tts.nn.cpu.layers import Linear, convolve_frames

_KERNEL_SIZE = 7
#: Predicted log-magnitudes are clamped to this value, so that their exponential cannot overflow.
MAX_LOG_MAGNITUDE = math.log(100)


@register_network("vocos")
class VocosGenerator(Generator):
    """Predicts a complex spectrogram with ConvNeXt blocks at the frame rate, and inverts it.

    Args:
        n_mels: The number of mel bins.
        n_fft: The FFT size of the inverse STFT. It must be at least twice `hop_length`.
        hop_length: The number of samples per frame.
        centered: Whether the mel frames are centered on multiples of `hop_length`.
        channels: The number of channels between the blocks.
        hidden: The number of channels inside a block's feed-forward layers.
        layers: The number of blocks.
    """

    mel_settings: tuple[str, ...] = ("n_mels", "n_fft", "hop_length", "centered")

    def __init__(
        self,
        n_mels: int = 100,
        n_fft: int = 1024,
        hop_length: int = 256,
        centered: bool = True,
        channels: int = 512,
        hidden: int = 1536,
        layers: int = 8,
    ) -> None:
        super().__init__()
        require_whole("layers", layers)
        if n_fft < 2 * hop_length:
            raise UserError(
                f"frames of {n_fft} samples overlap too little at a hop of {hop_length}. Set "
                f"data.mel.n_fft={4 * hop_length}."
            )
        self.input = _FrameConv(n_mels, channels)
        self.input_norm = nn.LayerNorm(channels, eps=1e-6)
        self.output_norm = nn.LayerNorm(channels, eps=1e-6)
        self.blocks = nn.Sequential()
        for _ in range(layers):
            self.blocks.append(_ConvNeXtBlock(channels, hidden, layer_scale=1 / layers))
        for module in self.modules():
            if isinstance(module, nn.Conv1d | nn.Linear):
                nn.init.normal_(module.weight, std=0.02)
                nn.init.zeros_(module.get_parameter("bias"))
        self.output = Linear(channels, 2 * (n_fft // 2 + 1))
        self.stft = STFT(n_fft, hop_length)
        self._left_padding = n_fft // 2 if centered else (n_fft - hop_length) // 2
        self.context_frames = (layers + 1) * (_KERNEL_SIZE // 2) + math.ceil(n_fft / hop_length)

    def forward(self, mel: Tensor) -> Tensor:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length)."""
        hidden = self._encode(mel.mT)
        # Half precision is too coarse for a phase.
        with torch.autocast(mel.device.type, enabled=False):
            log_magnitude, phase = self.output(hidden).chunk(2, dim=-1)
            magnitude = log_magnitude.clamp(max=MAX_LOG_MAGNITUDE).exp()
            audio = self.stft.inverse(magnitude * phase.cos(), magnitude * phase.sin())
        return self._trim_padding(audio)

    def _encode(self, frames: Tensor) -> Tensor:
        """Turn (batch, frames, n_mels) into (batch, frames, channels), in the weights' dtype."""
        hidden = self.blocks(self.input_norm(self.input(frames)))
        return self.output_norm(hidden).to(self.output.weight.dtype)

    def _trim_padding(self, audio: Tensor) -> Tensor:
        """Trim the STFT padding."""
        right_padding = self.stft.n_fft - self.stft.hop_length - self._left_padding
        end = -right_padding if right_padding else None
        return audio[:, self._left_padding : end]


class _FrameConv(nn.Conv1d):
    """A length-preserving convolution over (batch, frames, channels)."""

    def __init__(self, in_channels: int, out_channels: int, groups: int = 1) -> None:
        super().__init__(in_channels, out_channels, _KERNEL_SIZE, groups=groups)

    def forward(self, frames: Tensor) -> Tensor:
        return convolve_frames(frames, self.weight, self.bias, self.groups)


class _ConvNeXtBlock(nn.Module):
    def __init__(self, channels: int, hidden: int, layer_scale: float) -> None:
        super().__init__()
        self.depthwise = _FrameConv(channels, channels, groups=channels)
        self.norm = nn.LayerNorm(channels, eps=1e-6)
        self.widen = Linear(channels, hidden)
        self.narrow = Linear(hidden, channels)
        self.scale = nn.Parameter(torch.full((channels,), layer_scale))

    def forward(self, frames: Tensor) -> Tensor:
        hidden = gelu(self.widen(self.norm(self.depthwise(frames))))
        return frames + self.scale * self.narrow(hidden)
