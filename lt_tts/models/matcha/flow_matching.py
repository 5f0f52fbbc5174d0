"""Conditional flow matching with optimal-transport paths (Lipman et al., 2023).

A path is a straight line from noise at time 0 to a target at time 1.
"""

from collections.abc import Callable

import torch
from torch import Tensor

#: The standard deviation of the noise that remains at time 1.
SIGMA_MIN = 1e-4

#: Maps points of shape (batch, frames, bins) and their times, of shape (batch,), to velocities.
VectorField = Callable[[Tensor, Tensor], Tensor]


def flow_matching_errors(field: VectorField, target: Tensor, noise: Tensor, time: Tensor) -> Tensor:
    """Compute the squared error of the predicted velocity at one point of each path.

    Args:
        field: Predicts the velocities.
        target: The end of each path, of shape (batch, frames, bins).
        noise: The start of each path, of the same shape.
        time: The position on each path, from 0 to 1, of shape (batch,).

    Returns:
        Errors with the shape of `target`.
    """
    t = time[:, None, None]
    point = (1 - (1 - SIGMA_MIN) * t) * noise + t * target
    velocity = target - (1 - SIGMA_MIN) * noise
    return (field(point, time) - velocity).square()


def gaussian_velocity(point: Tensor, time: Tensor, mean: Tensor, std: float) -> Tensor:
    """Compute the optimal velocity for targets that are normally distributed.

    Args:
        point: Points of shape (batch, frames, bins).
        time: Their times, of shape (batch,).
        mean: The mean of the targets, with the shape of `point`.
        std: The standard deviation of the targets.
    """
    t = time[:, None, None]
    decay = 1 - SIGMA_MIN
    signal = t * std**2
    noise_std = 1 - decay * t
    # These are the covariance of the velocity with the point, and the variance of the point.
    covariance = signal - decay * noise_std
    variance = t * signal + noise_std**2
    return mean + covariance / variance * (point - t * mean)


def solve_euler(field: VectorField, point: Tensor, steps: int) -> Tensor:
    """Integrate `field` from time 0 to 1 with Euler's method, starting at `point`."""
    for step in range(steps):
        time = torch.full_like(point[:, 0, 0], step / steps)
        point = point + field(point, time) / steps
    return point
