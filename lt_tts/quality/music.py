"""Finding music by its notes.

An instrument holds a note's frequency and level. The harmonics of speech always glide, their echo
fades, and a hum never stops, so none of those count. Drums, and notes with vibrato, are missed.
"""

import numpy as np

from lt_tts.quality.spectra import RATE, compute_powers, measure_speech_power, smooth, to_decibels

_WINDOW = 2048
_HOP = 320
_BIN_HZ = RATE / _WINDOW
# Notes are looked for from about 100 Hz to 5 kHz.
_BINS = slice(12, 640)

# A note is a peak that lasts this many frames, which span 0.37 seconds,
_NOTE_FRAMES = 13
# in which its frequency and its level stay within these ranges,
_MAX_DRIFT_HZ = 3
_MAX_FADE_DB = 12
# and it stands this far above the mean level of this many bins around it.
_MIN_PROMINENCE_DB = 6
_NEIGHBORHOOD_BINS = 11
# It starts this far above the floor of its own bin, which a hum does not,
_MIN_RISE_DB = 6
_FLOOR_PERCENTILE = 10
# and no further below the speech than this.
_MIN_LEVEL_DB = -70
# A voice's low harmonics glide by the fewest hertz, so notes below this count for less.
_FULL_WEIGHT_HZ = 1000


def estimate_notes(samples: np.ndarray) -> float:
    """Return the mean number of notes that sound at a time. The samples are at `RATE`."""
    powers = compute_powers(samples, _WINDOW, _HOP)
    all_levels = to_decibels(powers[:, _BINS] / measure_speech_power(powers))
    below, levels, above = all_levels[:, :-2], all_levels[:, 1:-1], all_levels[:, 2:]
    is_peak = (levels > below) & (levels >= above)

    # A parabola through three bins places a peak between them. It may move to an adjacent bin.
    offsets = (below - above) / (2 * np.minimum(below - 2 * levels + above, -1e-6))
    bin_hertz = (_BINS.start + 1 + np.arange(levels.shape[1])) * _BIN_HZ
    hertz = np.pad(np.where(is_peak, bin_hertz + offsets * _BIN_HZ, np.nan), ((0, 0), (1, 1)))
    hertz = np.fmax(hertz[:, 1:-1], np.fmax(hertz[:, :-2], hertz[:, 2:]))

    padded = np.pad(levels.T, ((_NEIGHBORHOOD_BINS // 2,), (0,)), mode="reflect")
    prominence = levels - smooth(padded, _NEIGHBORHOOD_BINS).T
    floor = np.percentile(levels, _FLOOR_PERCENTILE, axis=0)
    may_start = is_peak & (levels > np.maximum(floor + _MIN_RISE_DB, _MIN_LEVEL_DB))
    # Comparing only the two ends rules out most peaks at little cost.
    last = _NOTE_FRAMES - 1
    ends_match = np.abs(hertz[last:] - hertz[:-last]) < _MAX_DRIFT_HZ
    starts, bins = np.nonzero(may_start[:-last] & ends_match)

    track = (starts[:, None] + np.arange(_NOTE_FRAMES), bins[:, None])
    is_note = (
        (np.ptp(hertz[track], axis=1) < _MAX_DRIFT_HZ)
        & (np.ptp(levels[track], axis=1) < _MAX_FADE_DB)
        & (prominence[track].mean(axis=1) > _MIN_PROMINENCE_DB)
    )
    weights = np.minimum(1, bin_hertz[bins[is_note]] / _FULL_WEIGHT_HZ)
    return float(weights.sum() / len(levels))
