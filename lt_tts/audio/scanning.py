"""One pass over a recording of any length, which decodes it and finds what is wrong with it."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from lt_tts.audio.files import AudioFile, Sound, UnusableAudio, open_audio, to_mono
from lt_tts.audio.truncation import is_truncated

SHORTEST_SECONDS = 0.1

_RATES = range(1000, 768_001)
_SILENT_PEAK = 1e-3  # -60 dB
_FULL_SCALE, _FAR_OVER_FULL_SCALE = 0.99, 8.0
_LEAST_CLIPPED_SAMPLES = 10  # fewer are the peaks of normalised audio
_OVERSHOOT_SECONDS = 0.5  # by which a span may end after its file, as in Kaldi
_USUAL_RATES = (8000, 11_025, 16_000, 22_050)
_LOSSY_CUT_OFF_RATE = 16_000  # an encoder drops the highest frequencies by design
# Half-seconds of natural speech reached 35 dB; whole sentences that were upsampled, 46 or more.
_HIGH_CLIFF_DB, _LOW_CLIFF_DB, _EVEN_DB = 40, 20, 1.5
_WINDOW, _WINDOWS_PER_BLOCK = 512, 128


class Scan(NamedTuple):
    seconds: float
    rate: int
    clipped: float  # the share of its samples
    upsampled_from: int  # 0 if it seems not to be


def scan(
    path: Path,
    span: tuple[float, float | None] | None = None,
    rate: int | None = None,
    write: Callable[[np.ndarray], object] = lambda samples: None,
) -> Scan:
    """Hands mono blocks at `rate` to `write`. Raises UnusableAudio."""
    with open_audio(path) as file:
        if file.samplerate not in _RATES:
            raise UnusableAudio(path, f"claims a rate of {file.samplerate} Hz. Export it again.")
        tally, resampler = (
            _Tally(file.samplerate, is_lossy=file.format in ("MP3", "OGG", "MEDIA")),
            None,
        )
        if rate not in (None, file.samplerate):
            resampler = soxr.ResampleStream(file.samplerate, rate, 1)
        for block in _part(file, *span) if span else file.stream():
            mono = to_mono(block)
            tally.add(block, mono)
            write(resampler.resample_chunk(mono) if resampler else mono)
        if resampler:
            write(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        if is_truncated(file, None if span else tally.frames):
            raise UnusableAudio(path, "is truncated: its end is missing. Copy or export it again.")
    if fault := tally.fault():
        raise UnusableAudio(path, fault)
    return tally.result()


def _part(file: AudioFile, start: float, end: float | None) -> Iterator[np.ndarray]:
    rate = file.samplerate
    first = place = round(start * rate)
    if first < file.frames:
        file.skip_to(first)
        for block in file.stream(None if end is None else round(end * rate) - first):
            place += len(block)
            yield block
    if place == first or place / rate < (end or 0) - _OVERSHOOT_SECONDS:
        fault = f"ends before {end or start:g} seconds. Mend the times, which are in seconds."
        raise UnusableAudio(file.path, fault)


class _Tally:
    def __init__(self, rate: int, is_lossy: bool) -> None:
        self._rate, self.frames = rate, 0
        highest = min(rate / 1.3, _LOSSY_CUT_OFF_RATE if is_lossy else rate)
        self._earlier_rates = [usual for usual in _USUAL_RATES if usual <= highest]
        self._samples = self._clipped = 0
        self._peak = self._swing = self._mono_swing = 0.0
        self._spectrum = np.zeros(_WINDOW // 2 + 1)

    def add(self, block: np.ndarray, mono: np.ndarray) -> None:
        self.frames += len(block)
        self._samples += block.size
        low, high = float(mono.min()), float(mono.max())
        self._mono_swing = max(self._mono_swing, (high - low) / 2)  # a constant is silence too
        if block.shape[1] > 1:
            low, high = float(block.min()), float(block.max())
        self._swing = max(self._swing, (high - low) / 2)
        self._peak = max(self._peak, high, -low)
        if max(high, -low) >= _FULL_SCALE:
            self._clipped += int(np.count_nonzero(np.abs(block) >= _FULL_SCALE))
        if self._earlier_rates and self._peak < _FAR_OVER_FULL_SCALE:
            windows = mono[: len(mono) // _WINDOW * _WINDOW].reshape(-1, _WINDOW)
            chosen = windows[:: 1 + len(windows) // _WINDOWS_PER_BLOCK]
            self._spectrum += (np.abs(np.fft.rfft(chosen * _taper())) ** 2).sum(axis=0)

    def fault(self) -> str | None:
        seconds = self.frames / self._rate
        if not self.frames:
            return "holds no samples. Replace it or remove it."
        if seconds < SHORTEST_SECONDS - 1 / self._rate:
            return f"is too short, at {seconds:.3f} seconds. Replace it or remove it."
        if self._peak >= _FAR_OVER_FULL_SCALE:
            return f"peaks at {self._peak:.0f}, and full scale is 1. Scale it down and export it."
        if self._mono_swing < self._swing / 50 > _SILENT_PEAK / 50:
            return "is silent in mono, since its channels cancel. Export one channel."
        if self._mono_swing < _SILENT_PEAK:
            return "is silent: it stays under -60 dB. Replace it or remove it."
        return None

    def result(self) -> Scan:
        clipped = self._clipped / self._samples if self._clipped >= _LEAST_CLIPPED_SAMPLES else 0.0
        return Scan(self.frames / self._rate, self._rate, clipped, self._upsampled_from())

    def _upsampled_from(self) -> int:
        """A resampler leaves a cliff at half the old rate: a high one, or down to an even floor."""
        decibels = 10 * np.log10(self._spectrum + 1e-20)
        for rate in self._earlier_rates:
            edge = rate / self._rate * _WINDOW / 2
            below = np.sort(decibels[int(0.75 * edge) : int(0.9 * edge) + 1])
            above = np.sort(decibels[int(1.17 * edge) + 1 : int(1.4 * edge) + 2])
            drop = below[len(below) // 2] - above[len(above) // 2]
            if drop > _HIGH_CLIFF_DB or (
                drop > _LOW_CLIFF_DB and np.std(decibels[int(1.17 * edge) + 1 : -2]) < _EVEN_DB
            ):
                return rate
        return 0


@cache
def _taper() -> np.ndarray:
    return np.hanning(_WINDOW).astype(np.float32) ** 2


def read_span(path: Path, span: tuple[float, float | None] | None) -> Sound:
    blocks: list[np.ndarray] = []
    rate = scan(path, span, write=blocks.append).rate
    return Sound(np.concatenate(blocks), rate)
