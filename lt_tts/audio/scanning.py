"""Decoding a recording of any length in one pass, while checking it for defects."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import soxr

from lt_tts.audio.decoders import AudioFile, UnusableAudio, is_truncated
from lt_tts.audio.embedded import AudioSource
from lt_tts.audio.files import Sound, open_audio, to_mono

TRUNCATED = "is truncated: its end is missing. Copy or export it again."

_MIN_SECONDS = 0.1
_VALID_RATES = range(1000, 768_001)
_SILENCE_AMPLITUDE = 1e-3  # -60 dB
_FULL_SCALE = 0.99
_MAX_PEAK = 8.0
# Peak-normalized audio has a few samples at full scale without being clipped.
_MIN_CLIPPED_SAMPLES = 10
# As in Kaldi, a span may end this long after its file does.
_MAX_OVERSHOOT_SECONDS = 0.5

# The settings below detect audio that was upsampled from one of these rates.
_COMMON_RATES = (8000, 11_025, 16_000, 22_050)
# Lossy encoders drop the highest frequencies by design, so higher rates are not tested for them.
_MAX_LOSSY_SOURCE_RATE = 16_000
# Half-second excerpts of natural speech drop by up to 35 dB, and upsampled sentences by 46 or more.
_LARGE_DROP_DB = 40
_SMALL_DROP_DB = 20
_FLAT_FLOOR_STD_DB = 1.5
_WINDOW = 512
_WINDOWS_PER_BLOCK = 128


class Scan(NamedTuple):
    """The measurements of a usable recording.

    Args:
        seconds: The duration.
        rate: The file's sample rate in Hz.
        clipped: The fraction of samples that are clipped.
        upsampled_from: The rate that the audio seems to have been upsampled from, or 0.
    """

    seconds: float
    rate: int
    clipped: float
    upsampled_from: int


def scan(
    path: AudioSource,
    span: tuple[float, float | None] | None = None,
    rate: int | None = None,
    write: Callable[[np.ndarray], object] = lambda samples: None,
) -> Scan:
    """Decode a recording, check it and return its measurements.

    Args:
        path: The audio file.
        span: The start and end to read, in seconds. An end of None is the end of the file.
        rate: The sample rate of the blocks that `write` receives. The default is the file's.
        write: A function that is called with each block of mono samples.

    Raises:
        UnusableAudio: If the recording is unreadable, truncated, silent or too short.
    """
    with open_audio(path) as file:
        require_valid_rate(file)
        statistics = _Statistics(file.samplerate, is_lossy=file.format in ("MP3", "OGG", "MEDIA"))
        resampler = None
        if rate not in (None, file.samplerate):
            resampler = soxr.ResampleStream(file.samplerate, rate, 1)

        blocks = _stream_span(file, *span) if span else file.stream()
        for block in blocks:
            mono = to_mono(block)
            statistics.update(block, mono)
            write(resampler.resample_chunk(mono) if resampler else mono)
        if resampler:
            write(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        if is_truncated(file, None if span else statistics.frames):
            raise UnusableAudio(path, TRUNCATED)
    if reason := statistics.find_defect():
        raise UnusableAudio(path, reason)
    return statistics.compute()


def read_span(path: AudioSource, span: tuple[float, float | None] | None) -> Sound:
    """Read and check a span of a recording, or all of it if `span` is None."""
    blocks: list[np.ndarray] = []
    rate = scan(path, span, write=blocks.append).rate
    return Sound(np.concatenate(blocks), rate)


def require_valid_rate(file: AudioFile) -> None:
    """Raise `UnusableAudio` if a file's header states an impossible sample rate."""
    if file.samplerate not in _VALID_RATES:
        raise UnusableAudio(file.path, f"claims a rate of {file.samplerate} Hz. Export it again.")


def find_length_defect(frames: int, rate: int) -> str | None:
    """Return the reason why a recording of this length is unusable, or None if it is usable."""
    if not frames:
        return "holds no samples. Replace it or remove it."
    if frames / rate < _MIN_SECONDS - 1 / rate:
        return f"is too short, at {frames / rate:.3f} seconds. Replace it or remove it."
    return None


def find_level_defect(peak: float, amplitude: float, mono_amplitude: float) -> str | None:
    """Return the reason why a recording with these levels is unusable, or None if it is usable.

    Args:
        peak: The largest absolute value in any channel.
        amplitude: Half of the peak-to-peak range of all channels.
        mono_amplitude: The same for the average of the channels.
    """
    if peak >= _MAX_PEAK:
        return f"peaks at {peak:.0f}, and full scale is 1. Scale it down and export it."
    if amplitude > _SILENCE_AMPLITUDE and mono_amplitude < amplitude / 50:
        return "is silent in mono, since its channels cancel. Export one channel."
    if mono_amplitude < _SILENCE_AMPLITUDE:
        return "is silent: it stays under -60 dB. Replace it or remove it."
    return None


