"""What `sample` can return.

The classes are not frozen, because `trainer.predict` moves the tensors in its results to the CPU.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from lt_tts.terminal import aligned


@dataclass
class Audio:
    samples: Tensor  # (samples,), from -1 to 1
    sample_rate: int


@dataclass
class Image:
    """A batch of images is laid out as a grid."""

    pixels: Tensor  # ([[images,] channels,] height, width), from 0 to 1


@dataclass
class Heatmaps:
    """Matrices drawn one above another on one colour scale, which the first one sets."""

    panels: Mapping[str, Tensor]  # each (rows, columns), the first row at the bottom
    x_label: str = ""
    y_label: str = ""
    column_width: float = 1.0  # in the x axis's unit
    row_names: Sequence[str] = ()  # shown in place of numbers


@dataclass
class Histogram:
    values: Tensor  # of any shape


@dataclass
class ConfusionMatrix:
    classes: Sequence[str]
    counts: Tensor  # (true, predicted)


@dataclass
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str | float]]

    def __str__(self) -> str:
        return aligned(self.columns, self.rows)


Media = Audio | Image | Heatmaps | Histogram | ConfusionMatrix | Table
