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
    spectra = np.fft.rfft(frames * np.hanning(window).astype(np.float32))
    return spectra.real**2 + spectra.imag**2 + _MIN_POWER


def measure_speech_power(powers: np.ndarray) -> float:
    """Return the mean power of the frames of a spectrogram, (frames, bins), that are not pauses."""
    totals = powers.sum(axis=1)
    return float(totals[totals > totals.mean() / 10].mean())


def build_triangular_filters(edges: np.ndarray, window: int) -> np.ndarray:
    """Return filters, (window // 2 + 1, len(edges) - 2), that peak at the inner `edges`, in Hz."""
    frequencies = np.fft.rfftfreq(window, 1 / RATE)
    filters = [
        np.interp(frequencies, corners, (0, 1, 0)) for corners in sliding_window_view(edges, 3)
    ]
    return np.array(filters, np.float32).T


def smooth(values: np.ndarray, frames: int) -> np.ndarray:
    """Return the mean of each run of `frames` rows."""
    return sliding_window_view(values, frames, axis=0).mean(axis=-1)


def to_decibels(power: np.ndarray) -> np.ndarray:
    """Convert powers to decibels."""
    return 10 * np.log10(power)
