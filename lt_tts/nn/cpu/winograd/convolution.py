"""A convolution over (batch, time, channels) and its gradients, each by the cheaper method."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.nn.cpu.processor import (
    forcing_dilation,
    has_slow_products,
    is_eager_cpu,
    is_plain_cpu,
)
from lt_tts.nn.cpu.winograd.rows import Layout, transposed
from lt_tts.nn.cpu.winograd.sliding import Sliding
from lt_tts.nn.cpu.winograd.transforms import TILES, count_points, transforms

# Costs besides the arithmetic, as the operations that would take as long. They were fitted to
# timings, and decide only the speed. Each is for one call, one value of a signal, or one weight.
_CALL, _VALUE, _WEIGHT, _DIRECT_WEIGHT = 3e7, 150, 120, 200
_DIRECT_BACKWARD = 1.5  # oneDNN's backward is that much slower, for each operation


@dataclass(frozen=True)
class Convolution:
    """The settings of `torch.conv1d`, or with an `output_padding` those of `conv_transpose1d`.

    `slope` is that of a leaky ReLU on the input.
    """

    stride: int = 1
    padding: int = 0
    dilation: int = 1
    groups: int = 1
    output_padding: int | None = None
    slope: float | None = None

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not self.pays(x, weight) and not self._is_large(x, weight):
            return self.direct(x, weight, bias)
        return _Filtered.apply(x, weight, bias, self)

    def pays(self, x: Tensor, weight: Tensor) -> bool:
        """Whether minimal filtering is expected to be faster."""
        if not is_plain_cpu(x):
            return False
        factor = _DIRECT_BACKWARD if _is_learning(x, weight) else 1
        return _plan(self, x.shape, weight.shape).cost < factor

    def _is_large(self, x: Tensor, weight: Tensor) -> bool:
        """oneDNN's gradient of a weight is slow in this layout, even where its forward is not."""
        if not is_plain_cpu(x) or not _is_learning(x, weight) or has_slow_products():
            return False
        return _plan(self, x.shape, weight.shape).is_large

    def direct(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """As an image of one row, so that no transposed copy is made, on any device."""
        x = x if self.slope is None else functional.leaky_relu(x, self.slope)
        image, weight = x.contiguous()[:, None].permute(0, 3, 1, 2), weight[:, :, None]
        sizes = (1, self.stride), (0, self.padding)
        if self.output_padding is None:
            dilation = (forcing_dilation() if is_eager_cpu(x) else 1, self.dilation)
            result = torch.conv2d(image, weight, bias, *sizes, dilation, self.groups)
        else:
            more, spacing = (0, self.output_padding), (1, self.dilation)
            result = torch.conv_transpose2d(image, weight, bias, *sizes, more, self.groups, spacing)
        return result.permute(0, 2, 3, 1).squeeze(1)


def _is_learning(x: Tensor, weight: Tensor) -> bool:
    return torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)


@dataclass(frozen=True)
class _Plan:
    cost: float  # as a share of the direct method's
    is_large: bool = False
    tile: int = 0
    taps: int = 0
    layouts: tuple[Layout, ...] = ()  # the long side's and the short one's


@lru_cache(4096)
def _plan(settings: Convolution, shape: torch.Size, weight: torch.Size) -> _Plan:
    (batch, length, _), (channels, grouped, kernel) = shape, weight
    stride, dilation, groups = settings.stride, settings.dilation, settings.groups
    overhang = dilation * (kernel - 1) + 1 - 2 * settings.padding
    if settings.output_padding is None:
        long, short = length, (length - overhang) // stride + 1
    else:
        long, short = (length - 1) * stride + overhang + settings.output_padding, length
    taps, inputs, outputs = -(-kernel // stride), grouped * stride, channels // groups
    tiles = [tile for tile in TILES if 1 < taps < tile]
    if not tiles or min(stride, dilation) > 1 or min(batch, long, short) < 1:
        return _Plan(torch.inf)

    def cost(tile: int) -> float:
        points, hop = count_points(tile), tile - taps + 1
        products = 2 * points * (inputs * outputs + tile * inputs + hop * outputs) / hop
        rows = batch * (short + dilation * (taps // 2))
        work = rows * (products + _VALUE * (inputs + outputs)) + _WEIGHT * points * inputs * outputs
        return groups * work * (2 if has_slow_products() else 1) + _CALL

    direct, tile = weight.numel() * (2 * batch * short + _DIRECT_WEIGHT), min(tiles, key=cost)
    if settings.output_padding is not None:
        direct = int(direct * _DIRECT_BACKWARD)
    layouts = Layout(long, settings.padding, stride, dilation), Layout(short, 0, 1, dilation)
    is_large = direct > 4 * _CALL and min(inputs, outputs) >= 16
    return _Plan(cost(tile) / direct, is_large, tile, taps, layouts)


class _Filtered(torch.autograd.Function):
    """A transposed convolution is the backward of a plain one, and the other way round."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, settings: Convolution
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.settings, plan = settings, _plan(settings, x.shape, weight.shape)
        if plan.cost > 1:
            return settings.direct(x, weight, bias).detach()
        sliding, _ = _sliding(plan, weight, settings.groups, settings.output_padding is not None)
        return sliding.forward(x, bias, settings.slope)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), settings = ctx.saved_tensors, ctx.settings
        wants_x, wants_weight, wants_bias, _ = ctx.needs_input_grad
        of_bias = gradient.sum(dim=(0, 1)) if wants_bias else None
        if torch.is_grad_enabled():  # the gradients are to have gradients, as in a penalty
            pull_back = torch.func.vjp(lambda *pair: settings.direct(*pair, None), x, weight)[1]
            return *pull_back(gradient), of_bias, None
        plan, is_plain = _plan(settings, x.shape, weight.shape), settings.output_padding is None
        sliding, evaluation = _sliding(plan, weight, settings.groups, is_plain)
        of_x, of_kernel = sliding.backward(gradient, x, settings.slope, wants_x, wants_weight)
        if of_kernel is None:
            return of_x, None, of_bias, None
        by_row = of_kernel.permute(2, 0, 1, 3).flatten(2)
        by_tap = torch.bmm(evaluation.T.expand(len(by_row), -1, -1), by_row)
        by_phase = by_tap.unflatten(2, (settings.groups, settings.stride, -1)).permute(
            2, 0, 4, 1, 3
        )
        of_weight = by_phase.reshape(*weight.shape[:2], -1)[..., : weight.shape[2]]
        return of_x, of_weight, of_bias, None


def _sliding(
    plan: _Plan, weight: Tensor, groups: int, is_transposed: bool
) -> tuple[Sliding, Tensor]:
    """Also gives the matrix that evaluated the kernel."""
    matrices, (long, short) = transforms(plan.tile, plan.taps, weight.dtype), plan.layouts
    if spare := plan.taps * long.stride - weight.shape[2]:
        weight = functional.pad(weight, (0, spare))
    # One small product for each output of a group: a single wide one is several times slower.
    by_phase = weight.unflatten(2, (plan.taps, -1)).unflatten(0, (groups, -1))
    by_row = by_phase.permute(1, 0, 4, 2, 3).flatten(1, 3).mT
    evaluation = matrices.kernel.flip(1) if is_transposed else matrices.kernel
    values = torch.bmm(evaluation.expand(len(by_row), -1, -1), by_row)
    kernel = values.unflatten(2, (groups, -1)).permute(1, 2, 0, 3)
    layouts = transposed(long, short, plan.taps) if is_transposed else (long, short)
    return Sliding(kernel, is_transposed, matrices, *layouts), evaluation
