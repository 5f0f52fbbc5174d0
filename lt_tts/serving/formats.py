"""Audio as the bytes of a stream, in the formats of OpenAI's speech route."""

import struct
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from lt_tts.audio.encoders import as_pcm, encode

MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
_PCM_RATE = 24_000  # it has no header, so the route fixes its rate
_UNKNOWN_SIZE = 0xFFFFFFFF


class _Pipe(list):
    def write(self, data: bytes) -> int:
        self.append(bytes(data))
        return len(data)


def encoded(name: str, blocks: Iterable[np.ndarray], rate: int) -> Iterator[bytes]:
    """A piece for each block, and perhaps one more."""
    if name == "pcm":
        yield from (as_pcm(soxr.resample(block, rate, _PCM_RATE)).tobytes() for block in blocks)
    elif name == "wav":
        header = struct.pack("<4sI8sI", b"RIFF", _UNKNOWN_SIZE, b"WAVEfmt ", 16)
        header += struct.pack("<HHIIHH4sI", 1, 1, rate, 2 * rate, 2, 16, b"data", _UNKNOWN_SIZE)
        for block in blocks:
            yield header + as_pcm(block).tobytes()
            header = b""
    else:
        for _ in encode(pipe := _Pipe(), name, blocks, rate):
            yield b"".join(pipe)
            pipe.clear()
