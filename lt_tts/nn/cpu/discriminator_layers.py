"""Drop-in convolutions for discriminators, in the memory layouts that a CPU runs fastest.

Wide layers run with their channels last. In the other layers, the signals are too short and the
groups too narrow to fill the CPU's vector registers, so the batch goes last and fills them. Only
the strides of the results differ from torch's, not the shapes.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.nn.cpu.switch import has_slow_matmul, is_full_precision, uses_kernel
from lt_tts.nn.cpu.winograd.convolution import Convolution

_FLOATS_PER_REGISTER = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
_MIN_BATCH_SIZE = 8
_MIN_WIDE_CHANNELS = 32


class DiscriminatorConv1d(nn.Conv1d):
    """An `nn.Conv1d` over (batch, channels, time), with zero padding and no dilation."""

    def forward(self, x: Tensor) -> Tensor:
        # Read the weight only once, because every read advances a spectral norm's iteration.
        weight = self.weight
        if _allows_channels_last(x):
            output = _convolve_channels_last(self, x.mT, weight)
            if output is not None:
                return output.mT
        if uses_kernel("batch_last", x) and len(x) >= _MIN_BATCH_SIZE and self.in_channels > 1:
            return _convolve_batch_last(self, x.permute(1, 2, 0), weight).permute(2, 0, 1)
        return self._conv_forward(x, weight, self.bias)


class DiscriminatorConv2d(nn.Conv2d):
    """An `nn.Conv2d` over (batch, channels, time, columns), whose kernel is one column wide.

    Each column is convolved on its own, so the columns count as part of the batch.
    """

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if _allows_channels_last(x):
            columns = x.permute(0, 3, 2, 1).flatten(0, 1)
            output = _convolve_channels_last(self, columns, weight.squeeze(3))
            if output is not None:
                return output.unflatten(0, (len(x), -1)).permute(0, 3, 2, 1)
        if uses_kernel("batch_last", x):
            columns = x.permute(1, 2, 0, 3).flatten(2)
            output = _convolve_batch_last(self, columns, weight.squeeze(3))
            return output.unflatten(2, (len(x), -1)).permute(2, 0, 1, 3)
        return self._conv_forward(x, weight, self.bias)


def _allows_channels_last(x: Tensor) -> bool:
    return uses_kernel("channels_last", x) and is_full_precision(x)


def _convolve_channels_last(
    layer: nn.Conv1d | nn.Conv2d, x: Tensor, weight: Tensor
) -> Tensor | None:
    """Convolve `x` (batch, time, channels), or return None if this layout would be slower."""
    stride = layer.stride[0]
    padding = int(layer.padding[0])
    convolution = Convolution(stride, padding, groups=layer.groups)
    if convolution.prefers_winograd(x, weight):
        return convolution(x, weight, layer.bias)
    if has_slow_matmul():
        return None
    if layer.in_channels == 1 and layer.out_channels >= _MIN_WIDE_CHANNELS:
        windows = functional.pad(x[..., 0], (padding, padding)).unfold(1, weight.shape[2], stride)
        return functional.linear(windows.contiguous(), weight[:, 0], layer.bias)
    if layer.groups == 1 and layer.in_channels >= _MIN_WIDE_CHANNELS and x.is_contiguous():
        return convolution(x, weight, layer.bias)
    return None


def _convolve_batch_last(layer: nn.Conv1d | nn.Conv2d, x: Tensor, weight: Tensor) -> Tensor:
    """Convolve `x` (channels, time, batch) as one image whose columns are the examples."""
    stride = layer.stride[0]
    padding = int(layer.padding[0])
    groups = layer.groups
    is_centered = weight.shape[2] == 2 * padding + 1
    if groups > 1 and stride > 1 and is_centered and padding % stride == 0:
        x, weight = _fold_stride_into_channels(x, weight, stride)
        weight, groups = _merge_narrow_groups(weight, groups)
        padding //= stride
        stride = 1
    image = x.contiguous()[None]
    output = torch.conv2d(
        image, weight.unsqueeze(3), layer.bias, (stride, 1), (padding, 0), groups=groups
    )
    return output.squeeze(0)


def _fold_stride_into_channels(x: Tensor, weight: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """Return the polyphase form of a convolution: `stride` times the channels, and no stride.

    oneDNN has fast code only for groups with enough input channels to fill a register.
    """
    if x.shape[1] % stride:
        x = functional.pad(x, (0, 0, 0, -x.shape[1] % stride))
    weight = functional.pad(weight, (0, -weight.shape[2] % stride))
    x = x.unflatten(1, (-1, stride)).transpose(1, 2).flatten(0, 1)
    weight = weight.unflatten(2, (-1, stride)).mT.flatten(1, 2)
    return x, weight


def _merge_narrow_groups(weight: Tensor, groups: int) -> tuple[Tensor, int]:
    """Merge groups into block-diagonal ones whose outputs fill a register.

    Returns the new weight and the new number of groups.
    """
    groups_per_register = max(1, _FLOATS_PER_REGISTER * groups // len(weight))
    merged = math.gcd(groups, groups_per_register)
    if merged == 1:
        return weight, groups
    blocks = weight.unflatten(0, (groups // merged, merged, -1, 1))
    diagonal = torch.eye(merged, dtype=weight.dtype)[:, None, :, None, None]
    return (blocks * diagonal).flatten(3, 4).flatten(0, 2), groups // merged
