"""The spectrograms that the estimators share."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

#: The sample rate at which clips are analyzed.
RATE = 16_000

# This keeps the logarithm of digital silence finite.
_MIN_POWER = 1e-14


def compute_powers(samples: np.ndarray, window: int, hop: int) -> np.ndarray:
    """Return the power spectrogram, (frames, window // 2 + 1), of at least `window` samples."""
    frames = sliding_window_view(samples, window)[::hop]
    return np.abs(np.fft.rfft(frames * np.hanning(window).astype(np.float32))) ** 2 + _MIN_POWER


def smooth(values: np.ndarray, frames: int) -> np.ndarray:
    """Return the mean of each run of `frames` rows."""
    return sliding_window_view(values, frames, axis=0).mean(axis=-1)


def to_decibels(power: np.ndarray) -> np.ndarray:
    """Convert powers to decibels."""
    return 10 * np.log10(power)
