"""GAN-TTS's generator (Binkowski and others, 2020), given mels in place of linguistic features."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError, require_whole
from lt_tts.networks.generator import Generator
from lt_tts.nn.convolutions import require_factors, same_length_conv

_DILATIONS = (1, 2, 4, 8)


@register_network("gan_tts")
class GANTTSGenerator(Generator):
    """There is a block for each of `channels`, and the last ones upsample."""

    def __init__(
        self,
        n_mels: int = 80,
        channels: Sequence[int] = (768, 768, 384, 384, 384, 192, 96),
        upsample_factors: Sequence[int] = (2, 2, 4, 4, 4),
        noise_channels: int = 128,
    ) -> None:
        super().__init__()
        require_factors(upsample_factors)
        require_whole("noise_channels", noise_channels)
        if len(channels) < len(upsample_factors):
            raise UserError("channels must hold a width for each of the upsample_factors, or more.")
        factors = [1] * (len(channels) - len(upsample_factors)) + list(upsample_factors)
        self.input = spectral_conv(n_mels, channels[0], 3)
        self.blocks = nn.ModuleList(
            _Block(inputs, outputs, factor, noise_channels)
            for inputs, outputs, factor in zip(
                [channels[0], *channels[:-1]], channels, factors, strict=True
            )
        )
        self.output = spectral_conv(channels[-1], 1, 3)
        self.noise_channels = noise_channels
        reach = sum((sum(_DILATIONS) + 1) / rate for rate in accumulate(factors, mul))
        self.context_frames = 1 + math.ceil(reach)

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            noise = torch.randn(len(mel), self.noise_channels, device=mel.device, dtype=mel.dtype)
        hidden = self.input(mel)
        for block in self.blocks:
            hidden = block(hidden, noise)
        return self.output(hidden).tanh()[:, 0]


class _Block(nn.Module):
    """Two residual pairs of convolutions. The first upsamples and changes the width."""

    def __init__(self, inputs: int, outputs: int, factor: int, noise_channels: int) -> None:
        super().__init__()
        widths = (inputs, outputs, outputs, outputs)
        self.factor = factor
        self.norms = nn.ModuleList(_NoisyNorm(width, noise_channels) for width in widths)
        self.layers = nn.ModuleList(
            spectral_conv(width, outputs, 3, dilation)
            for width, dilation in zip(widths, _DILATIONS, strict=True)
        )
        self.shortcut = nn.Identity() if inputs == outputs else spectral_conv(inputs, outputs, 1)

    def forward(self, hidden: Tensor, noise: Tensor) -> Tensor:
        def through(layer: int, values: Tensor) -> Tensor:
            active = self.norms[layer](values, noise).relu()
            return self.layers[layer](active if layer else self._upsampled(active))

        hidden = self._upsampled(self.shortcut(hidden)) + through(1, through(0, hidden))
        return hidden + through(3, through(2, hidden))

    def _upsampled(self, hidden: Tensor) -> Tensor:
        return hidden[..., None].expand(-1, -1, -1, self.factor).flatten(2)


class _NoisyNorm(nn.Module):
    """Batch norm whose gain and shift are linear in the noise."""

    def __init__(self, channels: int, noise_channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(channels, affine=False)
        self.from_noise = spectral_conv(noise_channels, 2 * channels, 1)

    def forward(self, hidden: Tensor, noise: Tensor) -> Tensor:
        gain, shift = self.from_noise(noise[..., None]).chunk(2, dim=1)
        return self.norm(hidden) * (1 + gain) + shift


def spectral_conv(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Module:
    layer = same_length_conv(inputs, outputs, kernel, dilation)
    nn.init.orthogonal_(layer.weight)
    nn.init.zeros_(layer.get_parameter("bias"))
    return spectral_norm(layer)
