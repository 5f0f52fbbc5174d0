"""Validate and convert the audio and the mels that a caller passes to a model."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from lt_tts.audio import MelTransform
from lt_tts.errors import UserError, require_whole
from lt_tts.inference.streaming import stream_mels, stream_resampled

Array = np.ndarray | Tensor


def audio_blocks(chunks: Iterable[Array], sample_rate: int, mel: MelTransform) -> Iterator[Tensor]:
    """Convert chunks of mono audio lazily to the sample rate and the device of `mel`."""
    require_whole("sample_rate", sample_rate)
    check_is_stream(chunks)
    blocks = stream_resampled(map(to_waveform, chunks), sample_rate, mel.config.sample_rate)
    return (torch.tensor(block, device=mel.window.device) for block in blocks)


def compute_mel(audio: Array, sample_rate: int, mel: MelTransform) -> Tensor:
    """Return log-mels of shape (bins, frames), with enough frames to cover every sample."""
    pieces = list(stream_mels(audio_blocks([audio], sample_rate, mel), mel))
    if not pieces:
        raise UserError("The audio is empty.")
    return torch.cat(pieces, dim=1)


def check_is_stream(chunks: Iterable[Array]) -> None:
    """Refuse a single array, which would be iterated element by element."""
    if isinstance(chunks, np.ndarray | Tensor):
        raise UserError("A stream takes a list or a generator of arrays. Give [array].")


def to_waveform(audio: Array) -> np.ndarray:
    """Return `audio` as a float32 array, after checking that it has the shape (samples,)."""
    samples = to_float32(audio, "audio")
    if samples.ndim != 1:
        raise UserError(f"The audio has shape {samples.shape}. Mix it down to (samples,).")
    return samples


def to_float32(values: Array, name: str) -> np.ndarray:
    """Return finite floating-point `values` as a float32 array. Errors call them `name`."""
    if isinstance(values, Tensor):
        if values.is_floating_point():
            values = values.float()  # NumPy has no bfloat16.
        values = values.numpy(force=True)
    values = np.asarray(values)
    if not np.issubdtype(values.dtype, np.floating):
        raise UserError(f"The {name} is {values.dtype}. Give floats; audio goes from -1 to 1.")
    if not np.isfinite(values).all():
        raise UserError(f"The {name} holds NaN or infinite values.")
    return np.ascontiguousarray(values, dtype=np.float32)
