"""Checking the audio and mels that a caller hands over."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelTransform
from lt_tts.errors import UserError, require_whole
from lt_tts.inference import streaming

Array = np.ndarray | Tensor


def audio_blocks(chunks: Iterable[Array], rate: int, mel: MelTransform) -> Iterator[Tensor]:
    """At the rate of `mel`, and on its device. Each chunk is read only when it is needed."""
    require_whole("sample_rate", rate)
    blocks = streaming.resampled(map(mono, several(chunks)), rate, mel.config.sample_rate)
    return (torch.tensor(block, device=mel.window.device) for block in blocks)


def covering_mel(audio: Array, rate: int, mel: MelTransform) -> Tensor:
    """(bins, frames), with a frame for every sample."""
    if not (pieces := list(streaming.covering_mels(audio_blocks([audio], rate, mel), mel))):
        raise UserError("The audio is empty.")
    return torch.cat(pieces, dim=1)


def several(chunks: Iterable[Array]) -> Iterable[Array]:
    if isinstance(chunks, np.ndarray | Tensor):
        raise UserError("A stream takes a list or a generator of arrays. Give [array].")
    return chunks


def mono(audio: Array) -> np.ndarray:
    values = finite_floats(audio, "audio")
    if values.ndim != 1:
        raise UserError(f"The audio has shape {values.shape}. Mix it down to (samples,).")
    return values


def finite_floats(values: Array, what: str) -> np.ndarray:
    if isinstance(values, Tensor):
        values = (values.float() if values.is_floating_point() else values).numpy(force=True)
    values = np.asarray(values)
    if not np.issubdtype(values.dtype, np.floating):
        raise UserError(f"The {what} is {values.dtype}. Give floats; audio goes from -1 to 1.")
    if not np.isfinite(values).all():
        raise UserError(f"The {what} holds NaN or infinite values.")
    return np.ascontiguousarray(values, dtype=np.float32)
