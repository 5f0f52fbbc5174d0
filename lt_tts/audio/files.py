"""Finding, opening and reading audio files."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import soundfile
import soxr

from lt_tts.audio.decoders import AudioFile, MediaFile, SndFile, UnusableAudio
from lt_tts.audio.embedded import AudioSource
from lt_tts.errors import UserError

# libsndfile reads these. They are in order of preference, with the lossless formats first.
AUDIO_SUFFIXES = (".wav", ".flac", ".aiff", ".aif", ".w64", ".sph", ".mp3", ".ogg", ".oga", ".opus")
# FFmpeg reads these.
_MEDIA_SUFFIXES = (".m4a", ".aac", ".wma", ".webm", ".amr", ".m4b", ".mka", ".caf")
_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".3gp", ".avi")
RECORDING_SUFFIXES = AUDIO_SUFFIXES + _MEDIA_SUFFIXES + _VIDEO_SUFFIXES

SHARD_SUFFIXES = (".tar", ".parquet", ".jsonl.gz")
_SYSTEM_FOLDER_PREFIXES = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


@dataclass(frozen=True)
class Sound:
    """A mono waveform and its sample rate.

    Args:
        samples: The waveform, of shape (samples,).
        rate: The sample rate in Hz.
    """

    samples: np.ndarray
    rate: int

    @property
    def seconds(self) -> float:
        """Return the duration in seconds."""
        return len(self.samples) / self.rate

    def at_rate(self, rate: int) -> np.ndarray:
        """Return the waveform resampled to `rate`."""
        return resample(self.samples, self.rate, rate)


def walk(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk a folder like `os.walk`, in sorted order and following each link once.

    Hidden files and system folders are skipped. So are run folders, whose audio is generated.
    """

    def raise_if_forbidden(error: OSError) -> None:
        if isinstance(error, PermissionError) and Path(error.filename).name != "lost+found":
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error

    visited = set()
    for parent, folders, names in os.walk(top, onerror=raise_if_forbidden, followlinks=True):
        real_path = os.path.realpath(parent)
        is_run_folder = "run.json" in names and Path(parent) != top
        if real_path in visited or is_run_folder:
            folders.clear()
            continue
        visited.add(real_path)
        folders[:] = sorted(
            name for name in folders if not name.startswith(_SYSTEM_FOLDER_PREFIXES)
        )
        yield Path(parent), folders, sorted(name for name in names if not name.startswith("."))


def find_files(top: Path, suffixes: Collection[str] = RECORDING_SUFFIXES) -> Iterator[Path]:
    """Yield the files under `top` that have one of `suffixes`, ignoring case."""
    endings = tuple(suffixes)
    for folder, _, names in walk(top):
        for name in names:
            if name.lower().endswith(endings):
                yield folder / name


def open_audio(path: AudioSource) -> AudioFile:
    """Open a recording with libsndfile, or with FFmpeg if libsndfile does not know its format."""
    # This check comes first, because opening a named pipe would block forever.
    if isinstance(path, Path) and (reason := _find_access_problem(path)):
        raise UnusableAudio(path, reason)
    try:
        file = SndFile(path)
    except soundfile.LibsndfileError:
        return MediaFile(path)
    # libsndfile gets the length wrong for MPEG audio in another container, such as WAV.
    if file.format != "MP3" and file.subtype.startswith("MPEG"):
        file.close()
        return MediaFile(path)
    return file


def describe_decoding(path: Path) -> tuple[str, ...]:
    """Return the choices that decoding a file makes, for the key of a cache of results about it.

    The tuple is empty for a file that is simply its first track, with its channels averaged.
    """
    choices = []
    with open_audio(path) as file:
        if file.kept_channel is not None:
            choices.append(f"channel {file.kept_channel}")
        if isinstance(file, MediaFile) and file.track_number:
            choices.append(f"track {file.track_number}")
        if isinstance(file, MediaFile) and file.may_change_rate:
            choices.append(f"{file.samplerate} Hz")
    return tuple(choices)


def to_mono(block: np.ndarray) -> np.ndarray:
    """Average the channels of a block of shape (frames, channels)."""
    return reduce(np.add, block.T) / block.shape[1]  # mean(axis=1) takes ten times as long.


def read_audio(path: AudioSource) -> tuple[np.ndarray, int]:
    """Read a whole recording, and return its mono float32 samples and its sample rate."""
    with open_audio(path) as file:
        blocks = [to_mono(block) for block in file.stream()]
        if not blocks:
            raise UnusableAudio(path, "holds no samples. Replace it or remove it.")
        return np.concatenate(blocks), file.samplerate


def resample(samples: np.ndarray, rate: int, target_rate: int) -> np.ndarray:
    """Resample a waveform from `rate` to `target_rate`, or return it as it is if they are equal."""
    if rate == target_rate:
        return samples
    return soxr.resample(samples, rate, target_rate)


def _find_access_problem(path: Path) -> str | None:
    """Return the reason why `path` is not a readable file with some content, or None if it is."""
    try:
        if not path.is_file():
            return "is missing, or is a broken link. Put the recording there."
        if path.name.lower().endswith(SHARD_SUFFIXES):
            return (
                "is a shard, not a recording. To score a model on it, use `lt-tts evaluate --data`."
            )
        if not path.stat().st_size:
            return "is an empty file. Copy it again, or remove it."
    except OSError as error:
        return f"cannot be read: {error.strerror}."
    if not os.access(path, os.R_OK):
        return "cannot be read: Permission denied."
    return None
