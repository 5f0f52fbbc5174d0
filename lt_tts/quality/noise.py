"""Estimating the signal-to-noise ratio from the floor of each frequency band.

Speech leaves every band empty now and then, even within a sentence, and noise does not. A low
quantile of a band's power over time is therefore the noise in it (Stahl, Fischer and Bippus, 2000).
"""

import numpy as np

from lt_tts.quality.spectra import compute_powers, smooth, to_decibels

_WINDOW = 512
_HOP = 160
# Pairs of these bins form bands of 62.5 Hz, from about 50 Hz to 7.5 kHz.
_BINS = slice(2, 242)
_SMOOTHING_FRAMES = 8
_FLOOR_PERCENTILE = 5
# The mean power of Gaussian noise is this many times its floor.
_FLOOR_TO_MEAN = 2.0

# The bands below 420 Hz hold the voice's pitch, which may sound throughout a tightly trimmed clip.
_PITCH_BANDS = 6
# Steady noise stays within this ratio of its floor for this percentage of the time.
_STEADY_RATIO = 2.0
_STEADY_PERCENTILE = 25
# In a pause, the power above the pitch bands stays within this ratio of its floor.
_PAUSE_RATIO = 2.5
_MIN_PAUSE_FRAMES = 15

_SNR_RANGE_DB = (-10.0, 70.0)


def estimate_snr(samples: np.ndarray) -> float:
    """Return how far the noise is below the speech, in decibels. The samples are at `RATE`."""
    powers = compute_powers(samples, _WINDOW, _HOP)[:, _BINS]
    bands = powers.reshape(len(powers), -1, 2).sum(axis=2)
    smoothed = smooth(bands, _SMOOTHING_FRAMES)
    floor, upper = np.percentile(smoothed, [_FLOOR_PERCENTILE, _STEADY_PERCENTILE], axis=0)

    # The floor of a pitch band is noise only if the clip has pauses, and the band rests on it.
    above_pitch = smoothed[:, _PITCH_BANDS:].sum(axis=1)
    pause_limit = _PAUSE_RATIO * np.percentile(above_pitch, _FLOOR_PERCENTILE)
    has_pauses = np.count_nonzero(above_pitch < pause_limit) >= _MIN_PAUSE_FRAMES
    steadiness = np.minimum(1, _STEADY_RATIO * floor / upper) ** 3
    floor[:_PITCH_BANDS] *= steadiness[:_PITCH_BANDS] * has_pauses
    noise = _FLOOR_TO_MEAN * floor.sum()

    totals = bands.sum(axis=1)
    active = totals[totals > totals.mean() / 10].mean()
    return float(np.clip(to_decibels(np.maximum(active / noise - 1, 1e-6)), *_SNR_RANGE_DB))
