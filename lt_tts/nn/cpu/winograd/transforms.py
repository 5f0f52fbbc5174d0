"""The input, kernel and output transforms of a Winograd convolution."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from lt_tts.nn.toom_cook import build_matrices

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


@cache
def build_transforms(tile_size: int, taps: int, dtype: torch.dtype) -> Transforms:
    """Build the transforms for a kernel with `taps` taps."""
    # The result is cached, so it must also be usable outside inference mode.
    with torch.inference_mode(False):
        matrices = build_matrices(tile_size, taps)
        return Transforms(*(torch.tensor(matrix, dtype=dtype) for matrix in matrices))
