"""Encode audio as a stream of bytes, in the formats of OpenAI's speech API."""

import io
import struct
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from lt_tts.audio.writing import encode, to_pcm16

MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
# Raw PCM has no header, so the API fixes its sample rate.
_PCM_SAMPLE_RATE = 24_000
_UNKNOWN_SIZE = 0xFFFFFFFF


class _WriteBuffer:
    """A file that cannot seek, so that an encoder writes a stream and never revises its header."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        """Return what has been written since the last call."""
        data = b"".join(self._chunks)
        self._chunks.clear()
        return data


def encode_stream(
    audio_format: str, blocks: Iterable[np.ndarray], sample_rate: int
) -> Iterator[bytes]:
    """Yield the encoded bytes of each block of mono audio, and then any that the encoder held.

    An item is empty if its block gave no bytes yet.
    """
    if audio_format == "pcm":
        # A block may end inside a word, where resampling it alone would cause a click.
        resampler = soxr.ResampleStream(sample_rate, _PCM_SAMPLE_RATE, num_channels=1)
        for block in blocks:
            yield to_pcm16(resampler.resample_chunk(block)).tobytes()
        yield to_pcm16(resampler.resample_chunk(np.zeros(0, np.float32), last=True)).tobytes()
    elif audio_format == "flac":
        # libsndfile cannot read FLAC whose header lacks the length, which is known only at the end.
        file = io.BytesIO()
        for _ in encode(file, audio_format, blocks, sample_rate):
            yield b""
        yield file.getvalue()
    elif audio_format == "wav":
        header = _wav_header(sample_rate)
        for block in blocks:
            yield header + to_pcm16(block).tobytes()
            header = b""
    else:
        buffer = _WriteBuffer()
        for _ in encode(buffer, audio_format, blocks, sample_rate):
            yield buffer.drain()


def _wav_header(sample_rate: int) -> bytes:
    """Return the header of a 16-bit mono WAV file whose length is not known yet."""
    riff = struct.pack("<4sI4s", b"RIFF", _UNKNOWN_SIZE, b"WAVE")
    # The fields: chunk size, PCM, channels, sample rate, bytes per second and per frame, and bits.
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
    return riff + layout + struct.pack("<4sI", b"data", _UNKNOWN_SIZE)
