"""A channels-last convolution that chooses between Winograd's method and the direct one.

The choice depends only on the shapes and the kind of CPU, never on timing, so results repeat.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.nn.activation import leaky_relu
from lt_tts.nn.cpu.switch import has_slow_matmul, is_full_precision, uses_kernel
from lt_tts.nn.cpu.winograd.tiling import RowLayout, TiledConvolution, transpose_layouts
from lt_tts.nn.cpu.winograd.transforms import TILE_SIZES, build_transforms
from lt_tts.nn.toom_cook import count_points

# Overheads, as the number of floating-point operations that would take as long. They were fitted
# to timings, and affect only the speed.
_COST_PER_CALL = 3e7
_COST_PER_SIGNAL_VALUE = 150
_COST_PER_WINOGRAD_WEIGHT = 120
_COST_PER_DIRECT_WEIGHT = 200
# oneDNN's backward pass is this many times slower than its forward pass, per operation.
_DIRECT_BACKWARD_FACTOR = 1.5


@dataclass(frozen=True)
class Convolution:
    """A 1D convolution over (batch, time, channels). Call it with the input, weight and bias.

    Args:
        stride: As in `torch.conv1d`.
        padding: The number of zeros at each end.
        dilation: As in `torch.conv1d`.
        groups: As in `torch.conv1d`.
        output_padding: If not None, the convolution is transposed, as in `torch.conv_transpose1d`.
        slope: If not None, a leaky ReLU with this slope is applied to the input.
    """

    stride: int = 1
    padding: int = 0
    dilation: int = 1
    groups: int = 1
    output_padding: int | None = None
    slope: float | None = None

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.prefers_winograd(x, weight) or self._prefers_winograd_backward(x, weight):
            return _WinogradFunction.apply(x, weight, bias, self)
        return self.direct(x, weight, bias)

    @property
    def is_transposed(self) -> bool:
        """Whether this is a transposed convolution."""
        return self.output_padding is not None

    def prefers_winograd(self, x: Tensor, weight: Tensor) -> bool:
        """Return whether Winograd's method is enabled and expected to be faster."""
        if not _allows_winograd(x):
            return False
        limit = _DIRECT_BACKWARD_FACTOR if _needs_gradients(x, weight) else 1
        return _make_plan(self, x.shape, weight.shape).relative_cost < limit

    def direct(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Convolve `x` as a channels-last image of one row, which needs no copy on any device."""
        if self.slope is not None:
            x = leaky_relu(x, self.slope)
        image = x.contiguous()[:, None].permute(0, 3, 1, 2)
        weight = weight[:, :, None]
        stride = (1, self.stride)
        padding = (0, self.padding)
        dilation = (1, self.dilation)
        if self.output_padding is None:
            output = torch.conv2d(image, weight, bias, stride, padding, dilation, self.groups)
        else:
            output_padding = (0, self.output_padding)
            output = torch.conv_transpose2d(
                image, weight, bias, stride, padding, output_padding, self.groups, dilation
            )
        return output.permute(0, 2, 3, 1).squeeze(1)

    def winograd_backward(
        self,
        x: Tensor,
        weight: Tensor,
        grad_output: Tensor,
        needs_input_grad: bool = True,
        needs_weight_grad: bool = True,
    ) -> tuple[Tensor | None, Tensor | None]:
        """Return the gradients of `x` and `weight`, computed by Winograd's method."""
        plan = _make_plan(self, x.shape, weight.shape)
        transpose = _transform_weight(plan, weight, self.groups, not self.is_transposed)
        grad_input, grad_weight = transpose.backward(
            grad_output, x, self.slope, needs_input_grad, needs_weight_grad
        )
        if grad_weight is not None:
            grad_weight = _untransform_gradient(transpose, grad_weight, weight.shape, self)
        return grad_input, grad_weight

    def _prefers_winograd_backward(self, x: Tensor, weight: Tensor) -> bool:
        """Return whether Winograd's method is faster for the backward pass alone.

        In this layout, oneDNN computes a large layer's weight gradient slowly even where its
        forward pass is fast.
        """
        if not _allows_winograd(x) or not _needs_gradients(x, weight) or has_slow_matmul():
            return False
        return _make_plan(self, x.shape, weight.shape).is_large


def _allows_winograd(x: Tensor) -> bool:
    return uses_kernel("winograd", x) and is_full_precision(x)


def _needs_gradients(x: Tensor, weight: Tensor) -> bool:
    return torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)


@dataclass(frozen=True)
class _Plan:
    """The cheapest way to compute one convolution by Winograd's method."""

    relative_cost: float  # as a fraction of the direct method's cost
    is_large: bool = False
    tile_size: int = 0
    taps: int = 0  # the kernel's length in rows
    layouts: tuple[RowLayout, ...] = ()  # of the signals at the high rate and at the low rate


