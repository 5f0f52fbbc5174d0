"""Instance normalization followed by the Snake activation, in two passes over memory.

The loops are compiled by numba, and run on one thread. They compute sines with a polynomial, which
the compiler can vectorize.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lt_tts.nn.cpu.switch import is_full_precision, uses_kernel
from lt_tts.runtime import numba_jit

# With more threads than this, torch's own operations are faster than one compiled loop.
_MAX_THREADS = 4
# Sums are kept in float32 over this many rows, and then added to totals in float64.
_BLOCK_ROWS = 128

_PI = np.float32(math.pi)
_INVERSE_PI = np.float32(1 / math.pi)
# The Taylor series of sin(r) ** 2 / r ** 2 and of sin(2r) / r, in falling powers of r ** 2. Both
# functions repeat every pi, so r is at most pi / 2, where these terms reach float32's precision.
_TERMS = 8
_ORDERS = range(_TERMS - 1, -1, -1)
_SQUARED_SINE = np.array([2 * (-4) ** k / math.factorial(2 * k + 2) for k in _ORDERS], np.float32)
_DOUBLE_SINE = np.array([2 * (-4) ** k / math.factorial(2 * k + 1) for k in _ORDERS], np.float32)


def normalized_snake(
    x: Tensor, scale: Tensor, shift: Tensor, alpha: Tensor, epsilon: float
) -> Tensor:
    """Return `y + sin(alpha * y) ** 2 / alpha`, where `y = instance_norm(x) * scale + shift`.

    Args:
        x: Shape (batch, time, channels). Each channel is normalized over time.
        scale: Shape (batch, 1, channels).
        shift: Shape (batch, 1, channels).
        alpha: Shape (channels,).
        epsilon: Added to the variance.
    """
    trains_alpha = alpha.requires_grad and torch.is_grad_enabled()
    is_supported = x.dtype == torch.float32 and not trains_alpha
    is_faster = uses_kernel("snake", x) and torch.get_num_threads() <= _MAX_THREADS
    if is_faster and is_supported and is_full_precision(x):
        return _SnakeFunction.apply(x.contiguous(), scale, shift, alpha, epsilon)
    y = torch.addcmul(shift, instance_norm(x, epsilon), scale)
    return torch.addcdiv(y, torch.sin(alpha * y).square(), alpha)


def instance_norm(x: Tensor, epsilon: float) -> Tensor:
    """Standardize each channel of `x` (batch, time, channels) over time, in float32 or better."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    centered = x - x.mean(dim=1, keepdim=True)
    return centered * (centered.square().mean(dim=1, keepdim=True) + epsilon).rsqrt()


class _SnakeFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, alpha: Tensor, epsilon: float
    ) -> Tensor:
        output = torch.empty_like(x)
        statistics = x.new_empty(len(x), 2, x.shape[2])
        for index in range(len(x)):
            rows, mean, inverse_std = _as_arrays(x[index], *statistics[index])
            _measure(rows, epsilon, mean, inverse_std)
            arrays = _as_arrays(scale[index, 0], shift[index, 0], alpha, output[index])
            _activate(rows, mean, inverse_std, *arrays)
        ctx.save_for_backward(x, statistics, scale, shift, alpha)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, statistics, scale, shift, alpha = ctx.saved_tensors
        grad_input = torch.empty_like(x)
        grad_scale = x.new_empty(scale.shape)
        grad_shift = x.new_empty(shift.shape)
        for index in range(len(x)):
            inputs = _as_arrays(
                x[index], *statistics[index], scale[index, 0], shift[index, 0], alpha
            )
            gradients = _as_arrays(
                grad_output[index], grad_input[index], grad_scale[index, 0], grad_shift[index, 0]
            )
            _backpropagate(*inputs, *gradients)
        return grad_input, grad_scale, grad_shift, None, None


def _as_arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Return contiguous arrays. Those of contiguous tensors share their memory."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@numba_jit
def _measure(x: np.ndarray, epsilon: float, mean: np.ndarray, inverse_std: np.ndarray) -> None:
    """Write the statistics of each channel of `x` (time, channels) to the last two arguments."""
    length, channels = x.shape
    # Subtracting a typical value keeps a large mean from swamping the variance.
    pivot = x[length // 2].copy()
    totals = np.zeros((2, channels))
    for start in range(0, length, _BLOCK_ROWS):
        sums = np.zeros(channels, np.float32)
        squares = np.zeros(channels, np.float32)
        for row in range(start, min(start + _BLOCK_ROWS, length)):
            for channel in range(channels):
                value = x[row, channel] - pivot[channel]
                sums[channel] += value
                squares[channel] += value * value
        totals[0] += sums
        totals[1] += squares
    offset = totals[0] / length
    mean[:] = pivot + offset
    inverse_std[:] = 1 / np.sqrt(np.maximum(totals[1] / length - offset**2, 0) + epsilon)


@numba_jit
def _activate(
    x: np.ndarray,
    mean: np.ndarray,
    inverse_std: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    alpha: np.ndarray,
    output: np.ndarray,
) -> None:
    gain = scale * inverse_std
    inverse_alpha = np.float32(1) / alpha
    for row in range(x.shape[0]):
        for channel in range(x.shape[1]):
            y = (x[row, channel] - mean[channel]) * gain[channel] + shift[channel]
            angle = y * alpha[channel]
            angle -= np.rint(angle * _INVERSE_PI) * _PI
            square = angle * angle
            series = _SQUARED_SINE[0]
            for term in range(1, _TERMS):
                series = series * square + _SQUARED_SINE[term]
            output[row, channel] = y + series * square * inverse_alpha[channel]


@numba_jit
def _backpropagate(
    x: np.ndarray,
    mean: np.ndarray,
    inverse_std: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    alpha: np.ndarray,
    grad_output: np.ndarray,
    grad_input: np.ndarray,
    grad_scale: np.ndarray,
    grad_shift: np.ndarray,
) -> None:
    """Write the gradients of `_activate` to the last three arguments."""
    length, channels = x.shape
    totals = np.zeros((2, channels))
    for start in range(0, length, _BLOCK_ROWS):
        sums = np.zeros(channels, np.float32)
        products = np.zeros(channels, np.float32)
        for row in range(start, min(start + _BLOCK_ROWS, length)):
            for channel in range(channels):
                normalized = (x[row, channel] - mean[channel]) * inverse_std[channel]
                angle = (normalized * scale[channel] + shift[channel]) * alpha[channel]
                angle -= np.rint(angle * _INVERSE_PI) * _PI
                square = angle * angle
                series = _DOUBLE_SINE[0]
                for term in range(1, _TERMS):
                    series = series * square + _DOUBLE_SINE[term]
                # The derivative of Snake is 1 + sin(2 * alpha * y).
                gradient = grad_output[row, channel] * (np.float32(1) + series * angle)
                grad_input[row, channel] = gradient
                sums[channel] += gradient
                products[channel] += gradient * normalized
        totals[0] += sums
        totals[1] += products
    grad_shift[:] = totals[0]
    grad_scale[:] = totals[1]

    gain = scale * inverse_std
    offset = grad_shift / np.float32(length)
    slope = grad_scale * inverse_std / np.float32(length)
    for row in range(length):
        for channel in range(channels):
            projection = offset[channel] + slope[channel] * (x[row, channel] - mean[channel])
            grad_input[row, channel] = gain[channel] * (grad_input[row, channel] - projection)
