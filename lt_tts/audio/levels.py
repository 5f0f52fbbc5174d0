"""Measuring loudness and finding leading and trailing silence, one block at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

_FRAME_SECONDS = 0.01
_MARGIN_SECONDS = 0.05
# The two K-weighting filters of ITU-R BS.1770, as (numerator, denominator) at 48 kHz.
_K_WEIGHTING = (
    (
        (1.53512485958697, -2.69169618940638, 1.19839281085285),
        (1, -1.69065929318241, 0.73248077421585),
    ),
    ((1, -2, 1), (1, -1.99004745483398, 0.99007225036621)),
)
_ABSOLUTE_GATE_POWER = 10 ** (-6.9309)  # -70 LUFS


def find_nonsilent_span(blocks: Iterable[np.ndarray], rate: int, top_db: float) -> tuple[int, int]:
    """Return the start and end, in samples, of the audio between leading and trailing silence.

    Args:
        blocks: Consecutive mono waveforms, each of shape (samples,).
        rate: The sample rate in Hz.
        top_db: A frame is silent if it is this many decibels below the loudest frame.

    Returns:
        The span with a margin at both ends. Its end may be beyond the end of the audio.
    """
    frame_size = round(_FRAME_SECONDS * rate)
    margin = round(_MARGIN_SECONDS * rate)
    powers = np.concatenate([frames.var(axis=1) for frames in _split_frames(blocks, frame_size)])
    loud_frames = np.flatnonzero(powers >= powers.max() * 10 ** (-top_db / 10))
    start = max(0, int(loud_frames[0]) * frame_size - margin)
    end = int(loud_frames[-1] + 1) * frame_size + margin
    return start, end


def limit_peak(samples: np.ndarray) -> np.ndarray:
    """Attenuate a waveform that exceeds full scale, so that it is not clipped."""
    return samples / np.float32(max(1.0, np.abs(samples).max()))


def loudness(blocks: Iterable[np.ndarray], rate: int) -> float:
    """Compute the integrated loudness of mono audio in LUFS, as ITU-R BS.1770 defines it.

    The filters are applied to the spectrum of each frame, so the audio is never held in memory.
    """
    return gated_loudness(weighted_powers(blocks, rate))


def weighted_powers(blocks: Iterable[np.ndarray], rate: int) -> np.ndarray:
    """Return the K-weighted power of each 100 ms frame of mono audio."""
    frame_size = round(rate / 10)
    frequencies = np.abs(np.fft.fftfreq(frame_size, 1 / rate))[: frame_size // 2 + 1]
    z = np.exp(2j * np.pi * np.minimum(frequencies, 24_000) / 48_000)
    gains = [np.abs(np.polyval(b, z) / np.polyval(a, z)) ** 2 for b, a in _K_WEIGHTING]
    weights = 2 * gains[0] * gains[1] / frame_size**2
    return np.concatenate(
        [np.abs(np.fft.rfft(frames)) ** 2 @ weights for frames in _split_frames(blocks, frame_size)]
    )


def gated_loudness(frame_powers: np.ndarray) -> float:
    """Return the loudness, in LUFS, of audio with these `weighted_powers`. Pauses do not count."""
    # The standard measures windows of 400 ms, which is four frames.
    window = min(4, len(frame_powers))
    powers = np.convolve(frame_powers, np.full(window, 1 / window), mode="valid")
    # The absolute gate is lowered for a very quiet recording, so that it still has a loudness.
    powers = powers[powers >= min(_ABSOLUTE_GATE_POWER, powers.max() / 10)]
    powers = powers[powers >= powers.mean() / 10]
    return float(10 * np.log10(powers.mean() + 1e-20) - 0.691)


def _split_frames(blocks: Iterable[np.ndarray], frame_size: int) -> Iterator[np.ndarray]:
    """Yield arrays of shape (frames, frame_size). The last frame is padded with zeros."""
    buffer = np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        end = len(buffer) // frame_size * frame_size
        yield buffer[:end].reshape(-1, frame_size)
        buffer = buffer[end:]
    if len(buffer):
        yield np.pad(buffer, (0, frame_size - len(buffer)))[None]
