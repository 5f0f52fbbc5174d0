"""Mono audio in a compressed format, by FFmpeg."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# The container, the codec and its bits a second.
CODECS = {
    "flac": ("flac", "flac", None),
    "mp3": ("mp3", "libmp3lame", 64_000),
    "opus": ("ogg", "libopus", 48_000),
    "ogg": ("ogg", "libopus", 48_000),
    "aac": ("adts", "aac", 64_000),
    "m4a": ("ipod", "aac", 64_000),
}


def as_pcm(block: np.ndarray) -> np.ndarray:
    steps = np.nan_to_num(block).clip(-1, 1) * 32768
    return steps.round().clip(max=32767).astype("<i2")


def encode(
    file: Any, name: str, blocks: Iterable[np.ndarray], rate: int, comment: str = "lt_tts"
) -> Iterator[None]:
    """Writes to `file`, which need not seek, and yields after each block."""
    import av

    container_name, codec, bit_rate = CODECS[name]
    rates = av.Codec(codec, "w").audio_rates or [rate]
    usable_rate = min((each for each in rates if each >= rate), default=max(rates))
    # The same audio then gives the same bytes, and an Ogg page is sent as soon as it is full.
    options = {"fflags": "+bitexact", "flush_packets": "1", "page_duration": "100000"}
    with av.open(file, "w", container_name, container_options=options) as container:
        track: Any = container.add_stream(codec, usable_rate, layout="mono")
        container.metadata["comment"] = comment
        if bit_rate:
            track.bit_rate = bit_rate
        place = 0
        for block in filter(len, blocks):
            frame = av.AudioFrame.from_ndarray(as_pcm(block)[None], "s16", "mono")
            frame.sample_rate, frame.pts, place = rate, place, place + len(block)
            container.mux(track.encode(frame))
            yield
        container.mux(track.encode(None))
    yield
