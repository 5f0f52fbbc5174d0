"""The weights of a `Vits` by name, and its layers as graph nodes over (time, channels) matrices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile

import numpy as np

from lt_tts.inference.graph_builder import Value
from lt_tts.nn.toom_cook import build_matrices

_TILE_SIZES = (8, 18)


@dataclass(frozen=True)
class Weights:
    """The weights of one module. `weights / "name"` gives those of a submodule.

    Args:
        arrays: The network's whole state dict, with weight norm folded.
        prefix: The module's path, with a final dot.
        used: The full names of the weights that have been read, from any module.
    """

    arrays: Mapping[str, np.ndarray]
    prefix: str = ""
    used: set[str] = field(default_factory=set)

    def __truediv__(self, name: str | int) -> "Weights":
        return Weights(self.arrays, f"{self.prefix}{name}.", self.used)

    def __getitem__(self, name: str) -> np.ndarray:
        self.used.add(self.prefix + name)
        return self.arrays[self.prefix + name]

    def __contains__(self, name: object) -> bool:
        """Return whether the module has a submodule with this name."""
        prefix = f"{self.prefix}{name}."
        return any(key.startswith(prefix) for key in self.arrays)

    def children(self) -> list["Weights"]:
        """Return the members of a module list."""
        return [self / index for index in takewhile(self.__contains__, count())]


def split_columns(x: Value, width: int) -> tuple[Value, Value]:
    """Return the first `width` channels, and the rest."""
    return x.slice(-1, 0, width), x.slice(-1, width)


def list_shifts(x: Value, kernel: int, dilation: int = 1) -> list[Value]:
    """Return what each tap of a convolution reads, with zeros beyond the ends of the sequence."""
    reach = dilation * (kernel - 1)
    padded = x.apply("Pad", [reach // 2, 0, reach // 2, 0])
    return [
        padded.slice(0, start, start - reach or None) for start in range(0, reach + 1, dilation)
    ]


def convolve(x: Value, layer: Weights) -> Value:
    """Apply a convolution that keeps the length, as one matrix product."""
    weight = layer["weight"]
    if weight.shape[2] > 1:
        first, *others = list_shifts(x, weight.shape[2])
        x = first.apply("Concat", *others, axis=1)
    matrix = weight.transpose(0, 2, 1).reshape(len(weight), -1)
    return x.apply("Gemm", matrix, layer["bias"], transB=1)


def convolve_tiles(x: Value, layer: Weights, dilation: int = 1) -> Value:
    """Convolve by Winograd's method, which takes less than half of the multiplications.

    It has more weights to read, so it pays only for hundreds of rows.
    """
    weight = layer["weight"]
    out_channels, in_channels, taps = weight.shape
    # A tile must be long enough to give several outputs.
    tile_size = next((size for size in _TILE_SIZES if size > 1.5 * taps), 2 * taps)
    inputs, kernel, outputs = build_matrices(tile_size, taps)
    points, hop = outputs.shape

    # With a dilation, that many interleaved tiles cover each span of `hop * dilation` rows.
    length = x.apply("Shape", end=1)
    spans = x.graph.add_node("Range", [0, length.apply("Squeeze"), hop * dilation], {})
    offsets = np.arange(tile_size * dilation).reshape(tile_size, 1, dilation)
    padding = taps // 2 * dilation
    padded = x.apply("Pad", [padding, 0, padding + hop * dilation, 0])
    tiles = padded.apply("Gather", spans.apply("Unsqueeze", [1]) + offsets)

    transformed = (inputs @ tiles.apply("Flatten")).apply("Reshape", [points, -1, in_channels])
    filters = kernel.astype(np.float32) @ weight.transpose(2, 1, 0).reshape(taps, -1)
    products = transformed @ filters.reshape(points, in_channels, out_channels)
    phases = (outputs.T @ products.apply("Flatten")).apply(
        "Reshape", [hop, -1, dilation * out_channels]
    )
    rows = phases.apply("Transpose", perm=[1, 0, 2]).apply("Reshape", [-1, out_channels])
    return rows.apply("Slice", [0], length, [0]) + layer["bias"]


def normalize(x: Value, layer: Weights) -> Value:
    """Apply a `LayerNorm`."""
    return x.apply("LayerNormalization", layer["weight"], layer["bias"])


def gelu(x: Value) -> Value:
    """Apply the exact GELU."""
    return x * ((x / math.sqrt(2)).apply("Erf") + 1.0) * 0.5
