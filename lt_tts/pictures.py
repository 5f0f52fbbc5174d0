"""Arrays as pictures: (height, width, 3) bytes."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_LEAST_GRID_PIXELS = 256
_MOST_CLASSES_WITH_COUNTS = 20


def encode(picture: np.ndarray, kind: str = "png") -> bytes:
    from matplotlib.image import imsave

    encoded = io.BytesIO()
    imsave(encoded, picture, format=kind)
    return encoded.getvalue()


def image(pixels: np.ndarray) -> np.ndarray:
    """([[images,] channels,] height, width), from 0 to 1."""
    pixels = np.nan_to_num(pixels).clip(0, 1)
    pixels = _grid(pixels) if pixels.ndim == 4 else pixels
    channels = np.broadcast_to(pixels, (3, *pixels.shape[-2:]))
    return np.ascontiguousarray((channels.transpose(1, 2, 0) * 255).round().astype(np.uint8))


def heatmaps(
    panels: Mapping[str, np.ndarray],
    x_label: str,
    y_label: str,
    column_width: float,
    row_names: Sequence[str] = (),
) -> np.ndarray:
    low, high = np.percentile(np.nan_to_num(next(iter(panels.values()))), [0, 100])
    figure = _figure(9, 0.5 + max(2.2, 0.11 * sum(map(bool, row_names))) * len(panels))
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, values) in zip(column, panels.items(), strict=True):
        extent = (0, values.shape[1] * column_width, 0, values.shape[0])
        drawn = axes.imshow(
            values, origin="lower", aspect="auto", extent=extent, vmin=low, vmax=high, cmap="magma"
        )
        axes.set_title(title, parse_math=False)
        axes.set(ylabel=y_label)
        if named := {row + 0.5: name for row, name in enumerate(row_names) if name}:
            axes.set_yticks(list(named), list(named.values()), size=7, parse_math=False)
    widest = max(values.shape[1] for values in panels.values()) * column_width
    column[-1].set(xlabel=x_label, xlim=(0, widest))
    figure.colorbar(drawn, ax=list(column), pad=0.01)
    return _rendered(figure)


def curves(panels: Mapping[str, Mapping[str, Mapping[int, float]]]) -> np.ndarray:
    """A panel for each title, with a line of values by step for each label."""
    columns = min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = _figure(4 * columns, 2.8 * rows)
    labels = sorted({label for lines in panels.values() for label in lines})  # one color each
    for place, (title, lines) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        for label, values in lines.items():
            style, color = ".-" if len(values) < 40 else "-", f"C{labels.index(label)}"
            axes.plot(list(values), list(values.values()), style, color=color, label=label)
        axes.set_title(title, parse_math=False)
        axes.set(xlabel="step")
        axes.legend()
    return _rendered(figure)


def histogram(values: np.ndarray) -> np.ndarray:
    figure = _figure(6, 3)
    axes = figure.subplots()
    axes.hist(values, bins=64)
    axes.set(xlabel="value", ylabel="count")
    return _rendered(figure)


def confusion(classes: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """Shaded by the share of each true class, so that a rare one shows as well as a common one."""
    side = 3.5 + 0.25 * len(classes)
    figure = _figure(side + 1, side)
    axes, counts = figure.subplots(), counts.reshape(len(classes), len(classes))
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    drawn = axes.imshow(shares, vmin=0, vmax=1, cmap="Blues")
    names = [name if len(name) <= 24 else f"{name[:23]}…" for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    if len(names) <= _MOST_CLASSES_WITH_COUNTS:
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            count = f"{counts[row, column]:.0f}"
            axes.text(column, row, count, ha="center", va="center", color=colour, size=8)
    figure.colorbar(drawn, ax=axes, label="share of the true class", shrink=0.7)
    return _rendered(figure)


def _grid(images: np.ndarray) -> np.ndarray:
    """As near to a square as may be, with grey lines between, and enlarged if it is tiny."""
    count, channels, height, width = images.shape
    columns = math.ceil(math.sqrt(count))
    rows, zoom = math.ceil(count / columns), max(1, _LEAST_GRID_PIXELS // (columns * width))
    images = images.repeat(zoom, axis=2).repeat(zoom, axis=3)
    margins = (0, rows * columns - count), (0, 0), (1, 1), (1, 1)
    cells = np.pad(images, margins, constant_values=0.5)
    cells = cells.reshape(rows, columns, channels, zoom * height + 2, zoom * width + 2)
    return cells.transpose(2, 0, 3, 1, 4).reshape(channels, rows * (zoom * height + 2), -1)


def _figure(width: float, height: float) -> Any:
    # Not pyplot, which would choose a backend and keep every figure alive.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def _rendered(figure: Any) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():  # one for each letter of a script that the font lacks
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
