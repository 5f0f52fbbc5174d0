"""GAN-TTS's generator (Binkowski et al., 2020), with mels in place of linguistic features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError, require_whole
from lt_tts.networks.generator import Generator
from lt_tts.nn.convolutions import build_conv, check_upsample_factors

_DILATIONS = (1, 2, 4, 8)


@register_network("gan_tts")
class GANTTSGenerator(Generator):
    """GAN-TTS's generator, which turns mel spectrograms and a noise vector into audio.

    Args:
        n_mels: The number of mel bins.
        channels: The number of output channels of each block.
        upsample_factors: The factors of the last blocks. Their product must be the hop length.
        noise_channels: The size of the noise vector, which conditions the batch normalization.
    """

    def __init__(
        self,
        n_mels: int = 80,
        channels: Sequence[int] = (768, 768, 384, 384, 384, 192, 96),
        upsample_factors: Sequence[int] = (2, 2, 4, 4, 4),
        noise_channels: int = 128,
    ) -> None:
        super().__init__()
        check_upsample_factors(upsample_factors)
        require_whole("noise_channels", noise_channels)
        if len(channels) < len(upsample_factors):
            raise UserError("channels must hold a width for each of the upsample_factors, or more.")
        factors = [1] * (len(channels) - len(upsample_factors)) + list(upsample_factors)
        self.input = build_spectral_norm_conv(n_mels, channels[0], 3)
        self.blocks = nn.ModuleList()
        in_channels = channels[0]
        upsampling = 1
        blocks_context = 0.0  # in frames
        for out_channels, factor in zip(channels, factors, strict=True):
            self.blocks.append(_GBlock(in_channels, out_channels, factor, noise_channels))
            in_channels = out_channels
            upsampling *= factor
            blocks_context += (sum(_DILATIONS) + 1) / upsampling
        self.output = build_spectral_norm_conv(channels[-1], 1, 3)
        self.noise_channels = noise_channels
        self.context_frames = 1 + math.ceil(blocks_context)

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length).

        `noise` has shape (batch, noise_channels), and is drawn at random if it is None.
        """
        if noise is None:
            noise = torch.randn(len(mel), self.noise_channels, device=mel.device, dtype=mel.dtype)
        hidden = self.input(mel)
        for block in self.blocks:
            hidden = block(hidden, noise)
        return self.output(hidden).tanh()[:, 0]


class _GBlock(nn.Module):
    """Two residual pairs of convolutions. The first pair upsamples and changes the channels."""

    def __init__(
        self, in_channels: int, out_channels: int, factor: int, noise_channels: int
    ) -> None:
        super().__init__()
        widths = (in_channels, out_channels, out_channels, out_channels)
        self.factor = factor
        self.norms = nn.ModuleList(_ConditionalBatchNorm(width, noise_channels) for width in widths)
        self.layers = nn.ModuleList(
            build_spectral_norm_conv(width, out_channels, 3, dilation)
            for width, dilation in zip(widths, _DILATIONS, strict=True)
        )
        self.shortcut: nn.Module = nn.Identity()
        if in_channels != out_channels:
            self.shortcut = build_spectral_norm_conv(in_channels, out_channels, 1)

    def forward(self, hidden: Tensor, noise: Tensor) -> Tensor:
        shortcut = self._upsample(self.shortcut(hidden))
        residual = self.layers[0](self._upsample(self.norms[0](hidden, noise).relu()))
        residual = self.layers[1](self.norms[1](residual, noise).relu())
        hidden = shortcut + residual
        residual = self.layers[2](self.norms[2](hidden, noise).relu())
        residual = self.layers[3](self.norms[3](residual, noise).relu())
        return hidden + residual

    def _upsample(self, hidden: Tensor) -> Tensor:
        return hidden[..., None].expand(-1, -1, -1, self.factor).flatten(2)


class _ConditionalBatchNorm(nn.Module):
    """Batch normalization whose scale and shift are linear functions of the noise."""

    def __init__(self, channels: int, noise_channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(channels, affine=False)
        self.from_noise = build_spectral_norm_conv(noise_channels, 2 * channels, 1)

    def forward(self, hidden: Tensor, noise: Tensor) -> Tensor:
        scale, shift = self.from_noise(noise[..., None]).chunk(2, dim=1)
        return self.norm(hidden) * (1 + scale) + shift


def build_spectral_norm_conv(
    in_channels: int, out_channels: int, kernel_size: int, dilation: int = 1
) -> nn.Module:
    """Build a length-preserving convolution with orthogonal weights and spectral normalization."""
    layer = build_conv(in_channels, out_channels, kernel_size, dilation)
    nn.init.orthogonal_(layer.weight)
    nn.init.zeros_(layer.get_parameter("bias"))
    return spectral_norm(layer)
