"""torch's convolutions, laid out as a CPU does a discriminator's fastest. Only strides differ."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.nn.cpu.processor import has_slow_products, is_eager_cpu, is_plain_cpu
from lt_tts.nn.cpu.winograd.convolution import Convolution

_VECTOR = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # floats in a register
_LEAST_COLUMNS = 8
_LEAST_WIDE_CHANNELS = 32


class DiscriminatorConv1d(nn.Conv1d):
    """Wide layers have their channels last. The others' signals are too short, and their groups
    too thin, to fill the registers, so the batch comes last and does that."""

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight  # once, since each reading advances a spectral norm
        if (result := _channels_last(self, x.mT, weight)) is not None:
            return result.mT
        if not is_eager_cpu(x) or len(x) < _LEAST_COLUMNS or self.in_channels == 1:
            return self._conv_forward(x, weight, self.bias)
        return _batch_last(self, x.permute(1, 2, 0), weight).permute(2, 0, 1)


class DiscriminatorConv2d(nn.Conv2d):
    """The same, with a kernel one column wide, over (batch, channels, time, columns)."""

    def forward(self, x: Tensor) -> Tensor:
        if not is_eager_cpu(x):
            return super().forward(x)
        weight, columns = self.weight.squeeze(3), x.permute(0, 3, 2, 1).flatten(0, 1)
        if (result := _channels_last(self, columns, weight)) is not None:
            return result.unflatten(0, (len(x), -1)).permute(0, 3, 2, 1)
        result = _batch_last(self, x.permute(1, 2, 0, 3).flatten(2), weight)
        return result.unflatten(2, (len(x), -1)).permute(2, 0, 1, 3)


def _channels_last(layer: nn.Conv1d | nn.Conv2d, x: Tensor, weight: Tensor) -> Tensor | None:
    """`x` and the result are (batch, time, channels). None means that this layout is slower."""
    if not is_plain_cpu(x):
        return None
    stride, padding = layer.stride[0], int(layer.padding[0])
    convolve = Convolution(stride, padding, groups=layer.groups)
    if convolve.pays(x, weight):
        return convolve(x, weight, layer.bias)
    if has_slow_products():
        return None
    if layer.in_channels == 1 and layer.out_channels >= _LEAST_WIDE_CHANNELS:
        windows = functional.pad(x[..., 0], (padding, padding)).unfold(1, weight.shape[2], stride)
        return functional.linear(windows.contiguous(), weight[:, 0], layer.bias)
    if layer.groups == 1 and layer.in_channels >= _LEAST_WIDE_CHANNELS and x.is_contiguous():
        return convolve(x, weight, layer.bias)
    return None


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
