"""Finding clipped samples, even in audio that was turned down or lossily encoded afterward.

The larger an amplitude is, the rarer it is in speech. Clipping instead piles samples up at one
amplitude. A change of level moves the pile, and an encoder or a resampler widens it.
"""

import numpy as np

_BINS = 200
# The widths of the piles that are looked for, in bins. The first finds unaltered clipping.
_PILE_WIDTHS = (1, 4, 12, 24)
_LOWEST_PILE_BIN = 110
# A pile has this many times the samples of the same range below it. A sine's crest has 2.4 times.
_MIN_PILE_RATIO = 3
# This many more rule out chance, and the few samples at the peak of normalized audio.
_MIN_EXCESS_SAMPLES = 12


def estimate_clipping(samples: np.ndarray) -> float:
    """Return the fraction of the samples that are clipped."""
    return (_count_piled_up(samples) + _count_piled_up(-samples)) / len(samples)


def _count_piled_up(samples: np.ndarray) -> int:
    """Return the number of samples that were clipped on the positive side."""
    peak = float(samples.max())
    if peak <= 0:
        return 0
    bins = np.minimum(samples[samples > 0] / peak * _BINS, _BINS - 1).astype(np.intp)
    counts = np.bincount(bins, minlength=_BINS + max(_PILE_WIDTHS))
    at_least = np.cumsum(counts[::-1])[::-1]
    starts = np.arange(_LOWEST_PILE_BIN, _BINS)
    for width in _PILE_WIDTHS:
        pile = at_least[starts] - at_least[starts + width]
        below = at_least[starts - width] - at_least[starts]
        above = at_least[starts + width]
        excess = pile - _MIN_PILE_RATIO * np.maximum(below, above)
        if excess.max() >= _MIN_EXCESS_SAMPLES:
            return int(at_least[starts[excess.argmax()]])
    return 0
