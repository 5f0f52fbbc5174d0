"""HiFi-GAN's generator (Kong, Kim and Bae, 2020)."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError
from lt_tts.networks.generator import Generator
from lt_tts.nn.activation import LeakyReLU
from lt_tts.nn.convolutions import halving_upsampler, normed_conv, require_factors
from lt_tts.nn.cpu.layers import laid_out_for_training
from lt_tts.nn.cpu.pieces import in_pieces
from lt_tts.nn.cpu.processor import is_plain_cpu

_KERNEL = 7
_SLOPE, _LAST_SLOPE = 0.1, 0.01

# From a number of channels.
Activation = Callable[[int], nn.Module]


class FusionGenerator(Generator):
    """Each stage upsamples, then averages residual stacks of different kernel sizes.

    `activation_reach` is how many samples to either side an activation looks.
    """

    def __init__(
        self,
        n_mels: int,
        channels: int,
        upsample_factors: Sequence[int],
        upsample_kernels: Sequence[int] | None,
        kernels: Sequence[int],
        dilations: Sequence[Sequence[int]],
        two_layer_blocks: bool,
        *,
        before_upsampling: Activation,
        in_blocks: Activation,
        before_output: Activation,
        activation_reach: int = 0,
        output_bias: bool = True,
    ) -> None:
        super().__init__()
        require_factors(upsample_factors, channels)
        upsample_kernels = upsample_kernels or [2 * factor for factor in upsample_factors]
        if len(upsample_kernels) != len(upsample_factors):
            raise UserError("give upsample_kernels a size for each factor, or set it to null.")
        if not kernels or len(dilations) != len(kernels):
            raise UserError("dilations must hold one list for each of the kernels.")
        # For each stack, each block's layers as (kernel, dilation).
        stacks = [
            [[(kernel, dilation), (kernel, 1)][: 1 + two_layer_blocks] for dilation in row]
            for kernel, row in zip(kernels, dilations, strict=True)
        ]
        widest = max(
            sum(k // 2 * d + activation_reach for block in stack for k, d in block)
            for stack in stacks
        )
        self.input = normed_conv(n_mels, channels, _KERNEL)
        self.stages = nn.Sequential()
        rate, reach = 1, float(_KERNEL // 2)
        for factor, kernel in zip(upsample_factors, upsample_kernels, strict=True):
            upsample = halving_upsampler(channels, factor, kernel)
            channels, rate = channels // 2, rate * factor
            fused = [
                nn.Sequential(*(_Block(channels, layers, in_blocks) for layers in stack))
                for stack in stacks
            ]
            own_reach = math.ceil((kernel + widest) / factor)
            self.stages.append(_Stage(before_upsampling(2 * channels), upsample, fused, own_reach))
            reach += (kernel + widest) / rate
        self.activation = before_output(channels)
        self.output = normed_conv(channels, 1, _KERNEL, bias=output_bias)
        self.context_frames = math.ceil(reach + (_KERNEL // 2 + activation_reach) / rate)

    def unbounded(self, mel: Tensor) -> Tensor:
        return self.output(self.activation(self.stages(self.input(mel))))[:, 0]


@register_network("hifigan")
class HiFiGANGenerator(FusionGenerator):
    """The defaults are V1's. Null `upsample_kernels` are twice the factors."""

    def __init__(
        self,
        n_mels: int = 80,
        channels: int = 512,
        upsample_factors: Sequence[int] = (8, 8, 2, 2),
        upsample_kernels: Sequence[int] | None = None,
        kernels: Sequence[int] = (3, 7, 11),
        dilations: Sequence[Sequence[int]] = ((1, 3, 5),) * 3,
        two_layer_blocks: bool = True,
    ) -> None:
        super().__init__(
            *(n_mels, channels, upsample_factors, upsample_kernels),
            *(kernels, dilations, two_layer_blocks),
            before_upsampling=lambda _: LeakyReLU(_SLOPE),
            in_blocks=lambda _: LeakyReLU(_SLOPE),
            before_output=lambda _: LeakyReLU(_LAST_SLOPE),
        )

    def forward(self, mel: Tensor, offset: Tensor | None = None) -> Tensor:
        """`offset` (batch, channels, 1) is added to the first layer's output."""
        hidden = self.input(mel) if offset is None else self.input(mel) + offset
        hidden = self.stages(laid_out_for_training(hidden))
        return in_pieces(partial(self.output, slope=_LAST_SLOPE), hidden, _KERNEL // 2)[:, 0].tanh()


class _Stage(nn.Module):
    """`reach` is how many of its input's samples to either side an output depends on."""

    def __init__(
        self,
        activation: nn.Module,
        upsample: Any,
        stacks: Sequence[nn.Module],
        reach: int,
    ) -> None:
        super().__init__()
        self.activation, self.upsample, self.stacks = activation, upsample, nn.ModuleList(stacks)
        self._reach = reach

    def forward(self, hidden: Tensor) -> Tensor:
        return in_pieces(self._layers, hidden, self._reach, self.upsample.stride[0])

    def _layers(self, hidden: Tensor) -> Tensor:
        hidden = _after(self.activation, self.upsample, hidden)
        first, *others = (stack(hidden) for stack in self.stacks)
        return sum(others, first) / len(self.stacks)


class _Block(nn.Module):
    def __init__(
        self, channels: int, layers: Sequence[tuple[int, int]], activation: Activation
    ) -> None:
        super().__init__()
        self.activations = nn.ModuleList(activation(channels) for _ in layers)
        self.layers = nn.ModuleList(normed_conv(channels, channels, *layer) for layer in layers)

    def forward(self, hidden: Tensor) -> Tensor:
        change = hidden
        for activation, layer in zip(self.activations, self.layers, strict=True):
            change = _after(activation, layer, change)
        is_spare = is_plain_cpu(change) and not change.requires_grad
        return change.add_(hidden) if is_spare else hidden + change


def _after(activation: nn.Module, layer: nn.Module, x: Tensor) -> Tensor:
    """A convolution applies a leaky ReLU itself, as it reads its input."""
    if isinstance(activation, LeakyReLU):
        return layer(x, activation.negative_slope)
    return layer(activation(x))
