"""torch's layers, with the same weights and sums, laid out in memory as a CPU does them fastest.

Shapes stay as they are, and only strides differ, so a run of these layers copies nothing between
them. Other devices, torch.compile and ONNX get the plain layers, but see `convolve_by_shifts`.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.padding import reflect
from lt_tts.networks.activation import leaky_relu_over

_VECTOR = 16  # floats in a register
_LEAST_COLUMNS = 8
_LEAST_ROWS = 16
_MOST_THIN_CHANNELS = 64


def is_eager_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling()


def is_compiled_training() -> bool:
    is_compiled = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
    return is_compiled and torch.is_grad_enabled()


class Conv1d(nn.Conv1d):
    def forward(self, x: Tensor) -> Tensor:
        padding = int(self.padding[0])
        if not _wants_channels_last(x):
            if self.padding_mode != "reflect":
                return super().forward(x)
            x = reflect(x, padding, padding)
            return torch.conv1d(
                x, self.weight, self.bias, self.stride, 0, self.dilation, self.groups
            )
        if self.padding_mode == "reflect":
            x, padding = _reflected(x, padding), 0
        elif self.padding_mode != "zeros":
            return super().forward(x)
        image = _as_image(x)
        sizes = (1, *self.stride), (0, padding), (_forcing_dilation(), *self.dilation)
        weight = self.weight.unsqueeze(2)
        return torch.conv2d(image, weight, self.bias, *sizes, self.groups).squeeze(2)


class ConvTranspose1d(nn.ConvTranspose1d):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if not _wants_channels_last(x):
            return super().forward(x)
        sizes = (1, *self.stride), (0, int(self.padding[0])), (0, *self.output_padding)
        image, weight = _as_image(x), self.weight[:, :, None]
        return torch.conv_transpose2d(image, weight, self.bias, *sizes).squeeze(2)


def _reflected(x: Tensor, margin: int) -> Tensor:
    """Padded at both ends, in the layout that `Conv1d` wants."""
    if not _wants_channels_last(x):
        return reflect(x, margin, margin)
    if x.requires_grad:  # the backward of each slice below would fill a whole tensor
        return functional.pad(_as_image(x), (margin, margin, 0, 0), "reflect").squeeze(2)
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
    is_plain = is_eager_cpu(x) and not torch.is_autocast_enabled("cpu")
    if not is_plain or torch.is_grad_enabled() or _is_amd():
        one, other = first(x), second(y)
        return one + other if one.requires_grad else one.add_(other)
    bias = cast(Tensor, first.bias) + cast(Tensor, second.bias)
    total = torch.addmm(bias, x.mT.flatten(0, 1), first.weight[..., 0].T)
    total.addmm_(y.mT.flatten(0, 1), second.weight[..., 0].T)
    return total.unflatten(0, (len(x), -1)).mT


def laid_out_for_training(x: Tensor) -> Tensor:
    """The layers above keep this layout. It has paid in MelGAN, and not in the other generators."""
    return x.mT.contiguous().mT if is_eager_cpu(x) and _trains_channels_last(x) else x


class Linear(nn.Linear):
    """As a convolution on AMD's processors, where that library is twice as fast as the other."""

    def forward(self, x: Tensor) -> Tensor:
        if not is_eager_cpu(x) or not _is_amd() or math.prod(x.shape[:-1]) < _LEAST_ROWS:
            return super().forward(x)
        result = convolve_frames(x.reshape(1, -1, x.shape[-1]), self.weight[..., None], self.bias)
        return result.reshape(*x.shape[:-1], -1)


def convolve_frames(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int = 1) -> Tensor:
    """(batch, frames, channels) to as many frames, with no transposed copy, on any device."""
    if is_compiled_training() and (groups == 1 or groups == x.shape[2] == len(weight)):
        return convolve_by_shifts(x, weight, bias)
    is_plain = is_eager_cpu(x) and groups == 1 and not torch.is_autocast_enabled("cpu")
    if is_plain and weight.requires_grad and torch.is_grad_enabled() and not _is_amd():
        return _WeightGradientByProducts.apply(x, weight, bias)
    return _convolve_frames(x, weight, bias, groups)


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


