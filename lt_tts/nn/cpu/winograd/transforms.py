"""The input, kernel and output transforms of a Winograd convolution."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

# More real points than these would lose precision, so longer tiles use roots of unity instead.
_REAL_POINTS = (1, -1, 0, 0.5, -2, 2, -0.5)

#: The lengths that an input tile can have.
TILE_SIZES = (4, 6, 8, 18, 34, 66)


@dataclass(frozen=True)
class Transforms:
    """Matrices such that `outputs.T @ ((kernel @ w) * (inputs @ x))` correlates `w` with `x`.

    Args:
        inputs: The transform of an input tile `x`, of shape (points, tile_size).
        kernel: The transform of the kernel `w`, of shape (points, taps).
        outputs: The transform of an output tile, of shape (points, hop).
    """

    inputs: Tensor
    kernel: Tensor
    outputs: Tensor

    @property
    def tile_size(self) -> int:
        """The number of inputs in a tile."""
        return self.inputs.shape[1]

    @property
    def hop(self) -> int:
        """The number of outputs that a tile gives."""
        return self.outputs.shape[1]


def count_points(tile_size: int) -> int:
    """Return the number of real multiplications for one tile and one pair of channels."""
    if tile_size <= len(_REAL_POINTS) + 1:
        return tile_size
    return 3 * tile_size // 2 - 2


@cache
def build_transforms(tile_size: int, taps: int, dtype: torch.dtype) -> Transforms:
    """Build the transforms for a kernel with `taps` taps.

    Correlation is the transpose of polynomial multiplication. The kernel and output transforms
    evaluate the two polynomials at the points, and the input transform interpolates their product.
    """
    hop = tile_size - taps + 1
    kernel = _build_evaluation_matrix(tile_size, taps)
    outputs = _build_evaluation_matrix(tile_size, hop)
    products = (outputs[:, :, None] * kernel[:, None]).reshape(len(kernel), -1)
    powers = np.add.outer(np.arange(hop), np.arange(taps)).ravel()
    inputs = np.linalg.lstsq(products.T, np.eye(tile_size)[powers], rcond=None)[0].round(14)
    # The result is cached, so it must also be usable outside inference mode.
    with torch.inference_mode(False):
        return Transforms(
            inputs=torch.from_numpy(inputs).to(dtype),
            kernel=torch.from_numpy(kernel).to(dtype),
            outputs=torch.from_numpy(outputs).to(dtype),
        )


def _build_evaluation_matrix(tile_size: int, coefficients: int) -> np.ndarray:
    """Return the (points, coefficients) matrix that evaluates a polynomial at every point."""
    powers = np.arange(coefficients)
    if count_points(tile_size) == tile_size:
        rows = [float(point) ** powers for point in _REAL_POINTS[: tile_size - 1]]
    else:
        rows = [float(point) ** powers for point in _REAL_POINTS[:3]]
        order = tile_size - 2
        for root in range(1, order // 2):
            angles = 2 * math.pi * root / order * powers
            # A complex product takes three real ones, of projections that are 60 degrees apart.
            for third in range(3):
                rows.append(np.cos(angles + third * math.pi / 3).round(15))
    at_infinity = powers == coefficients - 1
    return np.stack([*rows, at_infinity])
