"""Builders for the convolutions that several vocoders share."""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from lt_tts.errors import require_odd, require_whole
from lt_tts.nn.cpu.layers import Conv1d, ConvTranspose1d


def build_conv(
    in_channels: int, out_channels: int, kernel_size: int, dilation: int = 1, **options: Any
) -> nn.Conv1d:
    """Build a convolution whose output is as long as its input. `options` go to `nn.Conv1d`."""
    require_whole("a dilation", dilation)
    require_odd("a kernel size", kernel_size)
    padding = dilation * (kernel_size // 2)
    return Conv1d(
        in_channels, out_channels, kernel_size, padding=padding, dilation=dilation, **options
    )


def build_weight_norm_conv(
    in_channels: int, out_channels: int, kernel_size: int, dilation: int = 1, **options: Any
) -> nn.Conv1d:
    """Build a weight-normalized convolution whose output is as long as its input."""
    return weight_norm(build_conv(in_channels, out_channels, kernel_size, dilation, **options))


def build_upsampler(channels: int, factor: int, kernel_size: int | None = None) -> nn.Module:
    """Build a weight-normalized transposed convolution that upsamples and halves the channels.

    The output is exactly `factor` times as long as the input. The default kernel size is twice
    the factor.
    """
    if kernel_size is None:
        kernel_size = 2 * factor
    require_whole("an upsampling kernel", kernel_size, factor)
    output_padding = (kernel_size - factor) % 2
    padding = (kernel_size - factor) // 2 + output_padding
    layer = ConvTranspose1d(channels, channels // 2, kernel_size, factor, padding, output_padding)
    return weight_norm(layer)


def check_upsample_factors(upsample_factors: Sequence[int], channels: int | None = None) -> None:
    """Raise a `UserError` if a factor is invalid, or if `channels` cannot be halved per stage."""
    require_whole("the number of upsample_factors", len(upsample_factors))
    for factor in upsample_factors:
        require_whole("an upsampling factor", factor, 2)
    if channels is not None:
        minimum = 2 ** len(upsample_factors)
        require_whole("channels, which each stage halves,", channels, minimum)