@lru_cache(4096)
def _make_plan(settings: Convolution, input_shape: torch.Size, weight_shape: torch.Size) -> _Plan:
    batch, length, _ = input_shape
    channels, channels_per_group, kernel_size = weight_shape
    stride = settings.stride
    dilation = settings.dilation
    # A plain convolution goes from the long signal to the short one, and a transposed one back.
    overhang = dilation * (kernel_size - 1) + 1 - 2 * settings.padding
    if settings.output_padding is None:
        long_length = length
        short_length = (length - overhang) // stride + 1
    else:
        long_length = (length - 1) * stride + overhang + settings.output_padding
        short_length = length
    taps = math.ceil(kernel_size / stride)
    inputs = channels_per_group * stride
    outputs = channels // settings.groups
    tile_sizes = [size for size in TILE_SIZES if 1 < taps < size]
    if not tile_sizes or min(stride, dilation) > 1 or min(batch, long_length, short_length) < 1:
        return _Plan(math.inf)

    def estimate_cost(tile_size: int) -> float:
        points = count_points(tile_size)
        hop = tile_size - taps + 1
        operations = 2 * points * (inputs * outputs + tile_size * inputs + hop * outputs) / hop
        rows = batch * (short_length + dilation * (taps // 2))
        signal_cost = rows * (operations + _COST_PER_SIGNAL_VALUE * (inputs + outputs))
        weight_cost = _COST_PER_WINOGRAD_WEIGHT * points * inputs * outputs
        slowdown = 2 if has_slow_matmul() else 1
        return settings.groups * (signal_cost + weight_cost) * slowdown + _COST_PER_CALL

    tile_size = min(tile_sizes, key=estimate_cost)
    direct_cost: float = weight_shape.numel() * (2 * batch * short_length + _COST_PER_DIRECT_WEIGHT)
    if settings.is_transposed:
        direct_cost *= _DIRECT_BACKWARD_FACTOR
    return _Plan(
        relative_cost=estimate_cost(tile_size) / direct_cost,
        is_large=direct_cost > 4 * _COST_PER_CALL and min(inputs, outputs) >= 16,
        tile_size=tile_size,
        taps=taps,
        layouts=(
            RowLayout(long_length, settings.padding, stride, dilation),
            RowLayout(short_length, 0, 1, dilation),
        ),
    )


class _WinogradFunction(torch.autograd.Function):
    """The backward pass of a convolution is the transposed convolution, and vice versa."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, settings: Convolution
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.settings = settings
        plan = _make_plan(settings, x.shape, weight.shape)
        if plan.relative_cost > 1:  # only the backward pass gains
            return settings.direct(x.detach(), weight, bias).detach()
        convolution = _transform_weight(plan, weight, settings.groups, settings.is_transposed)
        return convolution.forward(x, bias, settings.slope)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        settings = ctx.settings
        needs_input_grad, needs_weight_grad, needs_bias_grad, _ = ctx.needs_input_grad
        grad_bias = grad_output.sum(dim=(0, 1)) if needs_bias_grad else None
        if torch.is_grad_enabled():
            # The gradients must be differentiable themselves, as for a gradient penalty.
            grad_input, grad_weight = _differentiate_directly(settings, x, weight, grad_output)
            return grad_input, grad_weight, grad_bias, None
        grad_input, grad_weight = settings.winograd_backward(
            x, weight, grad_output, needs_input_grad, needs_weight_grad
        )
        return grad_input, grad_weight, grad_bias, None


def _differentiate_directly(
    settings: Convolution, x: Tensor, weight: Tensor, grad_output: Tensor
) -> tuple[Tensor | None, Tensor | None]:
    """Return differentiable gradients of `x` and `weight`, by the direct method."""

    def convolve(x: Tensor, weight: Tensor) -> Tensor:
        # `torch.func` accepts only torch's own leaky ReLU.
        if settings.slope is not None:
            x = functional.leaky_relu(x, settings.slope)
        return replace(settings, slope=None).direct(x, weight, None)

    pull_back = torch.func.vjp(convolve, x, weight)[1]
    return pull_back(grad_output)


def _transform_weight(
    plan: _Plan, weight: Tensor, groups: int, is_transposed: bool
) -> TiledConvolution:
    """Apply the kernel transform to `weight`, for the convolution or for its transpose."""
    transforms = build_transforms(plan.tile_size, plan.taps, weight.dtype)
    source, target = plan.layouts
    missing_taps = plan.taps * source.stride - weight.shape[2]
    if missing_taps:
        weight = functional.pad(weight, (0, missing_taps))
    # One small product per output channel of a group is several times faster than one wide product.
    by_phase = weight.unflatten(2, (plan.taps, -1)).unflatten(0, (groups, -1))
    by_output = by_phase.permute(1, 0, 4, 2, 3).flatten(1, 3).mT
    matrix = transforms.kernel.flip(1) if is_transposed else transforms.kernel
    values = torch.bmm(matrix.expand(len(by_output), -1, -1), by_output)
    transformed = values.unflatten(2, (groups, -1)).permute(1, 2, 0, 3)
    if is_transposed:
        source, target = transpose_layouts(source, target, plan.taps)
    return TiledConvolution(transformed, is_transposed, transforms, source, target)


def _untransform_gradient(
    convolution: TiledConvolution, gradient: Tensor, weight_shape: torch.Size, settings: Convolution
) -> Tensor:
    """Turn the gradient of `convolution.weight` into that of the original weight."""
    matrix = convolution.transforms.kernel
    if convolution.is_transposed:
        matrix = matrix.flip(1)
    by_output = gradient.permute(2, 0, 1, 3).flatten(2)
    by_tap = torch.bmm(matrix.T.expand(len(by_output), -1, -1), by_output)
    by_phase = by_tap.unflatten(2, (settings.groups, settings.stride, -1)).permute(2, 0, 4, 1, 3)
    channels, channels_per_group, kernel_size = weight_shape
    return by_phase.reshape(channels, channels_per_group, -1)[..., :kernel_size]
