"""Drawing arrays and plots as RGB images, which are uint8 arrays of shape (height, width, 3)."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MIN_GRID_WIDTH = 256
_MAX_CLASSES_WITH_COUNTS = 20


def encode(picture: np.ndarray, kind: str = "png") -> bytes:
    """Encode an RGB image as the content of an image file, such as a PNG."""
    from matplotlib.image import imsave

    encoded = io.BytesIO()
    imsave(encoded, picture, format=kind)
    return encoded.getvalue()


def image(pixels: np.ndarray) -> np.ndarray:
    """Convert values from 0 to 1 to an RGB image.

    Args:
        pixels: An array of shape (height, width) or (channels, height, width), with 1 or 3
            channels. A batch of shape (images, channels, height, width) is tiled in a grid.
    """
    pixels = np.nan_to_num(pixels).clip(0, 1)
    if pixels.ndim == 4:
        pixels = _make_grid(pixels)
    channels = np.broadcast_to(pixels, (3, *pixels.shape[-2:]))
    return np.ascontiguousarray((channels.transpose(1, 2, 0) * 255).round().astype(np.uint8))


def heatmaps(
    panels: Mapping[str, np.ndarray],
    x_label: str,
    y_label: str,
    column_width: float,
    row_names: Sequence[str] = (),
) -> np.ndarray:
    """Draw arrays one above another, all with the color scale of the first.

    Args:
        panels: An array of shape (rows, columns) for each title.
        x_label: The label of the horizontal axis.
        y_label: The label of the vertical axis.
        column_width: The width of one column in the units of the horizontal axis.
        row_names: A tick label for each row. A row with an empty name gets no tick.
    """
    first_panel = next(iter(panels.values()))
    low, high = np.percentile(np.nan_to_num(first_panel), [0, 100])
    ticks = {row + 0.5: name for row, name in enumerate(row_names) if name}
    panel_height = max(2.2, 0.11 * len(ticks))
    figure = _create_figure(9, 0.5 + panel_height * len(panels))
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, values) in zip(column, panels.items(), strict=True):
        extent = (0, values.shape[1] * column_width, 0, values.shape[0])
        heatmap = axes.imshow(
            values, origin="lower", aspect="auto", extent=extent, vmin=low, vmax=high, cmap="magma"
        )
        axes.set_title(title, parse_math=False)
        axes.set(ylabel=y_label)
        if ticks:
            axes.set_yticks(list(ticks), list(ticks.values()), size=7, parse_math=False)
    max_width = max(values.shape[1] for values in panels.values()) * column_width
    column[-1].set(xlabel=x_label, xlim=(0, max_width))
    figure.colorbar(heatmap, ax=list(column), pad=0.01)
    return _render(figure)


def curves(panels: Mapping[str, Mapping[str, Mapping[int, float]]]) -> np.ndarray:
    """Draw a grid of line plots, where `panels[title][label]` maps steps to values."""
    columns = min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = _create_figure(4 * columns, 2.8 * rows)
    # A label has the same color in every panel.
    labels = sorted(set[str]().union(*panels.values()))
    for index, (title, lines) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, index)
        for label, values in lines.items():
            style = ".-" if len(values) < 40 else "-"
            color = f"C{labels.index(label)}"
            axes.plot(list(values), list(values.values()), style, color=color, label=label)
        axes.set_title(title, parse_math=False)
        axes.set(xlabel="step")
        axes.legend()
    return _render(figure)


def histogram(values: np.ndarray) -> np.ndarray:
    """Draw a histogram of a one-dimensional array."""
    figure = _create_figure(6, 3)
    axes = figure.subplots()
    axes.hist(values, bins=64)
    axes.set(xlabel="value", ylabel="count")
    return _render(figure)


def confusion(classes: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """Draw a confusion matrix, with a row of `counts` for each true class.

    Each row is shaded by its own total, so that a rare class is as visible as a common one.
    """
    side = 3.5 + 0.25 * len(classes)
    figure = _create_figure(side + 1, side)
    axes = figure.subplots()
    counts = counts.reshape(len(classes), len(classes))
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    heatmap = axes.imshow(fractions, vmin=0, vmax=1, cmap="Blues")
    names = [name if len(name) <= 24 else f"{name[:23]}…" for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    if len(names) <= _MAX_CLASSES_WITH_COUNTS:
        for row, column in zip(*counts.nonzero(), strict=True):
            color = "white" if fractions[row, column] > 0.5 else "black"
            count = f"{counts[row, column]:.0f}"
            axes.text(column, row, count, ha="center", va="center", color=color, size=8)
    figure.colorbar(heatmap, ax=axes, label="share of the true class", shrink=0.7)
    return _render(figure)


def _make_grid(images: np.ndarray) -> np.ndarray:
    """Tile images in a nearly square grid with gray borders, and enlarge them if they are tiny."""
    count, channels, height, width = images.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    zoom = max(1, _MIN_GRID_WIDTH // (columns * width))
    images = images.repeat(zoom, axis=2).repeat(zoom, axis=3)
    margins = (0, rows * columns - count), (0, 0), (1, 1), (1, 1)
    cells = np.pad(images, margins, constant_values=0.5)
    cells = cells.reshape(rows, columns, channels, zoom * height + 2, zoom * width + 2)
    return cells.transpose(2, 0, 3, 1, 4).reshape(channels, rows * (zoom * height + 2), -1)


def _create_figure(width: float, height: float) -> Any:
    # pyplot is avoided, because it would choose a backend and keep every figure alive.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def _render(figure: Any) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        # Matplotlib would warn once for each letter that its font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
