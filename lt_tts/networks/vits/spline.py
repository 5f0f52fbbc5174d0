"""A monotonic rational-quadratic spline (Durkan and others, 2019), the identity beyond its ends."""

import math

import torch
from torch import Tensor
from torch.nn import functional

BINS = 10
PARAMETERS = 3 * BINS - 1  # widths, heights, and the slopes at the inner knots
_BOUND, _LEAST = 5.0, 1e-3


def spline(x: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """`x` (..., 1) through the splines of `parameters` (..., PARAMETERS), and the log slopes."""
    inner = x.clamp(-_BOUND, _BOUND)
    left, width, bottom, height, first, last = _bin_of(inner, parameters, by_height=False)
    slope, along = height / width, (inner - left) / width
    both = along * (1 - along)
    divisor = slope + (first + last - 2 * slope) * both
    y = bottom + height * (slope * along**2 + first * both) / divisor
    steepness = last * along**2 + 2 * slope * both + first * (1 - along) ** 2
    log_slope = steepness.log() + 2 * (slope / divisor).log()
    return torch.where(inner == x, y, x), log_slope * (inner == x)


def inverse_spline(y: Tensor, parameters: Tensor) -> Tensor:
    inner = y.clamp(-_BOUND, _BOUND)
    left, width, bottom, height, first, last = _bin_of(inner, parameters, by_height=True)
    slope, rise = height / width, inner - bottom
    bend = rise * (first + last - 2 * slope)
    a, b, c = bend + height * (slope - first), height * first - bend, -slope * rise
    along = 2 * c / (-b - (b**2 - 4 * a * c).clamp(min=0.0).sqrt())
    return torch.where(inner == y, left + along * width, y)


def _bin_of(value: Tensor, parameters: Tensor, by_height: bool) -> tuple[Tensor, ...]:
    """The left edge, width, bottom, height and two end slopes of the bin that holds `value`."""
    widths, heights, slopes = parameters.split([BINS, BINS, BINS - 1], dim=-1)
    xs, ys = _knots(widths), _knots(heights)
    unit_slope = math.log(math.expm1(1 - _LEAST))
    slopes = _LEAST + functional.softplus(functional.pad(slopes, (1, 1), value=unit_slope))
    index = (value >= (ys if by_height else xs)[..., 1:-1]).sum(dim=-1, keepdim=True)
    (left, right), (bottom, top), (first, last) = (
        (knots.gather(-1, index), knots.gather(-1, index + 1)) for knots in (xs, ys, slopes)
    )
    return left, right - left, bottom, top - bottom, first, last


def _knots(sizes: Tensor) -> Tensor:
    ends = (_LEAST + (1 - _LEAST * BINS) * sizes.softmax(dim=-1)).cumsum(dim=-1)[..., :-1]
    return _BOUND * (2 * functional.pad(functional.pad(ends, (1, 0)), (0, 1), value=1.0) - 1)
