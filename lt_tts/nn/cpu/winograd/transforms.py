"""The three matrices of a minimal filtering algorithm."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

# More real points than these lose digits, so longer tiles take roots of unity, which lose none.
_REAL_POINTS = (1, -1, 0, 0.5, -2, 2, -0.5)
#: The lengths of an input tile that can be chosen.
TILES = (4, 6, 8, 18, 34, 66)


@dataclass(frozen=True)
class Transforms:
    """`outputs.T @ ((kernel @ w) * (inputs @ x))` slides the taps `w` along the tile `x`.

    Each has a row for each point.
    """

    inputs: Tensor
    kernel: Tensor
    outputs: Tensor

    @property
    def tile(self) -> int:
        return self.inputs.shape[1]

    @property
    def hop(self) -> int:
        """How many outputs a tile gives."""
        return self.outputs.shape[1]


def count_points(tile: int) -> int:
    return tile if tile <= len(_REAL_POINTS) + 1 else 3 * tile // 2 - 2


@cache
def transforms(tile: int, taps: int, dtype: torch.dtype) -> Transforms:
    """Sliding is the transpose of multiplying two polynomials. Both are evaluated at the points,
    and the third matrix is the one that interpolates their product."""
    kernel, outputs = _evaluation(tile, taps), _evaluation(tile, tile - taps + 1)
    products = (outputs[:, :, None] * kernel[:, None]).reshape(len(kernel), -1)
    powers = np.add.outer(np.arange(outputs.shape[1]), np.arange(taps)).ravel()
    inputs = np.linalg.lstsq(products.T, np.eye(tile)[powers], rcond=None)[0].round(14)
    with torch.inference_mode(False):
        return Transforms(*(torch.from_numpy(m).to(dtype) for m in (inputs, kernel, outputs)))


def _evaluation(tile: int, terms: int) -> np.ndarray:
    """Of a polynomial at each point. The last point is infinity."""
    powers = np.arange(terms)
    if count_points(tile) == tile:
        rows = [float(point) ** powers for point in _REAL_POINTS[: tile - 1]]
    else:
        rows, order = [float(point) ** powers for point in _REAL_POINTS[:3]], tile - 2
        # A complex product takes three real ones: those of projections 60 degrees apart.
        rows += [
            np.cos(2 * math.pi * root / order * powers + third * math.pi / 3).round(15)
            for root in range(1, order // 2)
            for third in range(3)
        ]
    return np.stack([*rows, powers == terms - 1])
