"""Writing audio files, and telling them from audio that must not be replaced."""

import os
import struct
import wave
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lt_tts.errors import UserError, abridged
from lt_tts.files import replacing

_MOST_WAV_SAMPLES = (1 << 31) - 32
# WAV's "software" tag. It follows the samples, so the header keeps its usual 44 bytes.
_SIGNATURE = b"LIST" + struct.pack("<I8sI8s", 20, b"INFOISFT", 8, b"lt_tts")


def write_wav(path: Path, blocks: Iterable[np.ndarray], rate: int) -> None:
    """As 16-bit mono. Not by soundfile, which hides a full disk behind a Python file."""
    with replacing(path) as file:
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, rate, 0, "NONE", ""))
            for block in blocks:
                if wav.tell() + len(block) > _MOST_WAV_SAMPLES:
                    raise UserError(
                        f"{path} would pass the 4 GB that a WAV can hold. Split its source."
                    )
                steps = np.nan_to_num(block).clip(-1, 1) * 32768
                wav.writeframesraw(steps.round().clip(max=32767).astype(np.int16).tobytes())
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
        file.seek(max(0, path.stat().st_size - len(_SIGNATURE)))
        return file.read() in (b"", _SIGNATURE)
