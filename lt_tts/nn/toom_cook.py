"""The matrices of a Winograd convolution, by the Toom-Cook method. This needs only NumPy."""

import math
from functools import cache

import numpy as np

# More real points than these would lose precision, so longer tiles use roots of unity instead.
_REAL_POINTS = (1, -1, 0, 0.5, -2, 2, -0.5)


def count_points(tile_size: int) -> int:
    """Return the number of real multiplications for one tile and one pair of channels."""
    if tile_size <= len(_REAL_POINTS) + 1:
        return tile_size
    return 3 * tile_size // 2 - 2


@cache
def build_matrices(tile_size: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the input, kernel and output transforms, each with one row for each point.

    With them, `outputs.T @ ((kernel @ w) * (inputs @ x))` correlates `w` with a tile `x`.

    Correlation is the transpose of polynomial multiplication. The kernel and output transforms
    evaluate the two polynomials at the points, and the input transform interpolates their product.
    """
    hop = tile_size - taps + 1
    kernel = _build_evaluation_matrix(tile_size, taps)
    outputs = _build_evaluation_matrix(tile_size, hop)
    products = (outputs[:, :, None] * kernel[:, None]).reshape(len(kernel), -1)
    powers = np.add.outer(np.arange(hop), np.arange(taps)).ravel()
    inputs = np.linalg.lstsq(products.T, np.eye(tile_size)[powers], rcond=None)[0].round(14)
    return inputs, kernel, outputs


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
