"""Finding, reading and writing audio files."""

import io
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from lt_tts.errors import UserError
from lt_tts.files import replacing

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".aiff", ".aif")


class UnusableAudio(UserError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}")
        self.fault = fault


def find_files(folder: Path, suffixes: Collection[str] = AUDIO_SUFFIXES) -> Iterator[Path]:
    """In a fixed order, passing over hidden files and the generated audio in run folders."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or ("run.json" in names and Path(parent) != folder):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(parent, name)


def read_rate(path: Path) -> int:
    """The sample rate, from the header alone."""
    with _open(path) as file:
        return file.samplerate


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """Mono float32 samples, and their rate."""
    with _open(path) as file:
        try:
            channels = file.read(dtype="float32", always_2d=True)
        except (soundfile.SoundFileError, ValueError) as error:
            raise UnusableAudio(path, f"is damaged ({error}). Export it again.") from error
        if not len(channels):
            raise UnusableAudio(path, "holds no samples. Replace it or remove it.")
        if not np.isfinite(channels).all():
            raise UnusableAudio(path, "holds NaN or infinite samples. Export it again.")
        return channels.mean(axis=1), file.samplerate


def resample(samples: np.ndarray, rate: int, target_rate: int) -> np.ndarray:
    return samples if rate == target_rate else soxr.resample(samples, rate, target_rate)


def write_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    encoded = io.BytesIO()
    soundfile.write(encoded, samples.clip(-1, 1), rate, format="WAV", subtype="PCM_16")
    with replacing(path) as file:
        file.write(encoded.getbuffer())


def _open(path: Path) -> soundfile.SoundFile:
    try:
        return soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".") if path.exists() else "No such file"
        raise UnusableAudio(
            path, f"cannot be read as audio ({reason}). Give WAV, FLAC, MP3 or Ogg."
        ) from error
