"""Writing audio files, and telling them from audio that must not be replaced."""

import os
import struct
import wave
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from lt_tts.audio.decoders import MediaFile, UnusableAudio
from lt_tts.audio.encoders import SIGNATURE, as_pcm, encode
from lt_tts.errors import UserError, abridged
from lt_tts.files import replacing

FORMATS = ("wav", "flac", "mp3", "opus", "ogg", "m4a")

_MOST_WAV_SAMPLES = (1 << 31) - 32
# WAV's "software" tag. It follows the samples, so the header keeps its usual 44 bytes.
_SIGNATURE = b"LIST" + struct.pack("<I8sI8s", 20, b"INFOISFT", 8, b"lt_tts")


def write_audio(path: Path, blocks: Iterable[np.ndarray], rate: int) -> None:
    """In the format that its suffix names."""
    if (name := path.suffix.lower()[1:]) == "wav":
        return write_wav(path, blocks, rate)
    with replacing(path) as file:
        for _ in encode(file, name, blocks, rate):
            pass


def is_audio_name(path: Path) -> bool:
    return path.suffix.lower()[1:] in FORMATS and not path.is_dir()


def write_wav(path: Path, blocks: Iterable[np.ndarray], rate: int) -> None:
    """As 16-bit mono. Not by soundfile, which hides a full disk behind a Python file."""
    with replacing(path) as file:
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, rate, 0, "NONE", ""))
            for block in blocks:
                if wav.tell() + len(block) > _MOST_WAV_SAMPLES:
                    raise UserError(
                        f"{path} would pass the 4 GB that a WAV can hold. Write FLAC or MP3."
                    )
                wav.writeframesraw(as_pcm(block).tobytes())
        file.write(_SIGNATURE)
        riff_size = file.tell() - 8
        file.seek(4)
        file.write(struct.pack("<I", riff_size))


def require_replaceable(paths: Iterable[Path]) -> None:
    """Refuses if a path holds anything but an empty file or audio that lt_tts wrote."""
    if foreign := [path for path in paths if os.path.isfile(path) and not _is_ours(path)]:  # noqa: PTH113
        raise UserError(
            f"{abridged(foreign, 3)} would be overwritten, and may be a recording: lt_tts did not "
            "mark it as its own output. Choose another -o, or add --overwrite."
        )


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        if path.suffix.lower() == ".wav" or not path.stat().st_size:
            file.seek(max(0, path.stat().st_size - len(_SIGNATURE)))
            return file.read() in (b"", _SIGNATURE)
    with suppress(UnusableAudio), MediaFile(path) as media:
        return media.comment == SIGNATURE
    return False
