"""HiFi-GAN's generator (Kong, Kim and Bae, 2020), and the base class that BigVGAN shares."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn

from lt_tts.artifacts.registry import register_network
from lt_tts.errors import UserError
from lt_tts.networks.generator import Generator
from lt_tts.nn.convolutions import build_upsampler, build_weight_norm_conv, check_upsample_factors
from lt_tts.nn.cpu.chunks import apply_in_chunks
from lt_tts.nn.cpu.layers import to_channels_last

_KERNEL_SIZE = 7
_SLOPE = 0.1
_OUTPUT_SLOPE = 0.01

#: Builds an activation for a number of channels.
ActivationFactory = Callable[[int], nn.Module]
# The (kernel size, dilation) of each convolution in a residual block.
_BlockSpec = list[tuple[int, int]]


class FusionGenerator(Generator):
    """A generator with multi-receptive field fusion.

    Each stage upsamples, and then averages stacks of residual blocks with different kernel sizes.
    See `HiFiGANGenerator` for the positional arguments.

    Args:
        upsample_activation: Builds the activation before each upsampling layer.
        block_activation: Builds the activation before each convolution in a residual block.
        output_activation: Builds the activation before the output layer.
        activation_context: The number of samples on either side that an activation reads.
        output_bias: Whether the output layer has a bias.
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
        upsample_activation: ActivationFactory,
        block_activation: ActivationFactory,
        output_activation: ActivationFactory,
        activation_context: int = 0,
        output_bias: bool = True,
    ) -> None:
        super().__init__()
        check_upsample_factors(upsample_factors, channels)
        upsample_kernels = upsample_kernels or [2 * factor for factor in upsample_factors]
        if len(upsample_kernels) != len(upsample_factors):
            raise UserError("give upsample_kernels a size for each factor, or set it to null.")
        if not kernels or len(dilations) != len(kernels):
            raise UserError("dilations must hold one list for each of the kernels.")
        stack_specs = [
            _describe_stack(kernel_size, stack_dilations, two_layer_blocks)
            for kernel_size, stack_dilations in zip(kernels, dilations, strict=True)
        ]
        stack_context = max(_count_context(spec, activation_context) for spec in stack_specs)

        self.input = build_weight_norm_conv(n_mels, channels, _KERNEL_SIZE)
        self.stages = nn.Sequential()
        upsampling = 1
        context = float(_KERNEL_SIZE // 2)  # in frames
        for factor, kernel_size in zip(upsample_factors, upsample_kernels, strict=True):
            upsample = build_upsampler(channels, factor, kernel_size)
            stacks = [_build_stack(channels // 2, spec, block_activation) for spec in stack_specs]
            stage_context = math.ceil((kernel_size + stack_context) / factor)
            self.stages.append(
                _Stage(upsample_activation(channels), upsample, stacks, factor, stage_context)
            )
            channels //= 2
            upsampling *= factor
            context += (kernel_size + stack_context) / upsampling
        self.activation = output_activation(channels)
        self.output = build_weight_norm_conv(channels, 1, _KERNEL_SIZE, bias=output_bias)
        self._output_context = _KERNEL_SIZE // 2 + activation_context
        self.context_frames = math.ceil(context + self._output_context / upsampling)

    def _decode(self, hidden: Tensor) -> Tensor:
        """Turn the input layer's output into audio (batch, samples) that is not yet bounded."""
        output_layers = partial(_activate_and_convolve, self.activation, self.output)
        return apply_in_chunks(output_layers, self.stages(hidden), self._output_context)[:, 0]


@register_network("hifigan")
class HiFiGANGenerator(FusionGenerator):
    """HiFi-GAN's generator, which turns mel spectrograms into audio. The defaults are V1's.

    Args:
        n_mels: The number of mel bins.
        channels: The number of channels before the first stage. Each stage halves it.
        upsample_factors: The factor of each stage. Their product must be the hop length.
        upsample_kernels: The kernel size of each upsampling layer, or None for twice its factor.
        kernels: The kernel size of each stack of residual blocks in a stage.
        dilations: For each of `kernels`, the dilation of each residual block in its stack.
        two_layer_blocks: Whether each block has a second, undilated convolution, as in V1 and V2.
    """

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
            n_mels,
            channels,
            upsample_factors,
            upsample_kernels,
            kernels,
            dilations,
            two_layer_blocks,
            upsample_activation=lambda _: nn.LeakyReLU(_SLOPE),
            block_activation=lambda _: nn.LeakyReLU(_SLOPE),
            output_activation=lambda _: nn.LeakyReLU(_OUTPUT_SLOPE),
        )

    def forward(self, mel: Tensor, offset: Tensor | None = None) -> Tensor:
        """Turn mels (batch, n_mels, frames) into audio (batch, frames * hop_length).

        `offset` (batch, channels, 1), such as a speaker embedding, is added after the input layer.
        """
        hidden = self.input(mel)
        if offset is not None:
            hidden = hidden + offset
        return self._decode(to_channels_last(hidden)).tanh()


class _Stage(nn.Module):
    """Upsamples by `factor`. An output depends on `context` input samples on either side."""

    def __init__(
        self,
        activation: nn.Module,
        upsample: nn.Module,
        stacks: Sequence[nn.Module],
        factor: int,
        context: int,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.upsample = upsample
        self.stacks = nn.ModuleList(stacks)
        self._factor = factor
        self._context = context

    def forward(self, hidden: Tensor) -> Tensor:
        return apply_in_chunks(self._apply_layers, hidden, self._context, self._factor)

    def _apply_layers(self, hidden: Tensor) -> Tensor:
        hidden = _activate_and_convolve(self.activation, self.upsample, hidden)
        first, *others = self.stacks
        total = first(hidden)
        for stack in others:
            total = total + stack(hidden)
        return total / len(self.stacks)


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int, spec: _BlockSpec, activation: ActivationFactory) -> None:
        super().__init__()
        self.activations = nn.ModuleList(activation(channels) for _ in spec)
        self.layers = nn.ModuleList(
            build_weight_norm_conv(channels, channels, kernel_size, dilation)
            for kernel_size, dilation in spec
        )

    def forward(self, hidden: Tensor) -> Tensor:
        residual = hidden
        for activation, layer in zip(self.activations, self.layers, strict=True):
            residual = _activate_and_convolve(activation, layer, residual)
        return hidden + residual


def _describe_stack(
    kernel_size: int, dilations: Sequence[int], two_layer_blocks: bool
) -> list[_BlockSpec]:
    blocks = []
    for dilation in dilations:
        block = [(kernel_size, dilation)]
        if two_layer_blocks:
            block.append((kernel_size, 1))
        blocks.append(block)
    return blocks


def _count_context(blocks: Sequence[_BlockSpec], activation_context: int) -> int:
    """Return the number of samples on either side that a stack's output depends on."""
    context = 0
    for block in blocks:
        for kernel_size, dilation in block:
            context += kernel_size // 2 * dilation + activation_context
    return context


def _build_stack(
    channels: int, blocks: Sequence[_BlockSpec], activation: ActivationFactory
) -> nn.Sequential:
    return nn.Sequential(*(_ResidualBlock(channels, spec, activation) for spec in blocks))


def _activate_and_convolve(activation: nn.Module, convolution: nn.Module, x: Tensor) -> Tensor:
    """Compute `convolution(activation(x))`. Our convolutions apply a leaky ReLU themselves."""
    if isinstance(activation, nn.LeakyReLU):
        return convolution(x, activation.negative_slope)
    return convolution(activation(x))
