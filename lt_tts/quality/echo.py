"""Estimating a room's echo from the fastest decays in speech.

A voice often stops abruptly, but its sound cannot die away faster than the room lets it. The
steepest falls in level therefore belong to the room. They are measured over their first 100 ms,
so a microphone near the mouth, which picks up little of the room, gets a shorter time than the
room's RT60.
"""

import numpy as np

from lt_tts.quality.spectra import RATE, compute_powers, smooth, to_decibels

_WINDOW = 512
_HOP = 80
# The edges of the bands, in bins. They span 190 to 3,400 Hz, which even a telephone has.
_BAND_EDGES = (6, 10, 14, 19, 25, 32, 40, 50, 62, 76, 92, 110)
_SMOOTHING_FRAMES = 4
_FALL_FRAMES = 20
_FLOOR_PERCENTILE = 5
# A fall can be seen only in a band that starts this far above its floor.
_MIN_HEADROOM_DB = 12
_MIN_BANDS = 4
_MIN_FALLS = 20
_STEEPEST_PERCENTILE = 97


def estimate_echo(samples: np.ndarray) -> float | None:
    """Return the seconds in which sound would fall by 60 dB, or None if noise hides the falls.

    The samples are at `RATE`.
    """
    powers = compute_powers(samples, _WINDOW, _HOP)
    bands = np.add.reduceat(powers[:, : _BAND_EDGES[-1]], _BAND_EDGES[:-1], axis=1)
    levels = to_decibels(smooth(bands, _SMOOTHING_FRAMES))
    floor = np.percentile(to_decibels(smooth(bands, _FALL_FRAMES)), _FLOOR_PERCENTILE, axis=0)

    before = levels[:-_FALL_FRAMES]
    after = levels[_FALL_FRAMES:]
    is_visible = before > floor + _MIN_HEADROOM_DB
    band_counts = is_visible.sum(axis=1)
    is_usable = band_counts >= _MIN_BANDS
    if np.count_nonzero(is_usable) < _MIN_FALLS:
        return None
    falls = ((before - after) * is_visible).sum(axis=1)[is_usable] / band_counts[is_usable]
    steepest = max(float(np.percentile(falls, _STEEPEST_PERCENTILE)), 1.0)
    return 60 / steepest * _FALL_FRAMES * _HOP / RATE
