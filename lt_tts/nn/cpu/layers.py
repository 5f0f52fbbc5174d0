"""Drop-in replacements for torch's layers that run faster on a CPU.

The convolutions keep the channels last in memory. Only the strides of their tensors differ from
torch's, not the shapes, so a sequence of them copies nothing between layers. Other devices,
`torch.compile` and ONNX export get plain torch operations.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.audio.stft import reflect_pad
from lt_tts.nn.activation import leaky_relu
from lt_tts.nn.cpu.switch import (
    has_slow_matmul,
    is_eager,
    is_enabled,
    is_full_precision,
    uses_kernel,
)
from lt_tts.nn.cpu.winograd.convolution import Convolution
from lt_tts.nn.shift_convolution import convolve_by_shifts, is_compiled_training

# For smaller inputs, the plain layers are as fast.
_MIN_LINEAR_ROWS = 16
_MIN_DROPOUT_ELEMENTS = 2**16


class Conv1d(nn.Conv1d):
    """An `nn.Conv1d` that can apply a leaky ReLU to its input as it reads it."""

    def forward(self, x: Tensor, slope: float | None = None) -> Tensor:
        """Convolve `x` (batch, channels, time), after a leaky ReLU if `slope` is given."""
        padding = int(self.padding[0])
        if self.padding_mode == "reflect":
            x = _pad_by_reflection(x, padding)
            padding = 0
        elif self.padding_mode != "zeros":
            return super().forward(_activate(x, slope))
        stride = self.stride[0]
        dilation = self.dilation[0]
        if _runs_channels_last(x):
            convolution = Convolution(stride, padding, dilation, self.groups, slope=slope)
            return convolution(x.mT, self.weight, self.bias).mT
        x = _activate(x, slope)
        return torch.conv1d(x, self.weight, self.bias, stride, padding, dilation, self.groups)


class ConvTranspose1d(nn.ConvTranspose1d):
    """An `nn.ConvTranspose1d` that can apply a leaky ReLU to its input as it reads it."""

    def forward(self, x: Tensor, slope: float | None = None) -> Tensor:  # type: ignore[override]
        """Upsample `x` (batch, channels, time), after a leaky ReLU if `slope` is given."""
        if not _runs_channels_last(x):
            return super().forward(_activate(x, slope))
        convolution = Convolution(
            stride=self.stride[0],
            padding=int(self.padding[0]),
            dilation=self.dilation[0],
            groups=self.groups,
            output_padding=self.output_padding[0],
            slope=slope,
        )
        return convolution(x.mT, self.weight, self.bias).mT


class Linear(nn.Linear):
    """An `nn.Linear` that runs as a 1x1 convolution on CPUs whose matrix products are slower."""

    def forward(self, x: Tensor) -> Tensor:
        is_faster = uses_kernel("linear", x) and has_slow_matmul()
        if not is_faster or math.prod(x.shape[:-1]) < _MIN_LINEAR_ROWS:
            return super().forward(x)
        rows = x.reshape(1, -1, x.shape[-1])
        output = Convolution().direct(rows, self.weight[..., None], self.bias)
        return output.reshape(*x.shape[:-1], -1)


class Dropout(nn.Dropout):
    """An `nn.Dropout` that needs a quarter as many random numbers.

    A CPU draws random numbers one at a time, so each 64-bit draw here decides four elements, with
    16 bits each. The probability is rounded to a multiple of 2**-16. For the same seed, the mask
    differs from that of `nn.Dropout`.
    """

    def forward(self, x: Tensor) -> Tensor:
        threshold = round(self.p * 2**16)
        is_faster = uses_kernel("dropout", x) and x.numel() >= _MIN_DROPOUT_ELEMENTS
        if not self.training or not is_faster or not 0 < threshold < 2**16:
            return super().forward(x)
        draws = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        values = draws.view(torch.int16)[: x.numel()].view(x.shape)
        keep = values >= threshold - 2**15
        scale = 2**16 / (2**16 - threshold)
        return x * keep.view(torch.uint8).to(x.dtype).mul_(scale)


def convolve_frames(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int = 1) -> Tensor:
    """Convolve a sequence of frames with "same" padding, without making a transposed copy.

    Args:
        x: The input, of shape (batch, frames, in_channels), on any device.
        weight: Shape (out_channels, in_channels / groups, kernel), with an odd kernel size.
        bias: Shape (out_channels,), or None.
        groups: The number of channel groups.

    Returns:
        A tensor of shape (batch, frames, out_channels).
    """
    if is_compiled_training() and (groups == 1 or groups == x.shape[2] == len(weight)):
        return convolve_by_shifts(x, weight, bias)
    padding = weight.shape[2] // 2
    if is_eager() and not is_enabled("channels_last"):
        output = functional.conv1d(x.mT, weight, bias, padding=padding, groups=groups)
        # Dropout draws its mask in memory order, so the layout must not depend on the switch.
        return output.mT.contiguous()
    if weight.shape[2] == groups == 1 and _trains_channels_last(x):
        return functional.linear(x, weight.squeeze(2), bias)
    return Convolution(padding=padding, groups=groups)(x, weight, bias)


def to_channels_last(x: Tensor) -> Tensor:
    """Return `x` (batch, channels, time) with its channels last in memory, if that trains faster.

    In training, `Conv1d` and `ConvTranspose1d` keep the layout of their input, so a network calls
    this once to opt in. Without gradients, they always put the channels last.
    """
    return x.mT.contiguous().mT if _trains_channels_last(x) else x


def _trains_channels_last(x: Tensor) -> bool:
    """Return whether training is faster with the channels last, which relies on matrix products."""
    return uses_kernel("channels_last", x) and is_full_precision(x) and not has_slow_matmul()


def _runs_channels_last(x: Tensor) -> bool:
    """Return whether to convolve `x` (batch, channels, time) with its channels last."""
    if not uses_kernel("channels_last", x):
        return False
    if not torch.is_grad_enabled():
        return True
    is_channels_last = x.stride(1) == 1 and x.shape[1] > 1
    return is_channels_last and _trains_channels_last(x)


def _activate(x: Tensor, slope: float | None) -> Tensor:
    return x if slope is None else leaky_relu(x, slope)


def _pad_by_reflection(x: Tensor, padding: int) -> Tensor:
    """Pad both ends of `x` (batch, channels, time), keeping a channels-last layout."""
    if not _runs_channels_last(x):
        return reflect_pad(x, padding, padding)
    # Only 2D padding keeps that layout, so treat the signal as an image of one row.
    image = x.mT[:, None].permute(0, 3, 1, 2)
    return functional.pad(image, (padding, padding, 0, 0), "reflect").squeeze(2)
