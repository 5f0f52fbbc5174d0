"""HiFi-GAN's generator (Kong, Kim and Bae, 2020)."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError
from lt_tts.networks.activation import LeakyReLU
from lt_tts.networks.cpu_layers import laid_out_for_training
from lt_tts.networks.usual_lengths import at_usual_length, gains_by_usual_lengths
from lt_tts.networks.vocoders.base import Generator, halving_upsampler, normed_conv, require_factors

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
            self.stages.append(_Stage(before_upsampling(2 * channels), upsample, fused))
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
        if gains_by_usual_lengths(mel):
            return self._at_usual_length(mel, offset).tanh()
        hidden = self.input(mel) if offset is None else self.input(mel) + offset
        return self.output(self.stages(laid_out_for_training(hidden)), _LAST_SLOPE)[:, 0].tanh()

    def _at_usual_length(self, mel: Tensor, offset: Tensor | None) -> Tensor:
        """The same sums, in place. Each layer gets zeros past the real end, as its padding is."""
        length, hidden = mel.shape[2], self.input(at_usual_length(mel.mT).mT)
        hidden = hidden if offset is None else hidden + offset

        def activated(x: Tensor, slope: float = _SLOPE, inplace: bool = False) -> Tensor:
            x = nn.functional.leaky_relu(x, slope, inplace)
            x[..., length:] = 0
            return x

        stages: Any = self.stages
        for stage in stages:
            hidden = stage.upsample(activated(hidden, inplace=True))
            length *= stage.upsample.stride[0]
            shared, results = activated(hidden), []
            for stack in stage.stacks:
                x = hidden
                for block in stack:
                    change = block.layers[0](shared if x is hidden else activated(x))
                    for layer in block.layers[1:]:
                        change = layer(activated(change, inplace=True))
                    x = change.add_(x)
                results.append(x.clone() if x is hidden else x)
            hidden = reduce(Tensor.add_, results).div_(len(results))
        return self.output(activated(hidden, _LAST_SLOPE, inplace=True))[:, 0, :length]


class _Stage(nn.Module):
    def __init__(
        self, activation: nn.Module, upsample: nn.Module, stacks: Sequence[nn.Module]
    ) -> None:
        super().__init__()
        self.activation, self.upsample, self.stacks = activation, upsample, nn.ModuleList(stacks)

    def forward(self, hidden: Tensor) -> Tensor:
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
        return hidden + change


def _after(activation: nn.Module, layer: nn.Module, x: Tensor) -> Tensor:
    """A convolution applies a leaky ReLU itself, as it reads its input."""
    if isinstance(activation, LeakyReLU):
        return layer(x, activation.negative_slope)
    return layer(activation(x))
