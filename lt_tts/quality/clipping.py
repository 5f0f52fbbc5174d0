"""Finding clipped samples, even in audio that was turned down or lossily encoded afterward.

The larger an amplitude is, the rarer it is in speech. Clipping instead piles samples up at one
amplitude. A change of level moves the pile, and an encoder or a resampler widens it.
"""

import math

import numpy as np

_BINS = 200
# The widths of the piles that are looked for, in bins. The first finds unaltered clipping.
_PILE_WIDTHS = (1, 4, 12, 24)
_LOWEST_PILE_BIN = 110
# A pile has this many times the samples of the same range below it. A sine's crest has 2.4 times.
_MIN_PILE_RATIO = 3
# This many more rule out chance, and the few samples at the peak of normalized audio.
_MIN_EXCESS_SAMPLES = 12
# With fewer distinct amplitudes in the upper half of the range, every one of them is a pile.
_MIN_OCCUPIED_BINS = 16

# After lossy encoding, a pile shows only as a large share of samples within this ratio of the peak.
_NEAR_PEAK_RATIO = 1.1
_PEAK_PERCENTILE = 99
# A sentence has under 3% of its samples there, and a pure tone 27%.
_BLURRED_PILE_SHARES = (0.033, 0.25)


def estimate_clipping(samples: np.ndarray, is_sentence: bool) -> float:
    """Return the fraction of the samples that are clipped.

    Args:
        samples: The waveform, of shape (samples,).
        is_sentence: Whether it is long enough to vary in level. A single vowel has many crests of
            one height, which look like a blurred pile.
    """
    piled_up = (_count_piled_up(samples) + _count_piled_up(-samples)) / len(samples)
    if not is_sentence:
        return piled_up
    amplitudes = np.abs(samples - samples.mean())
    near_peak = np.mean(amplitudes > np.percentile(amplitudes, _PEAK_PERCENTILE) / _NEAR_PEAK_RATIO)
    fewest, most = _BLURRED_PILE_SHARES
    # A pile that was found whole gives the more exact figure.
    if fewest < near_peak < most and piled_up < near_peak / 4:
        return float(near_peak)
    return piled_up


def _count_piled_up(samples: np.ndarray) -> int:
    """Return the number of samples that were clipped on the positive side."""
    peak = float(samples.max())
    if peak <= 0:
        return 0
    bins = np.minimum(samples[samples > 0] / peak * _BINS, _BINS - 1).astype(np.intp)
    counts = np.bincount(bins, minlength=_BINS + max(_PILE_WIDTHS))
    at_least = np.cumsum(counts[::-1])[::-1]
    starts = np.arange(_LOWEST_PILE_BIN, _BINS)
    # Coarse quantization, as in quiet 8-bit audio, leaves empty bins that a range has to span.
    occupied = np.count_nonzero(counts[_BINS // 2 :])
    if occupied < _MIN_OCCUPIED_BINS:
        return 0
    for width in np.maximum(_PILE_WIDTHS, math.ceil(_BINS / 2 / occupied)):
        pile = at_least[starts] - at_least[starts + width]
        below = at_least[starts - width] - at_least[starts]
        above = at_least[starts + width]
        excess = pile - _MIN_PILE_RATIO * np.maximum(below, above)
        if excess.max() >= _MIN_EXCESS_SAMPLES:
            return int(at_least[starts[excess.argmax()]])
    return 0
