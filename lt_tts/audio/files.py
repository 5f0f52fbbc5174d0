"""Finding and reading audio files."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import soundfile
import soxr

from lt_tts.audio.decoders import AudioFile, MediaFile, SndFile, UnusableAudio
from lt_tts.errors import UserError

# The least lossy first.
AUDIO_SUFFIXES = (".wav", ".flac", ".aiff", ".aif", ".w64", ".sph", ".mp3", ".ogg", ".oga", ".opus")
# FFmpeg reads these.
_MEDIA_SUFFIXES = (".m4a", ".aac", ".wma", ".webm", ".amr", ".m4b", ".mka", ".caf")
_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".3gp", ".avi")
RECORDING_SUFFIXES = AUDIO_SUFFIXES + _MEDIA_SUFFIXES + _VIDEO_SUFFIXES
_LITTER = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


@dataclass(frozen=True)
class Sound:
    samples: np.ndarray
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def at(self, rate: int) -> np.ndarray:
        return resample(self.samples, self.rate, rate)


def walk(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` in a fixed order, passing over litter and the generated audio in run folders."""

    def refuse(error: OSError) -> None:
        if isinstance(error, PermissionError) and Path(error.filename).name != "lost+found":
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error

    seen = set()
    for parent, folders, names in os.walk(top, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or ("run.json" in names and Path(parent) != top):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_LITTER))
        yield Path(parent), folders, sorted(name for name in names if not name.startswith("."))


def find_files(top: Path, suffixes: Collection[str] = RECORDING_SUFFIXES) -> Iterator[Path]:
    endings = tuple(suffixes)
    for folder, _, names in walk(top):
        yield from (folder / name for name in names if name.lower().endswith(endings))


def open_audio(path: Path) -> AudioFile:
    """By libsndfile or, if that does not know the format, by FFmpeg."""
    if fault := _why_absent(path):
        raise UnusableAudio(path, fault)
    try:
        file = SndFile(path)
    except soundfile.LibsndfileError:
        return MediaFile(path)
    if file.format != "MP3" and file.subtype.startswith("MPEG"):  # it misjudges their length
        file.close()
        return MediaFile(path)
    return file


def to_mono(block: np.ndarray) -> np.ndarray:
    return reduce(np.add, block.T) / block.shape[1]  # mean(axis=1) takes ten times as long


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """Mono float32 samples, and their rate."""
    with open_audio(path) as file:
        if not (blocks := [to_mono(block) for block in file.stream()]):
            raise UnusableAudio(path, "holds no samples. Replace it or remove it.")
        return np.concatenate(blocks), file.samplerate


def resample(samples: np.ndarray, rate: int, target_rate: int) -> np.ndarray:
    return samples if rate == target_rate else soxr.resample(samples, rate, target_rate)


def _why_absent(path: Path) -> str | None:
    """Opening a pipe would wait for ever, so this comes first."""
    try:
        if not path.is_file():
            return "is missing, or is a broken link. Put the recording there."
        if not path.stat().st_size:
            return "is an empty file. Copy it again, or remove it."
    except OSError as error:
        return f"cannot be read: {error.strerror}."
    return None if os.access(path, os.R_OK) else "cannot be read: Permission denied."
