"""Finding the clips that do not sound like the main speaker of a group."""

from collections.abc import Sequence

import numpy as np

from lt_tts.quality.measurements import Measurements
from lt_tts.quality.timbre import read_speech_seconds, whiten_timbres

#: Fewer clips do not show whose voice is the main one.
MIN_CLIPS = 6

# The squared distance from the main voice at which a long clip is someone else's, and the seconds
# of speech for which that limit doubles, because the words of a short clip sway it more.
_EMBEDDING_LIMITS = (0.385, 0.8)
_TIMBRE_LIMITS = (0.115, 2.5)

_MAX_CANDIDATES = 300
_REFINEMENTS = 3


def measure_voice_distances(clips: Sequence[Measurements]) -> list[float | None]:
    """Return how far each clip is from the main voice. Above 1, it seems to be another speaker.

    The distance is None for a clip that is too short, and for all if too few can be compared.
    """
    distances: list[float | None] = [None] * len(clips)
    timbres = {index: clip.timbre for index, clip in enumerate(clips) if clip.timbre}
    if len(timbres) < MIN_CLIPS:
        return distances

    embeddings = [clip.embedding for clip in clips if clip.embedding]
    if len(embeddings) == len(timbres):
        vectors = np.frombuffer(b"".join(embeddings), np.float16).reshape(len(embeddings), -1)
        limit, doubling_seconds = _EMBEDDING_LIMITS
    else:
        vectors = whiten_timbres(list(timbres.values()))
        limit, doubling_seconds = _TIMBRE_LIMITS
    limits = limit * (1 + doubling_seconds / read_speech_seconds(list(timbres.values())))
    ratios = _measure_from_main_voice(vectors.astype(np.float32), limits)
    for index, ratio in zip(timbres, ratios.tolist(), strict=True):
        distances[index] = ratio
    return distances


def _measure_from_main_voice(vectors: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return the squared distance of each vector from the main voice, as a share of its limit.

    The main voice is the mean of the most alike half of the vectors, so that up to half of them may
    be of other speakers without moving it.
    """
    half = len(vectors) // 2 + 1
    candidates = vectors[:: 1 + len(vectors) // _MAX_CANDIDATES]
    norms = np.square(candidates).sum(axis=1)
    between = norms[:, None] + norms - 2 * candidates @ candidates.T
    center = candidates[np.median(between, axis=1).argmin()]
    for _ in range(_REFINEMENTS):
        closest = np.argsort(np.square(vectors - center).sum(axis=1) / limits)[:half]
        center = vectors[closest].mean(axis=0)
    # The mean of a few clips is itself some way from the speaker's true one.
    return np.square(vectors - center).sum(axis=1) / limits / (1 + 1 / half)
