"""The monotonic rational-quadratic spline of neural spline flows (Durkan et al., 2019).

The spline is the identity outside its bounds. Inputs have the shape (..., 1), and the parameters of
their splines have the shape (..., N_PARAMETERS).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.models.vits.constants import BOUND, MIN_BIN_SIZE, MIN_DERIVATIVE, N_BINS

#: The unnormalized widths and heights of the bins, and the derivatives at the inner knots.
N_PARAMETERS = 3 * N_BINS - 1


class _Bin(NamedTuple):
    """The piece of a spline between two knots. Every field has the shape (..., 1)."""

    left: Tensor
    width: Tensor
    bottom: Tensor
    height: Tensor
    left_derivative: Tensor
    right_derivative: Tensor


def apply_spline(x: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """Return the spline's value at `x`, and the log of its derivative there."""
    clamped = x.clamp(-BOUND, BOUND)
    left, width, bottom, height, d_left, d_right = _find_bin(clamped, parameters, inverse=False)
    slope = height / width
    xi = (clamped - left) / width  # The position within the bin, from 0 to 1.
    cross_term = xi * (1 - xi)
    denominator = slope + (d_left + d_right - 2 * slope) * cross_term
    y = bottom + height * (slope * xi**2 + d_left * cross_term) / denominator

    numerator = d_right * xi**2 + 2 * slope * cross_term + d_left * (1 - xi) ** 2
    log_derivative = numerator.log() + 2 * (slope / denominator).log()
    is_inside = clamped == x
    return torch.where(is_inside, y, x), log_derivative * is_inside


def invert_spline(y: Tensor, parameters: Tensor) -> Tensor:
    """Return the `x` that `apply_spline` maps to `y`."""
    clamped = y.clamp(-BOUND, BOUND)
    left, width, bottom, height, d_left, d_right = _find_bin(clamped, parameters, inverse=True)
    slope = height / width
    rise = clamped - bottom
    curvature = rise * (d_left + d_right - 2 * slope)

    # The position within the bin is a root of a * xi^2 + b * xi + c.
    a = curvature + height * (slope - d_left)
    b = height * d_left - curvature
    c = -slope * rise
    xi = 2 * c / (-b - (b**2 - 4 * a * c).clamp(min=0.0).sqrt())
    return torch.where(clamped == y, left + xi * width, y)


def _find_bin(value: Tensor, parameters: Tensor, inverse: bool) -> _Bin:
    """Return the bin that contains `value`, which is an output of the spline if `inverse`."""
    widths, heights, raw_derivatives = parameters.split([N_BINS, N_BINS, N_BINS - 1], dim=-1)
    x_knots = _compute_knots(widths)
    y_knots = _compute_knots(heights)
    # The derivative is 1 at both bounds, where the spline joins the identity.
    raw_one = math.log(math.expm1(1 - MIN_DERIVATIVE))
    raw_derivatives = functional.pad(raw_derivatives, (1, 1), value=raw_one)
    derivatives = MIN_DERIVATIVE + functional.softplus(raw_derivatives)

    knots = y_knots if inverse else x_knots
    index = (value >= knots[..., 1:-1]).sum(dim=-1, keepdim=True)

    def select_ends(values: Tensor) -> tuple[Tensor, Tensor]:
        return values.gather(-1, index), values.gather(-1, index + 1)

    left, right = select_ends(x_knots)
    bottom, top = select_ends(y_knots)
    left_derivative, right_derivative = select_ends(derivatives)
    return _Bin(left, right - left, bottom, top - bottom, left_derivative, right_derivative)


def _compute_knots(raw_sizes: Tensor) -> Tensor:
    """Convert unnormalized bin sizes, (..., N_BINS), to the knots' positions, (..., N_BINS + 1)."""
    sizes = MIN_BIN_SIZE + (1 - MIN_BIN_SIZE * N_BINS) * raw_sizes.softmax(dim=-1)
    inner_knots = sizes.cumsum(dim=-1)[..., :-1]
    knots = functional.pad(inner_knots, (1, 0))
    knots = functional.pad(knots, (0, 1), value=1.0)
    return BOUND * (2 * knots - 1)
