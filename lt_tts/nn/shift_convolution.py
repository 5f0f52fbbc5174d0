"""A convolution that `torch.compile` can train on inputs of any length.

In torch 2.13, the backward pass of a real convolution is compiled again for every input length.
A sum over shifted copies of the input is compiled once. This is not a CPU kernel: it is needed on
every device, and the switch in `lt_tts.nn.cpu` does not affect it.
"""

import torch
from torch import Tensor
from torch.nn import functional


def is_compiled_training() -> bool:
    """Return whether `torch.compile` is tracing the caller with gradients enabled."""
    is_compiled = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
    return is_compiled and torch.is_grad_enabled()


def convolve_by_shifts(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int = 1) -> Tensor:
    """Compute a full or depthwise convolution with "same" padding from shifted copies of `x`.

    Args:
        x: The input, of shape (batch, frames, in_channels).
        weight: Shape (out_channels, in_channels, kernel), or (in_channels, 1, kernel) for a
            depthwise convolution. The kernel size must be odd.
        bias: Shape (out_channels,), or None.
        dilation: The spacing between the kernel's taps.

    Returns:
        A tensor of shape (batch, frames, out_channels).
    """
    length = x.shape[1]
    kernel_size = weight.shape[2]
    padding = dilation * (kernel_size // 2)
    padded = functional.pad(x, (0, 0, padding, padding))
    shifts = [padded.narrow(1, tap * dilation, length) for tap in range(kernel_size)]
    if weight.shape[1] == x.shape[2]:
        return functional.linear(torch.cat(shifts, dim=2), weight.mT.flatten(1), bias)
    output = shifts[0] * weight[:, 0, 0]
    for tap in range(1, kernel_size):
        output = output + shifts[tap] * weight[:, 0, tap]
    return output if bias is None else output + bias