def _convolve_frames(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int = 1) -> Tensor:
    image, padding = x[:, None].permute(0, 3, 1, 2), (0, weight.shape[2] // 2)
    dilation = (_forcing_dilation() if is_eager_cpu(x) else 1, 1)
    result = torch.conv2d(image, weight[:, :, None], bias, 1, padding, dilation, groups)
    return result.permute(0, 2, 3, 1).squeeze(1)


class _WeightGradientByProducts(torch.autograd.Function):
    """One matrix product for each tap, which on Intel's CPUs is twice as fast."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve_frames(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        (x, weight), (wants_x, _, wants_bias) = ctx.saved_tensors, ctx.needs_input_grad
        half = weight.shape[2] // 2
        # With zeros between the examples, the batch is one long sequence.
        inputs = functional.pad(x, (0, 0, half, half)).flatten(0, 1)
        rows = len(inputs) - 2 * half
        outputs = functional.pad(gradient, (0, 0, 0, 2 * half)).flatten(0, 1)[:rows]
        taps = [outputs.T @ inputs[tap : tap + rows] for tap in range(weight.shape[2])]
        return (
            _convolve_frames(gradient, weight.transpose(0, 1).flip(2), None) if wants_x else None,
            torch.stack(taps, dim=2),
            outputs.sum(dim=0) if wants_bias else None,
        )


class BatchLastConv1d(nn.Conv1d):
    """For a discriminator, whose signals are too short, and its groups too thin, to fill the
    registers. The batch does that instead."""

    def forward(self, x: Tensor) -> Tensor:
        if not is_eager_cpu(x) or len(x) < _LEAST_COLUMNS or self.in_channels == 1:
            return super().forward(x)
        return _batch_last(self, x.permute(1, 2, 0), self.weight).permute(2, 0, 1)


class BatchLastConv2d(nn.Conv2d):
    """The same, with a kernel one column wide, over (batch, channels, time, columns)."""

    def forward(self, x: Tensor) -> Tensor:
        if not is_eager_cpu(x):
            return super().forward(x)
        result = _batch_last(self, x.permute(1, 2, 0, 3).flatten(2), self.weight.squeeze(3))
        return result.unflatten(2, (len(x), -1)).permute(2, 0, 1, 3)


def _batch_last(layer: nn.Conv1d | nn.Conv2d, x: Tensor, weight: Tensor) -> Tensor:
    """`x` and the result are (channels, time, batch)."""
    stride, padding, groups = layer.stride[0], int(layer.padding[0]), layer.groups
    if groups > 1 and stride > 1:
        x, weight = _phases_as_channels(x, weight, stride, padding)
        weight, groups = _in_wider_groups(weight, groups)
        stride, padding = 1, 0
    image, sizes = x.contiguous()[None], ((stride, 1), (padding, 0), 1)
    return torch.conv2d(image, weight.unsqueeze(3), layer.bias, *sizes, groups).squeeze(0)


def _phases_as_channels(
    x: Tensor, weight: Tensor, stride: int, padding: int
) -> tuple[Tensor, Tensor]:
    """The same convolution without a stride or padding, on `stride` times the channels."""
    length, kernel = x.shape[1], weight.shape[2]
    taps, outputs = math.ceil(kernel / stride), (length + 2 * padding - kernel) // stride + 1
    x = functional.pad(x, (0, 0, padding, (outputs + taps - 1) * stride - padding - length))
    weight = functional.pad(weight, (0, taps * stride - kernel))
    return (
        x.unflatten(1, (-1, stride)).transpose(1, 2).flatten(0, 1),
        weight.unflatten(2, (-1, stride)).mT.flatten(1, 2),
    )


def _in_wider_groups(weight: Tensor, groups: int) -> tuple[Tensor, int]:
    """Groups with few outputs are joined, with zeros between them, to fill a register."""
    joined = math.gcd(groups, max(1, _VECTOR * groups // len(weight)))
    if joined == 1:
        return weight, groups
    blocks = weight.unflatten(0, (groups // joined, joined, -1, 1))
    diagonal = torch.eye(joined, dtype=weight.dtype)[:, None, :, None, None]
    return (blocks * diagonal).flatten(3, 4).flatten(0, 2), groups // joined


def _wants_channels_last(x: Tensor) -> bool:
    if not is_eager_cpu(x):
        return False
    return not torch.is_grad_enabled() or (_trains_channels_last(x) and x.stride(1) == 1)


def _trains_channels_last(x: Tensor) -> bool:
    """A weight's gradient is slow in that layout for wide layers, and for all on AMD's CPUs."""
    return x.shape[1] <= _MOST_THIN_CHANNELS and not _is_amd()


def _as_image(x: Tensor) -> Tensor:
    return x.mT.contiguous()[:, None].permute(0, 3, 1, 2)


def _forcing_dilation() -> int:
    """Along an axis of one row it means nothing, but it keeps torch from handing a kernel of one
    tap to a slower library when there is one thread."""
    return 2 if torch.get_num_threads() == 1 else 1


@cache
def _is_amd() -> bool:
    description = Path("/proc/cpuinfo")
    return description.exists() and "AuthenticAMD" in description.read_text()
