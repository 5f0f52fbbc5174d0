"""The network of the Descript Audio Codec, DAC (Kumar et al., 2023)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts import UserError
from lt_tts.models.codec.network import QuantizedAutoencoder, check_sizes
from lt_tts.networks import register_network

_KERNEL_SIZE = 7
_DILATIONS = (1, 3, 9)


@register_network("dac")
class DAC(QuantizedAutoencoder):
    """A convolutional codec that works on the waveform, with Snake activations.

    Args:
        encoder_channels: The width of the encoder's first stage. Each stage doubles it.
        decoder_channels: The width of the decoder's first stage. Each stage halves it.
        strides: The downsampling factor of each encoder stage. The decoder reverses them, and
            their product is the number of samples in a frame.
        codebooks: The number of codebooks.
        codebook_size: The number of entries in each codebook.
        codebook_dim: The size of an entry.
    """

    def __init__(
        self,
        encoder_channels: int = 64,
        decoder_channels: int = 1536,
        strides: Sequence[int] = (2, 4, 5, 8),
        codebooks: int = 12,
        codebook_size: int = 1024,
        codebook_dim: int = 8,
    ) -> None:
        if not isinstance(strides, list | tuple) or not strides:
            raise UserError("strides must be a list of factors, such as [2,4,5,8].")
        for stride in strides:
            check_sizes(2, stride=stride)
        check_sizes(encoder_channels=encoder_channels)
        check_sizes(2 ** len(strides), decoder_channels=decoder_channels)
        latent_channels = encoder_channels * 2 ** len(strides)
        super().__init__(
            math.prod(strides), latent_channels, codebooks, codebook_size, codebook_dim
        )
        self.encoder = _build_encoder(encoder_channels, strides)
        self.decoder = _build_decoder(latent_channels, decoder_channels, strides[::-1])
        # A random bias would outweigh the signal, so that every frame began with the same codes.
        for layer in self.modules():
            if isinstance(layer, nn.Conv1d | nn.Linear):
                nn.init.zeros_(layer.get_parameter("bias"))
        self.context_frames = _count_context_frames(strides)

    def to_latents(self, audio: Tensor) -> Tensor:
        """Turn audio (batch, frames * hop_length) into latents (batch, frames, channels)."""
        return self.encoder(audio[:, None]).mT

    def to_audio(self, latents: Tensor) -> Tensor:
        """Turn latents (batch, frames, channels) into audio (batch, frames * hop_length)."""
        # The latents are in full precision even under autocast, and so is the result.
        return self.decoder(latents.mT)[:, 0].to(latents.dtype).tanh()


class _Snake(nn.Module):
    """The periodic activation `x + sin(alpha * x) ** 2 / alpha`, with an alpha per channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(x, (self.alpha * x).sin().square(), 1 / (self.alpha + 1e-9))


class _ResidualUnit(nn.Sequential):
    def __init__(self, channels: int, dilation: int) -> None:
        padding = dilation * (_KERNEL_SIZE // 2)
        super().__init__(
            _Snake(channels),
            _build_conv(channels, channels, _KERNEL_SIZE, padding=padding, dilation=dilation),
            _Snake(channels),
            _build_conv(channels, channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _build_conv(in_channels: int, out_channels: int, kernel_size: int, **options: int) -> nn.Module:
    layer = nn.Conv1d(in_channels, out_channels, kernel_size, **options)  # type: ignore[arg-type]
    return weight_norm(layer)


def _build_encoder(channels: int, strides: Sequence[int]) -> nn.Sequential:
    layers = nn.Sequential(_build_conv(1, channels, _KERNEL_SIZE, padding=_KERNEL_SIZE // 2))
    for stride in strides:
        padding = math.ceil(stride / 2)
        layers.extend(_ResidualUnit(channels, dilation) for dilation in _DILATIONS)
        layers.append(_Snake(channels))
        layers.append(
            _build_conv(channels, 2 * channels, 2 * stride, stride=stride, padding=padding)
        )
        channels *= 2
    return layers.extend([_Snake(channels), _build_conv(channels, channels, 3, padding=1)])


def _build_decoder(latent_channels: int, channels: int, strides: Sequence[int]) -> nn.Sequential:
    padding = _KERNEL_SIZE // 2
    layers = nn.Sequential(_build_conv(latent_channels, channels, _KERNEL_SIZE, padding=padding))
    for stride in strides:
        # Without the output padding, an odd stride would lose the last sample.
        upsampler = nn.ConvTranspose1d(
            channels, channels // 2, 2 * stride, stride, math.ceil(stride / 2), stride % 2
        )
        layers.extend([_Snake(channels), weight_norm(upsampler)])
        channels //= 2
        layers.extend(_ResidualUnit(channels, dilation) for dilation in _DILATIONS)
    return layers.extend(
        [_Snake(channels), _build_conv(channels, 1, _KERNEL_SIZE, padding=padding)]
    )


def _count_context_frames(strides: Sequence[int]) -> int:
    """Return a bound on the decoder's reach, which is longer than the encoder's."""
    radius = _KERNEL_SIZE // 2
    samples = radius
    step = 1  # The number of samples between two positions of the current stage.
    for stride in strides:
        samples += step * (radius * sum(_DILATIONS) + stride)
        step *= stride
    return radius + math.ceil(samples / step)
