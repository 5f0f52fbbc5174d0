"""Writing audio files."""

import struct
import wave
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lt_tts.audio.encoders import as_pcm, encode
from lt_tts.audio.files import RECORDING_SUFFIXES
from lt_tts.errors import UserError, abridged
from lt_tts.files.ownership import Owner, sealed_by

FORMATS = ("wav", "flac", "mp3", "opus", "ogg", "m4a")

_MOST_WAV_SAMPLES = (1 << 31) - 128
_DEFAULT_OWNER = Owner("write_audio")


def write_audio(
    path: Path, blocks: Iterable[np.ndarray], rate: int, owner: Owner = _DEFAULT_OWNER
) -> None:
    """Write mono audio in the format that the suffix names, sealed as the output of `owner`."""
    format_name = path.suffix.lower()[1:]
    with owner.writing(path) as file:
        if format_name == "wav":
            write_wav(file, blocks, rate)
            _append_software_tag(file, owner.blank_seal)
        else:
            for _ in encode(file, format_name, blocks, rate, comment=owner.blank_seal):
                pass


def is_audio_name(path: Path) -> bool:
    return path.suffix.lower()[1:] in FORMATS and not path.is_dir()


def in_other_formats(targets: Iterable[Path]) -> list[Path]:
    """Return the audio files whose paths differ from one of `targets` only in their suffix."""
    paths = set(targets)
    stems = {(path.parent, path.stem) for path in paths}
    folders = {path.parent for path in paths if path.parent.is_dir()}
    return [
        path
        for folder in sorted(folders)
        for path in sorted(folder.iterdir())
        if (folder, path.stem) in stems
        and path.suffix.lower() in RECORDING_SUFFIXES
        and path not in paths
    ]


def refuse_to_hide(files: Iterable[Path], owner: Owner) -> None:
    """Refuse to write new files that a corpus could use in place of these, if they are recordings.

    A corpus finds a clip by its name, whatever its format.
    """
    if not owner.overwrite and (recordings := [path for path in files if not sealed_by(path)]):
        raise UserError(
            f"The new files would have the names of {abridged(recordings, 3)}, and a corpus could "
            "use them in place of those recordings. Choose another -o, or add --overwrite."
        )


def write_wav(file: BinaryIO, blocks: Iterable[np.ndarray], rate: int) -> None:
    """Write 16-bit mono audio. soundfile is not used, since it hides a full disk."""
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, rate, 0, "NONE", ""))
        for block in blocks:
            if wav.tell() + len(block) > _MOST_WAV_SAMPLES:
                raise UserError(
                    "The audio is over the 4 GB that a WAV can hold. Write FLAC or MP3."
                )
            wav.writeframesraw(as_pcm(block).tobytes())


def _append_software_tag(file: BinaryIO, text: str) -> None:
    """The tag follows the samples, so that the header keeps its usual 44 bytes."""
    value = text.encode() + bytes(2 - len(text) % 2)  # terminated, and of even length
    info = b"INFOISFT" + struct.pack("<I", len(value)) + value
    file.write(b"LIST" + struct.pack("<I", len(info)) + info)
    riff_size = file.tell() - 8
    file.seek(4)
    file.write(struct.pack("<I", riff_size))
