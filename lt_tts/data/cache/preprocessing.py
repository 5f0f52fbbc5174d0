"""An utterance as training reads it: mono, resampled and, if asked, trimmed and levelled."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from lt_tts.audio.levels import loudness, sounding_span
from lt_tts.audio.scanning import Scan, scan
from lt_tts.data.utterance import Utterance

_BLOCK_SAMPLES = 1 << 19
_HIGHEST_PEAK = 0.99


@dataclass(frozen=True)
class AudioPreprocessing:
    rate: int
    trim_db: float | None = None
    loudness: float | None = None


class PreprocessedAudio:
    """A long one waits in a nameless file in `scratch`, so that memory stays bounded."""

    def __init__(self, utterance: Utterance, settings: AudioPreprocessing, scratch: Path) -> None:
        self._spool = SpooledTemporaryFile(8 * _BLOCK_SAMPLES, dir=str(scratch))  # noqa: SIM115
        try:
            self.scan: Scan = scan(utterance.audio, utterance.span, settings.rate, self._write)
        except BaseException:
            self._spool.close()
            raise
        self._start, self._end, self._gain = 0, self._spool.tell() // 4, 1.0
        #: Whether reaching the loudness would have clipped it, so that it stays quieter.
        self.is_held_back = False
        if settings.trim_db is not None:
            self._start, end = sounding_span(self._blocks(), settings.rate, settings.trim_db)
            self._end = min(self._end, end)
        if settings.loudness is not None:
            wanted = 10 ** ((settings.loudness - loudness(self._blocks(), settings.rate)) / 20)
            most = _HIGHEST_PEAK / max(float(np.abs(block).max()) for block in self._blocks())
            self._gain, self.is_held_back = min(wanted, most), wanted > most

    def drain(self) -> Iterator[np.ndarray]:
        with self._spool:
            yield from (block * self._gain for block in self._blocks())

    def _write(self, samples: np.ndarray) -> None:
        self._spool.write(samples.tobytes())

    def _blocks(self) -> Iterator[np.ndarray]:
        self._spool.seek(4 * self._start)
        for start in range(self._start, self._end, _BLOCK_SAMPLES):
            raw = self._spool.read(4 * min(_BLOCK_SAMPLES, self._end - start))
            yield np.frombuffer(raw, np.float32)
