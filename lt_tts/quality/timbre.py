"""Telling speakers apart without a model, by the mean of their mel cepstra.

A clip's mean also depends on its words. Means are therefore compared by Mahalanobis distance under
the covariance of the frames, which discounts the directions in which speech sounds differ.
"""

from collections.abc import Sequence

import numpy as np

from lt_tts.quality.spectra import RATE, build_triangular_filters, compute_powers

_WINDOW = 512
_HOP = 160
_N_MELS = 56
_N_CEPSTRA = 30
# Frames count as speech down to this share of the power of the loud ones.
_SPEECH_THRESHOLD = 1 / 300
_FLOOR = 1e-4
# This is added to each variance, so that an empty band, as in telephone speech, does not dominate.
_MIN_VARIANCE = 0.3

# The bands are evenly spaced on the mel scale, from 60 Hz to 7 kHz.
_FILTERS = build_triangular_filters(np.geomspace(760, 7700, _N_MELS + 2) - 700, _WINDOW)
_FILTERS /= _FILTERS.sum(axis=0)
# This orthonormal DCT leaves out the first cepstrum, which is the level.
_COSINES = np.sqrt(2 / _N_MELS) * np.cos(
    np.pi / _N_MELS * np.outer(np.arange(_N_MELS) + 0.5, np.arange(1, _N_CEPSTRA + 1))
)
_UPPER_TRIANGLE = np.triu_indices(_N_CEPSTRA)


def summarize_timbre(samples: np.ndarray) -> bytes:
    """Return the seconds of speech, and the mean and covariance of its cepstra, as float16.

    The samples are at `RATE`.
    """
    mels = compute_powers(samples, _WINDOW, _HOP) @ _FILTERS
    totals = mels.sum(axis=1)
    speech = mels[totals >= _SPEECH_THRESHOLD * np.percentile(totals, 90)]
    cepstra = np.log(speech + _FLOOR * mels.mean()) @ _COSINES
    parts = [[len(speech) * _HOP / RATE], cepstra.mean(axis=0), np.cov(cepstra.T)[_UPPER_TRIANGLE]]
    return np.concatenate(parts).astype(np.float16).tobytes()


def read_speech_seconds(timbres: Sequence[bytes]) -> np.ndarray:
    """Return the length of the speech in each clip, without its pauses, as (clips,)."""
    return _unpack(timbres)[:, 0].astype(np.float32)


def whiten_timbres(timbres: Sequence[bytes]) -> np.ndarray:
    """Return a vector for each clip, (clips, cepstra), to be compared by Euclidean distance."""
    rows = _unpack(timbres)
    covariance = np.zeros((_N_CEPSTRA, _N_CEPSTRA))
    covariance[_UPPER_TRIANGLE] = rows[:, 1 + _N_CEPSTRA :].mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(covariance, UPLO="U")
    return rows[:, 1 : 1 + _N_CEPSTRA] @ axes / np.sqrt(_N_CEPSTRA * (variances + _MIN_VARIANCE))


def _unpack(timbres: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(timbres), np.float16).reshape(len(timbres), -1)
