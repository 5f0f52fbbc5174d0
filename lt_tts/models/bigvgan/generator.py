"""BigVGAN's generator (Lee et al., 2023), which is HiFi-GAN's with periodic activations."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.artifacts.registry import register_network
from lt_tts.models.hifigan.generator import FusionGenerator

_FILTER_TAPS = 12
# Kaiser's formula, for the attenuation that these taps reach over the published transition band.
_KAISER_BETA = 0.1102 * (2.285 * (_FILTER_TAPS // 2 - 1) * math.pi * 1.2 + 7.95 - 8.7)


@register_network("bigvgan")
class BigVGANGenerator(FusionGenerator):
    """BigVGAN's generator, which turns mel spectrograms into audio.

    The defaults are BigVGAN-base's. Version 2 turns off `output_bias` and `output_tanh`.

    Args:
        n_mels: The number of mel bins.
        channels: The number of channels before the first stage. Each stage halves it.
        upsample_factors: The factor of each stage. Their product must be the hop length.
        upsample_kernels: The kernel size of each upsampling layer, or None for twice its factor.
        kernels: The kernel size of each stack of residual blocks in a stage.
        dilations: For each of `kernels`, the dilation of each residual block in its stack.
        two_layer_blocks: Whether each block has a second, undilated convolution.
        snake_beta: Whether the Snake activations learn their magnitude apart from their frequency.
        snake_log_scale: Whether their parameters are stored as logarithms.
        output_bias: Whether the output layer has a bias.
        output_tanh: Whether the audio is bounded by tanh. Otherwise it is clamped.
    """

    def __init__(
        self,
        n_mels: int = 100,
        channels: int = 512,
        upsample_factors: Sequence[int] = (8, 8, 2, 2),
        upsample_kernels: Sequence[int] | None = None,
        kernels: Sequence[int] = (3, 7, 11),
        dilations: Sequence[Sequence[int]] = ((1, 3, 5),) * 3,
        two_layer_blocks: bool = True,
        snake_beta: bool = True,
        snake_log_scale: bool = True,
        output_bias: bool = True,
        output_tanh: bool = True,
    ) -> None:
        snake = partial(_AntiAliasedSnake, has_beta=snake_beta, log_scale=snake_log_scale)
        super().__init__(
            n_mels,
            channels,
            upsample_factors,
            upsample_kernels,
            kernels,
            dilations,
            two_layer_blocks,
            upsample_activation=nn.Identity,
            block_activation=snake,
            output_activation=snake,
            activation_context=_FILTER_TAPS // 2,
            output_bias=output_bias,
        )
        self._output_tanh = output_tanh

    def forward(self, mel: Tensor) -> Tensor:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length)."""
        audio = self._decode(self.input(mel))
        return audio.tanh() if self._output_tanh else audio.clamp(-1, 1)


class _AntiAliasedSnake(nn.Module):
    """Computes x + sin(alpha * x)**2 / beta at twice the rate, so its harmonics do not alias."""

    low_pass: Tensor

    def __init__(self, channels: int, has_beta: bool, log_scale: bool) -> None:
        super().__init__()
        self.log_scale = log_scale
        initial = torch.full((channels,), 0.0 if log_scale else 1.0)
        self.alpha = nn.Parameter(initial.clone())
        self.beta = nn.Parameter(initial) if has_beta else None
        times = torch.arange(_FILTER_TAPS) - (_FILTER_TAPS - 1) / 2
        window = torch.kaiser_window(_FILTER_TAPS, periodic=False, beta=_KAISER_BETA)
        taps = torch.sinc(times / 2) * window
        low_pass = (taps / taps.sum()).repeat(channels, 1, 1)
        self.register_buffer("low_pass", low_pass, persistent=False)

    def forward(self, hidden: Tensor) -> Tensor:
        alpha: Tensor = self.alpha
        beta: Tensor = self.alpha if self.beta is None else self.beta
        if self.log_scale:
            alpha = alpha.exp()
            beta = beta.exp()
        channels = len(self.low_pass)
        padding = _FILTER_TAPS // 2 - 1
        hidden = functional.pad(hidden, (padding, padding), "replicate")
        hidden = functional.conv_transpose1d(
            hidden, 2 * self.low_pass, stride=2, padding=3 * padding, groups=channels
        )
        hidden = hidden + (hidden * alpha[:, None]).sin().square() / (beta[:, None] + 1e-9)
        hidden = functional.pad(hidden, (padding, padding + 1), "replicate")
        return functional.conv1d(hidden, self.low_pass, stride=2, groups=channels)
