"""Conditional flow matching on optimal-transport paths (Lipman and others, 2023)."""

from collections.abc import Callable

import torch
from torch import Tensor

SIGMA_MIN = 1e-4

# From points (batch, ...) and their times (batch,), between 0 and 1, to their velocities.
Field = Callable[[Tensor, Tensor], Tensor]


def flow_errors(field: Field, target: Tensor, noise: Tensor, time: Tensor) -> Tensor:
    """The squared error of the velocity, at `time` on the straight path from noise to target."""
    share = time.reshape(-1, *[1] * (target.ndim - 1))
    point = (1 - (1 - SIGMA_MIN) * share) * noise + share * target
    return (field(point, time) - (target - (1 - SIGMA_MIN) * noise)).square()


def gaussian_field(point: Tensor, time: Tensor, mean: Tensor, deviation: float) -> Tensor:
    """The best velocity if the targets were normal about `mean`, which a network need not learn."""
    share, kept = time[:, None, None], 1 - SIGMA_MIN
    signal, noise = share * deviation**2, 1 - kept * share
    return mean + (signal - kept * noise) / (share * signal + noise**2) * (point - share * mean)


def solve(field: Field, point: Tensor, steps: int) -> Tensor:
    """Euler's method, from time 0 to 1."""
    for step in range(steps):
        point = point + field(point, torch.full_like(point[:, 0, 0], step / steps)) / steps
    return point
