"""Convolutions that several vocoders share."""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.errors import require_odd, require_whole
from lt_tts.nn.cpu.layers import Conv1d, ConvTranspose1d


def same_length_conv(
    inputs: int, outputs: int, kernel: int, dilation: int = 1, **options: Any
) -> nn.Conv1d:
    require_whole("a dilation", dilation)
    require_odd("a kernel size", kernel)
    return Conv1d(inputs, outputs, kernel, 1, dilation * (kernel // 2), dilation, **options)


def normed_conv(
    inputs: int, outputs: int, kernel: int, dilation: int = 1, **options: Any
) -> nn.Conv1d:
    return weight_norm(same_length_conv(inputs, outputs, kernel, dilation, **options))


def halving_upsampler(channels: int, factor: int, kernel: int | None = None) -> nn.Module:
    kernel = 2 * factor if kernel is None else kernel
    require_whole("an upsampling kernel", kernel, factor)
    odd = (kernel - factor) % 2
    padding = (kernel - factor) // 2 + odd
    return weight_norm(ConvTranspose1d(channels, channels // 2, kernel, factor, padding, odd))


def require_factors(upsample_factors: Sequence[int], halved_channels: int | None = None) -> None:
    require_whole("the number of upsample_factors", len(upsample_factors))
    for factor in upsample_factors:
        require_whole("an upsampling factor", factor, 2)
    if halved_channels is not None:
        least = 2 ** len(upsample_factors)
        require_whole("channels, which each stage halves,", halved_channels, least)
