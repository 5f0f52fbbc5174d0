"""What `sample` can return.

The classes are not frozen, because `trainer.predict` moves the tensors in its results to the CPU.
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
from lt_tts.files import replacing, safe_name
from lt_tts.terminal import aligned, as_text_cell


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


# How media reach files and dashboards.


def publish_media(
    media: Mapping[str, Media],
    folder: Path,
    loggers: Sequence[Logger],
    step: int,
    section: str = "samples",
    logged_audio: dict[str, int] | None = None,
) -> None:
    """Write each item to `folder`, and log it as `<section>/<name>`.

    `logged_audio` keeps a hash of each clip from one call to the next. A clip that has not changed,
    such as a recording, is then logged only once.
    """
    if not isinstance(media, Mapping) or not all(isinstance(m, Media) for m in media.values()):
        raise UserError(
            "A sample must be a dict of Audio, Image, Heatmaps, Histogram, ConfusionMatrix or "
            "Table. Return that from sample(), or make it in postprocess()."
        )
    written = {}
    for name, item in media.items():
        key = "/".join([section, *map(safe_name, name.split("/"))])
        suffix, encoded, values = _encoded(item)
        path = folder / (safe_name(name) + suffix)
        with replacing(path) as file:
            file.write(encoded)
        if logged_audio is not None and isinstance(item, Audio):
            if logged_audio.get(key) == hash(encoded):
                continue
            logged_audio[key] = hash(encoded)
        written[key] = item, path
        for logger in loggers:
            if isinstance(logger, TensorBoardLogger):
                _add_to_board(logger.experiment, key, item, values, step)
    for logger in loggers:
        if isinstance(logger, WandbLogger) and written:
            logger.log_metrics({key: _for_wandb(*each) for key, each in written.items()}, step=step)


def _encoded(item: Media) -> tuple[str, bytes, Any]:
    """A suffix, the file's bytes, and the waveform or picture."""
    if isinstance(item, Table):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            map(as_text_cell, row) for row in [item.columns, *item.rows]
        )
        return ".csv", text.getvalue().encode(errors="backslashreplace"), None
    if isinstance(item, Audio):
        samples, wav = np.nan_to_num(_array(item.samples)).reshape(-1).clip(-1, 1), io.BytesIO()
        soundfile.write(wav, samples, item.sample_rate, format="WAV", subtype="PCM_16")
        return ".wav", wav.getvalue(), samples
    picture = _picture(item)
    return ".png", pictures.encode(picture), picture


def _picture(item: Image | Heatmaps | Histogram | ConfusionMatrix) -> np.ndarray:
    if isinstance(item, Heatmaps):
        panels = {title: _array(values) for title, values in item.panels.items()}
        return pictures.heatmaps(
            panels, item.x_label, item.y_label, item.column_width, item.row_names
        )
    if isinstance(item, Histogram):
        return pictures.histogram(_finite(item.values))
    if isinstance(item, ConfusionMatrix):
        return pictures.confusion(item.classes, _array(item.counts))
    return pictures.image(_array(item.pixels))


def _add_to_board(board: Any, key: str, item: Media, values: Any, step: int) -> None:
    if isinstance(item, Audio):
        board.add_audio(key, values, step, sample_rate=item.sample_rate)
    elif isinstance(item, Table):  # indented, so that Markdown leaves it as it is
        board.add_text(key, re.sub("(?m)^", "    ", str(item)), step)
    elif not isinstance(item, Histogram):
        board.add_image(key, values, step, dataformats="HWC")
    elif len(finite := _finite(item.values)):
        board.add_histogram(key, finite, step)


def _for_wandb(item: Media, path: Path) -> Any:
    import wandb

    if isinstance(item, Table):
        return wandb.Table(columns=list(item.columns), data=[list(row) for row in item.rows])
    if isinstance(item, Histogram):
        return wandb.Histogram(np_histogram=np.histogram(_finite(item.values), 64))
    return (wandb.Audio if isinstance(item, Audio) else wandb.Image)(str(path))


def _array(values: Tensor) -> np.ndarray:
    return torch.as_tensor(values).detach().float().cpu().numpy()


def _finite(values: Tensor) -> np.ndarray:
    array = _array(values).astype(np.float64)  # bins over a narrow range collide in float32
    return array[np.isfinite(array)]
