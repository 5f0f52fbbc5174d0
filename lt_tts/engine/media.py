"""The kinds of media that a task can log, and the code that writes them to files and loggers.

The dataclasses are not frozen, because `trainer.predict` moves their tensors to the CPU.
"""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from lightning.pytorch.loggers import Logger, TensorBoardLogger, WandbLogger
from torch import Tensor

from lt_tts import pictures
from lt_tts.errors import UserError
from lt_tts.files import atomic_write, safe_name
from lt_tts.terminal import escape_formula, format_table


@dataclass
class Audio:
    """A mono audio clip.

    Args:
        samples: The waveform, of shape (samples,), with values from -1 to 1.
        sample_rate: The sample rate in Hz.
    """

    samples: Tensor
    sample_rate: int


@dataclass
class Image:
    """An image, or a batch of images that is shown as a grid.

    Args:
        pixels: Values from 0 to 1, of shape (height, width), (channels, height, width) or
            (images, channels, height, width).
    """

    pixels: Tensor


@dataclass
class Heatmaps:
    """Matrices, such as spectrograms, drawn one above another with the color scale of the first.

    Args:
        panels: Maps each title to a matrix of shape (rows, columns). Row 0 is drawn at the bottom.
        x_label: The label of the x axis.
        y_label: The label of the y axis.
        column_width: The width of one column, in the unit of the x axis.
        row_names: Labels to show instead of the row numbers.
    """

    panels: Mapping[str, Tensor]
    x_label: str = ""
    y_label: str = ""
    column_width: float = 1.0
    row_names: Sequence[str] = ()


@dataclass
class Histogram:
    """The distribution of a tensor's values.

    Args:
        values: A tensor of any shape. Values that are not finite are ignored.
    """

    values: Tensor


@dataclass
class ConfusionMatrix:
    """How often each class was predicted for each true class.

    Args:
        classes: The names of the classes.
        counts: The counts, of shape (true classes, predicted classes).
    """

    classes: Sequence[str]
    counts: Tensor


@dataclass
class Table:
    """A table of text and numbers. `str` formats it with aligned columns.

    Args:
        columns: The column headings.
        rows: The cells of each row.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[str | float]]

    def __str__(self) -> str:
        return format_table(self.columns, self.rows)


Media = Audio | Image | Heatmaps | Histogram | ConfusionMatrix | Table


def log_media(
    media: Mapping[str, Media],
    folder: Path,
    loggers: Sequence[Logger],
    step: int,
    section: str = "samples",
    logged_audio: dict[str, int] | None = None,
) -> None:
    """Write each item to a file, and log it to TensorBoard and wandb as `<section>/<name>`.

    Args:
        media: The items, by name.
        folder: The folder for the files.
        loggers: The Trainer's loggers. Loggers of other types are ignored.
        step: The step at which the items are logged.
        section: The prefix of the logged names.
        logged_audio: A dict in which the hash of each logged clip is kept between calls. If given,
            a clip that has not changed, such as a reference recording, is logged only once.
    """
    if not isinstance(media, Mapping) or not all(isinstance(m, Media) for m in media.values()):
        raise UserError(
            "A sample must be a dict of Audio, Image, Heatmaps, Histogram, ConfusionMatrix or "
            "Table. Return that from sample(), or make it in postprocess()."
        )
    items_to_log = {}
    for name, item in media.items():
        key = "/".join([section, *map(safe_name, name.split("/"))])
        suffix, content, array = _encode(item)
        path = folder / (safe_name(name) + suffix)
        with atomic_write(path) as file:
            file.write(content)
        if logged_audio is not None and isinstance(item, Audio):
            if logged_audio.get(key) == hash(content):
                continue
            logged_audio[key] = hash(content)
        items_to_log[key] = (item, path)
        for logger in loggers:
            if isinstance(logger, TensorBoardLogger):
                _log_to_tensorboard(logger.experiment, key, item, array, step)

    for logger in loggers:
        if isinstance(logger, WandbLogger) and items_to_log:
            values = {key: _to_wandb(item, path) for key, (item, path) in items_to_log.items()}
            logger.log_metrics(values, step=step)


def _encode(item: Media) -> tuple[str, bytes, Any]:
    """Return the item's file suffix, its file content, and its waveform or image as an array."""
    if isinstance(item, Table):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for row in [item.columns, *item.rows]:
            writer.writerow([escape_formula(cell) for cell in row])
        return ".csv", text.getvalue().encode(errors="backslashreplace"), None
    if isinstance(item, Audio):
        samples = np.nan_to_num(_to_numpy(item.samples)).reshape(-1).clip(-1, 1)
        wav = io.BytesIO()
        soundfile.write(wav, samples, item.sample_rate, format="WAV", subtype="PCM_16")
        return ".wav", wav.getvalue(), samples
    image = _render(item)
    return ".png", pictures.encode(image), image


def _render(item: Image | Heatmaps | Histogram | ConfusionMatrix) -> np.ndarray:
    """Draw an item as an image of shape (height, width, channels)."""
    if isinstance(item, Heatmaps):
        panels = {title: _to_numpy(values) for title, values in item.panels.items()}
        return pictures.heatmaps(
            panels, item.x_label, item.y_label, item.column_width, item.row_names
        )
    if isinstance(item, Histogram):
        return pictures.histogram(_get_finite_values(item.values))
    if isinstance(item, ConfusionMatrix):
        return pictures.confusion(item.classes, _to_numpy(item.counts))
    return pictures.image(_to_numpy(item.pixels))


def _log_to_tensorboard(writer: Any, key: str, item: Media, array: Any, step: int) -> None:
    if isinstance(item, Audio):
        writer.add_audio(key, array, step, sample_rate=item.sample_rate)
    elif isinstance(item, Table):
        # TensorBoard renders text as Markdown, in which indented lines keep their alignment.
        writer.add_text(key, re.sub("(?m)^", "    ", str(item)), step)
    elif isinstance(item, Histogram):
        values = _get_finite_values(item.values)
        if len(values):
            writer.add_histogram(key, values, step)
    else:
        writer.add_image(key, array, step, dataformats="HWC")


def _to_wandb(item: Media, path: Path) -> Any:
    import wandb

    if isinstance(item, Table):
        return wandb.Table(columns=list(item.columns), data=[list(row) for row in item.rows])
    if isinstance(item, Histogram):
        return wandb.Histogram(np_histogram=np.histogram(_get_finite_values(item.values), 64))
    if isinstance(item, Audio):
        return wandb.Audio(str(path))
    return wandb.Image(str(path))


def _to_numpy(values: Tensor) -> np.ndarray:
    return torch.as_tensor(values).detach().float().cpu().numpy()


def _get_finite_values(values: Tensor) -> np.ndarray:
    # In float32, the edges of histogram bins over a narrow range would not be distinct.
    array = _to_numpy(values).astype(np.float64)
    return array[np.isfinite(array)]