def _stream_span(file: AudioFile, start: float, end: float | None) -> Iterator[np.ndarray]:
    """Yield the blocks from `start` to `end` seconds, and fail if the file ends too soon."""
    rate = file.samplerate
    start_frame = round(start * rate)
    position = start_frame
    if start_frame < file.frames:
        file.skip_to(start_frame)
        max_frames = None if end is None else round(end * rate) - start_frame
        for block in file.stream(max_frames):
            position += len(block)
            yield block
    if position == start_frame or position / rate < (end or 0) - _MAX_OVERSHOOT_SECONDS:
        reason = f"ends before {end or start:g} seconds. Correct the times, which are in seconds."
        raise UnusableAudio(file.path, reason)


class _Statistics:
    """Running statistics of a recording's levels and spectrum."""

    def __init__(self, rate: int, is_lossy: bool) -> None:
        self.frames = 0
        self._rate = rate
        max_source_rate = min(rate / 1.3, _MAX_LOSSY_SOURCE_RATE if is_lossy else rate)
        self._source_rates = [common for common in _COMMON_RATES if common <= max_source_rate]
        self._samples = 0
        self._clipped_samples = 0
        self._peak = 0.0
        # An amplitude is half of the peak-to-peak range, so that a constant counts as silence.
        self._amplitude = 0.0
        self._mono_amplitude = 0.0
        self._spectrum = np.zeros(_WINDOW // 2 + 1)

    def update(self, block: np.ndarray, mono: np.ndarray) -> None:
        """Add a block of shape (frames, channels) and its mono mix."""
        self.frames += len(block)
        self._samples += block.size
        low = float(mono.min())
        high = float(mono.max())
        self._mono_amplitude = max(self._mono_amplitude, (high - low) / 2)
        if block.shape[1] > 1:
            low = float(block.min())
            high = float(block.max())
        self._amplitude = max(self._amplitude, (high - low) / 2)
        self._peak = max(self._peak, high, -low)
        if max(high, -low) >= _FULL_SCALE:
            self._clipped_samples += int(np.count_nonzero(np.abs(block) >= _FULL_SCALE))
        if self._source_rates and self._peak < _MAX_PEAK:
            windows = mono[: len(mono) // _WINDOW * _WINDOW].reshape(-1, _WINDOW)
            windows = windows[:: 1 + len(windows) // _WINDOWS_PER_BLOCK]
            self._spectrum += (np.abs(np.fft.rfft(windows * _window_function())) ** 2).sum(axis=0)

    def find_defect(self) -> str | None:
        """Return the reason why the recording is unusable, or None if it is usable."""
        return find_length_defect(self.frames, self._rate) or find_level_defect(
            self._peak, self._amplitude, self._mono_amplitude
        )

    def compute(self) -> Scan:
        """Return the measurements of all the blocks so far."""
        clipped = 0.0
        if self._clipped_samples >= _MIN_CLIPPED_SAMPLES:
            clipped = self._clipped_samples / self._samples
        return Scan(self.frames / self._rate, self._rate, clipped, self._detect_source_rate())

    def _detect_source_rate(self) -> int:
        """Return the rate that the audio was upsampled from, or 0 if there is no sign of that.

        Upsampling leaves a drop in the spectrum at half of the old rate. The drop is either large,
        or smaller and followed by a flat noise floor.
        """
        decibels = 10 * np.log10(self._spectrum + 1e-20)
        for rate in self._source_rates:
            nyquist_bin = rate / self._rate * _WINDOW / 2
            stopband_start = int(1.17 * nyquist_bin) + 1
            below = np.sort(decibels[int(0.75 * nyquist_bin) : int(0.9 * nyquist_bin) + 1])
            above = np.sort(decibels[stopband_start : int(1.4 * nyquist_bin) + 2])
            drop = below[len(below) // 2] - above[len(above) // 2]
            if drop > _LARGE_DROP_DB:
                return rate
            if drop > _SMALL_DROP_DB and np.std(decibels[stopband_start:-2]) < _FLAT_FLOOR_STD_DB:
                return rate
        return 0


@cache
def _window_function() -> np.ndarray:
    return np.hanning(_WINDOW).astype(np.float32) ** 2
