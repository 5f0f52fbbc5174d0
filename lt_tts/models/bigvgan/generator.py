"""BigVGAN's generator (Lee and others, 2023): HiFi-GAN's, with periodic activations."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.artifacts.registry import register_network
from lt_tts.models.hifigan.generator import FusionGenerator

_TAPS = 12
# Kaiser's rule, for the attenuation that these taps reach over the published transition band.
_KAISER_BETA = 0.1102 * (2.285 * (_TAPS // 2 - 1) * math.pi * 1.2 + 7.95 - 8.7)


@register_network("bigvgan")
class BigVGANGenerator(FusionGenerator):
    """The defaults are BigVGAN-base's. Version 2 has neither `output_bias` nor `output_tanh`."""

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
        snake = partial(_Snake, has_beta=snake_beta, log_scale=snake_log_scale)
        super().__init__(
            *(n_mels, channels, upsample_factors, upsample_kernels),
            *(kernels, dilations, two_layer_blocks),
            before_upsampling=nn.Identity,
            in_blocks=snake,
            before_output=snake,
            activation_reach=_TAPS // 2,
            output_bias=output_bias,
        )
        self._output_tanh = output_tanh

    def forward(self, mel: Tensor) -> Tensor:
        audio = self.unbounded(mel)
        return audio.tanh() if self._output_tanh else audio.clamp(-1, 1)


class _Snake(nn.Module):
    """x + sin(alpha x)^2 / beta, at twice the rate, so that its overtones do not alias."""

    low_pass: Tensor

    def __init__(self, channels: int, has_beta: bool, log_scale: bool) -> None:
        super().__init__()
        self.log_scale = log_scale
        start = torch.full((channels,), 0.0 if log_scale else 1.0)
        self.alpha = nn.Parameter(start.clone())
        self.beta = nn.Parameter(start) if has_beta else None
        times = torch.arange(_TAPS) - (_TAPS - 1) / 2
        taps = torch.sinc(times / 2) * torch.kaiser_window(_TAPS, False, _KAISER_BETA)
        self.register_buffer("low_pass", (taps / taps.sum()).repeat(channels, 1, 1), False)

    def forward(self, hidden: Tensor) -> Tensor:
        alpha, beta = self.alpha, self.alpha if self.beta is None else self.beta
        rate, depth = (p.exp()[:, None] if self.log_scale else p[:, None] for p in (alpha, beta))
        channels, margin = len(self.low_pass), _TAPS // 2 - 1
        hidden = functional.pad(hidden, (margin, margin), "replicate")
        hidden = functional.conv_transpose1d(
            hidden, 2 * self.low_pass, stride=2, padding=3 * margin, groups=channels
        )
        hidden = hidden + (hidden * rate).sin().square() / (depth + 1e-9)
        hidden = functional.pad(hidden, (margin, margin + 1), "replicate")
        return functional.conv1d(hidden, self.low_pass, stride=2, groups=channels)
