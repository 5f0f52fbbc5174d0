"""Estimating the signal-to-noise ratio from the floor of each frequency band.

Speech leaves every band empty now and then, even within a sentence, and noise does not. A low
quantile of a band's power over time is therefore the noise in it (Stahl, Fischer and Bippus, 2000).
"""

import numpy as np

from lt_tts.quality.spectra import compute_powers, measure_speech_power, smooth, to_decibels

_WINDOW = 512
_HOP = 160
# Pairs of these bins form bands of 62.5 Hz, from about 50 Hz to 7.5 kHz.
_BINS = slice(2, 242)
# The ear is far less sensitive to the first band, which holds rumble and the lowest tone of a hum.
_RUMBLE_WEIGHT = 0.2
_SMOOTHING_FRAMES = 8
_FLOOR_PERCENTILE = 5
# The mean power of Gaussian noise is this many times its floor.
_FLOOR_TO_MEAN = 2.0

# The bands below 670 Hz hold the voice's first harmonics, which may never stop in a trimmed clip.
_PITCH_BANDS = 10
# Steady noise stays within this ratio of its floor for this percentage of the time.
_STEADY_RATIO = 2.0
_STEADY_PERCENTILE = 25
# In a pause, the bands below 3 kHz are on average this close to their floors, all at once.
_PAUSE_BANDS = 48
_PAUSE_DB = 4
_MIN_PAUSE_FRAMES = 9

_SNR_RANGE_DB = (-10.0, 70.0)


def estimate_snr(samples: np.ndarray) -> float:
    """Return how far the noise is below the speech, in decibels. The samples are at `RATE`."""
    powers = compute_powers(samples, _WINDOW, _HOP)[:, _BINS]
    bands = powers.reshape(len(powers), -1, 2).sum(axis=2)
    bands[:, 0] *= _RUMBLE_WEIGHT
    smoothed = smooth(bands, _SMOOTHING_FRAMES)
    floor, upper = np.percentile(smoothed, [_FLOOR_PERCENTILE, _STEADY_PERCENTILE], axis=0)

    # The floor of a pitch band is noise only if the clip has pauses, and the band rests on it.
    rise = to_decibels(smoothed / floor)[:, :_PAUSE_BANDS].clip(min=0).mean(axis=1)
    has_pauses = np.count_nonzero(rise < _PAUSE_DB) >= _MIN_PAUSE_FRAMES
    steadiness = np.minimum(1, _STEADY_RATIO * floor / upper) ** 3
    floor[:_PITCH_BANDS] *= steadiness[:_PITCH_BANDS] * has_pauses
    noise = _FLOOR_TO_MEAN * floor.sum()

    ratio = np.maximum(measure_speech_power(bands) / noise - 1, 1e-6)
    return float(np.clip(to_decibels(ratio), *_SNR_RANGE_DB))
