"""Audio files that are stored inside another file, such as a tar, or in memory."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO


@dataclass(frozen=True, eq=False)
class EmbeddedAudio:
    """An audio file without a path of its own. The decoders accept one in place of a `Path`.

    Args:
        name: What messages call it.
        open_bytes: Returns a new seekable file of its bytes.
    """

    name: str
    open_bytes: Callable[[], BinaryIO]

    @classmethod
    def from_bytes(cls, name: str, content: bytes) -> "EmbeddedAudio":
        """Return the audio file that consists of `content`."""
        return cls(name, lambda: io.BytesIO(content))

    @classmethod
    def from_range(cls, name: str, path: str, offset: int, size: int) -> "EmbeddedAudio":
        """Return the audio file that takes `size` bytes of `path`, which are read on demand."""
        return cls(name, lambda: io.BufferedReader(_FileRange(path, offset, size)))

    def open(self, mode: str = "rb") -> BinaryIO:
        """Open the bytes for reading, as `Path.open` does."""
        return self.open_bytes()

    def __str__(self) -> str:
        return self.name


#: Anything that `open_audio` can open.
AudioSource = Path | EmbeddedAudio


class _FileRange(io.RawIOBase):
    """A range of a file's bytes, as a file of its own."""

    def __init__(self, path: str, offset: int, size: int) -> None:
        self._file = io.FileIO(path)
        self._offset = offset
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset + self._position)
        count = self._file.readinto(memoryview(buffer)[: max(0, self._size - self._position)])
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def checksum_source(source: AudioSource) -> int:
    """Return the checksum of an audio file, without holding all of it in memory."""
    with source.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])  # type: ignore[call-overload]
