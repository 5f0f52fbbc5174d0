"""What `sample` can return, and how it reaches files and dashboards."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import torch
from lightning.pytorch.loggers import Logger, TensorBoardLogger, WandbLogger
from torch import Tensor

from lt_tts.files import replacing, safe_name


@dataclass(frozen=True)
class Audio:
    samples: Tensor  # (samples,), from -1 to 1
    sample_rate: int


@dataclass(frozen=True)
class Image:
    pixels: Tensor  # (height, width), or (channels, height, width), from 0 to 1


@dataclass(frozen=True)
class Heatmaps:
    """Matrices drawn one above another on one colour scale, which the first one sets."""

    panels: Mapping[str, Tensor]  # each (rows, columns), the first row at the bottom
    x_label: str = ""
    y_label: str = ""
    column_width: float = 1.0  # in the x axis's unit


Media = Audio | Image | Heatmaps


def publish_media(
    media: Mapping[str, Media], folder: Path, loggers: Sequence[Logger], step: int
) -> None:
    """Write each item to `folder`, and log it as `samples/<name>`."""
    wandb_row = {}
    for name, item in media.items():
        key = "samples/" + "/".join(safe_name(part) for part in name.split("/"))
        values = _waveform(item) if isinstance(item, Audio) else _picture(item)
        path = folder / (safe_name(name) + (".wav" if isinstance(item, Audio) else ".png"))
        with replacing(path) as file:
            file.write(_encode(item, values))
        wandb_row[key] = path
        for board in (each.experiment for each in loggers if isinstance(each, TensorBoardLogger)):
            if isinstance(item, Audio):
                board.add_audio(key, values, step, sample_rate=item.sample_rate)
            else:
                board.add_image(key, values, step, dataformats="HWC")
    for logger in loggers:
        if isinstance(logger, WandbLogger) and wandb_row:
            import wandb

            kinds = {".wav": wandb.Audio, ".png": wandb.Image}
            row = {key: kinds[path.suffix](str(path)) for key, path in wandb_row.items()}
            logger.log_metrics(row, step=step)


def _encode(item: Media, values: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    if isinstance(item, Audio):
        soundfile.write(encoded, values, item.sample_rate, format="WAV", subtype="PCM_16")
    else:
        from matplotlib.image import imsave

        imsave(encoded, values, format="png")
    return encoded.getvalue()


def _array(values: Tensor) -> np.ndarray:
    return torch.as_tensor(values).detach().float().cpu().numpy()


def _waveform(audio: Audio) -> np.ndarray:
    return np.nan_to_num(_array(audio.samples)).reshape(-1).clip(-1, 1)


def _picture(item: Image | Heatmaps) -> np.ndarray:
    """(height, width, 3) bytes."""
    if isinstance(item, Heatmaps):
        return _draw(item)
    pixels = np.nan_to_num(_array(item.pixels)).clip(0, 1)
    channels = np.broadcast_to(pixels, (3, *pixels.shape[-2:]))
    return np.ascontiguousarray((channels.transpose(1, 2, 0) * 255).round().astype(np.uint8))


def _draw(heatmaps: Heatmaps) -> np.ndarray:
    # Not pyplot, which would choose a backend and keep every figure alive.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    panels = {title: _array(values) for title, values in heatmaps.panels.items()}
    low, high = np.percentile(np.nan_to_num(next(iter(panels.values()))), [0, 100])
    figure = Figure(figsize=(9, 0.5 + 2.2 * len(panels)), dpi=100, layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, values) in zip(column, panels.items(), strict=True):
        extent = (0, values.shape[1] * heatmaps.column_width, 0, values.shape[0])
        drawn = axes.imshow(
            values, origin="lower", aspect="auto", extent=extent, vmin=low, vmax=high, cmap="magma"
        )
        axes.set(title=title, ylabel=heatmaps.y_label)
    widest = max(values.shape[1] for values in panels.values()) * heatmaps.column_width
    column[-1].set(xlabel=heatmaps.x_label, xlim=(0, widest))
    figure.colorbar(drawn, ax=list(column), pad=0.01)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
