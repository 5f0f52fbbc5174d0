"""MP3s that do not state their length, of which libsndfile reads only as much as it expects."""

import io
import re
from pathlib import Path
from typing import Any

_WIDEST_RATIO_OF_BIT_RATES = 20


def states_its_length(path: Path) -> bool:
    with path.open("rb") as raw:
        if (header := raw.read(10)).startswith(b"ID3"):
            raw.seek(sum(byte << 7 * place for place, byte in enumerate(header[:5:-1])), 1)
        return bool(re.search(b"Xing|Info", raw.read(48)))


class SeeminglyLonger(io.FileIO):
    """The estimate is the file's size over its first frame's, and the bit rate may fall later."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size = path.stat().st_size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return super().seek(_WIDEST_RATIO_OF_BIT_RATES * self._size + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        if self.tell() > self._size:  # it looks for a tag at the supposed end
            buffer[:] = bytes(len(buffer))
            return len(buffer)
        return super().readinto(buffer) or 0
