"""Finding and reading audio files."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import soundfile
import soxr

from lt_tts.audio import mp3
from lt_tts.errors import UserError

# The least lossy first.
AUDIO_SUFFIXES = (".wav", ".flac", ".aiff", ".aif", ".w64", ".sph", ".mp3", ".ogg", ".oga", ".opus")
# These cannot be read, but must not be passed over in silence.
_UNREADABLE_SUFFIXES = (".m4a", ".aac", ".wma", ".webm", ".amr")
RECORDING_SUFFIXES = AUDIO_SUFFIXES + _UNREADABLE_SUFFIXES

_LITTER = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_BLOCK_SAMPLES = 1 << 19
_NO_MP3 = 7  # libsndfile words this as a missing file


@dataclass(frozen=True)
class Sound:
    samples: np.ndarray
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def at(self, rate: int) -> np.ndarray:
        return resample(self.samples, self.rate, rate)


class UnusableAudio(UserError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}")
        self.fault = fault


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


def find_files(top: Path, suffixes: Collection[str] = AUDIO_SUFFIXES) -> Iterator[Path]:
    endings = tuple(suffixes)
    for folder, _, names in walk(top):
        yield from (folder / name for name in names if name.lower().endswith(endings))


class AudioFile(soundfile.SoundFile):
    def __init__(self, path: Path) -> None:
        if fault := _why_absent(path):
            raise UnusableAudio(path, fault)
        self.path = path
        #: If not, `frames` is only an upper bound.
        self.knows_length = path.suffix.lower() != ".mp3" or mp3.states_its_length(path)
        name = os.fsencode(path) if os.name == "posix" else path  # whatever the locale
        try:
            super().__init__(name if self.knows_length else mp3.SeeminglyLonger(path))
        except soundfile.LibsndfileError as error:
            raise UnusableAudio(path, _why_unreadable(path, error)) from error
        self.knows_length &= self.frames < 1 << 62  # as a FLAC written to a pipe has

    def seekable(self) -> bool:
        """Or soundfile seeks after every block, which upsets the MP3 decoder."""
        return False

    def stream(self, most_frames: int | None = None) -> Iterator[np.ndarray]:
        """Blocks of (frames, channels) in float32, from the present position."""
        left = self.frames if most_frames is None else most_frames
        while left > 0:
            try:
                size = min(left, max(1, _BLOCK_SAMPLES // self.channels))
                block = self.read(size, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                reason = error.error_string.removeprefix("Error : ").rstrip(".")
                fault = f"is truncated or damaged ({reason}). Copy or export it again."
                raise UnusableAudio(self.path, fault) from error
            if not len(block):
                return
            if not np.isfinite(block).all():
                raise UnusableAudio(self.path, "holds NaN or infinite samples. Export it again.")
            left -= len(block)
            yield block


def to_mono(block: np.ndarray) -> np.ndarray:
    return reduce(np.add, block.T) / block.shape[1]  # mean(axis=1) takes ten times as long


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """Mono float32 samples, and their rate."""
    with AudioFile(path) as file:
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


def _why_unreadable(path: Path, error: soundfile.LibsndfileError) -> str:
    if path.suffix.lower() in _UNREADABLE_SUFFIXES:
        return f"is in a format that is not read. Convert it: ffmpeg -i IN{path.suffix} OUT.wav"
    reason = "Format not recognised" if error.code == _NO_MP3 else error.error_string.rstrip(".")
    return f"cannot be read as audio ({reason}). Give WAV, FLAC, MP3 or Ogg."
