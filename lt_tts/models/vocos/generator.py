"""Vocos (Siuzdak, 2024): ConvNeXt blocks at the frame rate, then one inverse Fourier transform."""

import math

import torch
from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.audio.stft import STFT
from lt_tts.errors import UserError, require_whole
from lt_tts.networks.generator import Generator
from lt_tts.nn.activation import gelu
from lt_tts.nn.cpu.layers import Linear, convolve_frames

_KERNEL = 7
LOG_LOUDEST = math.log(100)


@register_network("vocos")
class VocosGenerator(Generator):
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
        self.input = _Conv(n_mels, channels)
        self.input_norm, self.output_norm = (nn.LayerNorm(channels, 1e-6) for _ in range(2))
        self.blocks = nn.Sequential(*(_Block(channels, hidden, 1 / layers) for _ in range(layers)))
        for layer in self.modules():
            if isinstance(layer, nn.Conv1d | nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.get_parameter("bias"))
        self.output = Linear(channels, 2 * (n_fft // 2 + 1))
        self.stft = STFT(n_fft, hop_length)
        self._lead = n_fft // 2 if centered else (n_fft - hop_length) // 2
        self.context_frames = (layers + 1) * (_KERNEL // 2) + math.ceil(n_fft / hop_length)

    def forward(self, mel: Tensor) -> Tensor:
        hidden = self.encode(mel.mT)
        with torch.autocast(mel.device.type, enabled=False):  # half precision cannot hold a phase
            log_magnitude, phase = self.output(hidden).chunk(2, dim=-1)
            magnitude = log_magnitude.clamp(max=LOG_LOUDEST).exp()
            audio = self.stft.inverse(magnitude * phase.cos(), magnitude * phase.sin())
        return self.trimmed(audio)

    def encode(self, frames: Tensor) -> Tensor:
        """(batch, frames, bins) to (batch, frames, channels), in the weights' own precision."""
        hidden = self.blocks(self.input_norm(self.input(frames)))
        return self.output_norm(hidden).to(self.output.weight.dtype)

    def trimmed(self, audio: Tensor) -> Tensor:
        """Without the samples that the mel transform would have had as padding."""
        return audio[:, self._lead : self._lead + self.stft.hop_length - self.stft.n_fft]


class _Conv(nn.Conv1d):
    """Over (batch, frames, channels)."""

    def __init__(self, inputs: int, outputs: int, groups: int = 1) -> None:
        super().__init__(inputs, outputs, _KERNEL, groups=groups)

    def forward(self, frames: Tensor) -> Tensor:
        return convolve_frames(frames, self.weight, self.bias, self.groups)


class _Block(nn.Module):
    def __init__(self, channels: int, hidden: int, scale: float) -> None:
        super().__init__()
        self.depthwise = _Conv(channels, channels, groups=channels)
        self.norm = nn.LayerNorm(channels, 1e-6)
        self.widen, self.narrow = Linear(channels, hidden), Linear(hidden, channels)
        self.scale = nn.Parameter(torch.full((channels,), scale))

    def forward(self, frames: Tensor) -> Tensor:
        wide = gelu(self.widen(self.norm(self.depthwise(frames))))
        return frames + self.scale * self.narrow(wide)
