"""torch's layers, with the same weights and sums, laid out in memory as a CPU does them fastest.

Shapes stay as they are, and only strides differ, so a run of these layers copies nothing between
them. Other devices, torch.compile and ONNX get the plain layers, but see `convolve_by_shifts`.
"""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.stft import reflect
from lt_tts.nn.activation import leaky_relu, leaky_relu_over
from lt_tts.nn.cpu.processor import (
    has_slow_products,
    is_compiled_training,
    is_eager_cpu,
    is_plain_cpu,
)
from lt_tts.nn.cpu.winograd.convolution import Convolution

_LEAST_ROWS = 16
_LEAST_RANDOM_VALUES = 2**16


class Conv1d(nn.Conv1d):
    def forward(self, x: Tensor, slope: float | None = None) -> Tensor:
        """`slope` is that of a leaky ReLU on `x`."""
        padding = int(self.padding[0])
        if self.padding_mode == "reflect":
            x, padding = _reflected(x, padding), 0
        elif self.padding_mode != "zeros":
            return super().forward(_activated(x, slope))
        sizes = self.stride[0], padding, self.dilation[0], self.groups
        if _wants_channels_last(x):
            return Convolution(*sizes, slope=slope)(x.mT, self.weight, self.bias).mT
        return torch.conv1d(_activated(x, slope), self.weight, self.bias, *sizes)


class ConvTranspose1d(nn.ConvTranspose1d):
    def forward(self, x: Tensor, slope: float | None = None) -> Tensor:  # type: ignore[override]
        if not _wants_channels_last(x):
            return super().forward(_activated(x, slope))
        sizes = self.stride[0], int(self.padding[0]), self.dilation[0], self.groups
        return Convolution(*sizes, self.output_padding[0], slope)(x.mT, self.weight, self.bias).mT


def _activated(x: Tensor, slope: float | None) -> Tensor:
    return x if slope is None else leaky_relu(x, slope)


def _reflected(x: Tensor, margin: int) -> Tensor:
    """Padded at both ends, in the layout that `Conv1d` wants."""
    if not _wants_channels_last(x):
        return reflect(x, margin, margin)
    if x.requires_grad:  # the backward of each slice below would fill a whole tensor
        return functional.pad(
            x.mT[:, None].permute(0, 3, 1, 2), (margin, margin, 0, 0), "reflect"
        ).squeeze(2)
    frames = x.mT
    before, after = frames[:, 1 : margin + 1].flip(1), frames[:, -margin - 1 : -1].flip(1)
    return torch.cat([before, frames, after], dim=1).mT


def leaky_reflected(x: Tensor, margin: int, slope: float) -> Tensor:
    """Padded by reflection, and through a leaky ReLU, in one copy."""
    if not is_eager_cpu(x) or torch.is_grad_enabled():
        return leaky_relu_over(_reflected(x, margin), slope)
    frames = x.new_empty(len(x), x.shape[2] + 2 * margin, x.shape[1])
    inner = torch.ops.aten.leaky_relu.out(x.mT, slope, out=frames[:, margin:-margin])
    frames[:, :margin] = inner[:, 1 : margin + 1].flip(1)
    frames[:, -margin:] = inner[:, -margin - 1 : -1].flip(1)
    return frames.mT


def pointwise_sum(first: nn.Conv1d, x: Tensor, second: nn.Conv1d, y: Tensor) -> Tensor:
    """`first(x) + second(y)`, for kernels of one tap. A matrix product adds as it goes."""
    if not is_plain_cpu(x) or not _wants_channels_last(x) or has_slow_products():
        one, other = first(x), second(y)
        return one + other if one.requires_grad else one.add_(other)
    bias = cast(Tensor, first.bias) + cast(Tensor, second.bias)
    total = torch.addmm(bias, x.mT.flatten(0, 1), first.weight[..., 0].T)
    total.addmm_(y.mT.flatten(0, 1), second.weight[..., 0].T)
    return total.unflatten(0, (len(x), -1)).mT


def laid_out_for_training(x: Tensor) -> Tensor:
    """With the channels last, where that is faster. The layers above keep this layout."""
    return x.mT.contiguous().mT if is_plain_cpu(x) and not has_slow_products() else x


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not is_eager_cpu(x) or not has_slow_products() or math.prod(x.shape[:-1]) < _LEAST_ROWS:
            return super().forward(x)
        result = convolve_frames(x.reshape(1, -1, x.shape[-1]), self.weight[..., None], self.bias)
        return result.reshape(*x.shape[:-1], -1)


class Dropout(nn.Dropout):
    """A CPU draws one number at a time, so here each draw decides four values, by 16 bits each."""

    def forward(self, x: Tensor) -> Tensor:
        dropped = round(self.p * 2**16)
        is_large = is_eager_cpu(x) and x.numel() >= _LEAST_RANDOM_VALUES
        if not self.training or not is_large or not 0 < dropped < 2**16:
            return super().forward(x)
        draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: x.numel()].view(x.shape) >= dropped - 2**15
        return x * kept.view(torch.uint8).to(x.dtype).mul_(2**16 / (2**16 - dropped))


def convolve_frames(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int = 1) -> Tensor:
    """(batch, frames, channels) to as many frames, with no transposed copy, on any device."""
    if is_compiled_training() and (groups == 1 or groups == x.shape[2] == len(weight)):
        return convolve_by_shifts(x, weight, bias)
    if weight.shape[2] == groups == 1 and is_plain_cpu(x) and not has_slow_products():
        return functional.linear(x, weight.squeeze(2), bias)
    return Convolution(padding=weight.shape[2] // 2, groups=groups)(x, weight, bias)


def convolve_by_shifts(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int = 1) -> Tensor:
    """`convolve_frames`, full or depthwise, for torch.compile. In torch 2.13 the backward of a real
    convolution is compiled again for every length."""
    length, kernel = x.shape[1], weight.shape[2]
    margin = dilation * (kernel // 2)
    padded = functional.pad(x, (0, 0, margin, margin))
    shifts = [padded.narrow(1, tap * dilation, length) for tap in range(kernel)]
    if weight.shape[1] == x.shape[2]:
        return functional.linear(torch.cat(shifts, dim=2), weight.mT.flatten(1), bias)
    total = shifts[0] * weight[:, 0, 0]
    for tap in range(1, kernel):
        total = total + shifts[tap] * weight[:, 0, tap]
    return total if bias is None else total + bias


def _wants_channels_last(x: Tensor) -> bool:
    if not is_eager_cpu(x):
        return False
    is_laid_out = (
        x.stride(1) == 1 and x.shape[1] > 1 and is_plain_cpu(x) and not has_slow_products()
    )
    return is_laid_out or not torch.is_grad_enabled()
