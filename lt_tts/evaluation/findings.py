"""Putting the scores of voices in plain words."""

import math
from collections.abc import Sequence

import numpy as np

from lt_tts.evaluation.report import RECORDINGS, ScoredUtterance
from lt_tts.metrics.voice_scores import BUILT_IN_METRICS

#: What each metric of a voice means, and what its scale is.
VOICE_SCALES = {
    "identity": "Does it sound like the speaker? Most other voices score about 0, similar ones up "
    "to 0.6, and the speaker's own recordings about 1. A clone that was trained on their spectra "
    "can pass the recordings without sounding as real.",
    "intonation": "Does its pitch rise and fall as the speaker's does in the same sentence? 0 is "
    "unrelated. The recordings score 1 by definition, and a second take may get 0.65.",
    "pace": "How long does it take, compared with the speaker? 1.10 is 10% longer (slower), and "
    "0.90 is 10% shorter (faster). The recordings score 1 by definition.",
    "wer": "How many words does Whisper get wrong? 0% is best, and the recordings show what to "
    "expect of clear speech.",
    "cer": "The same for characters.",
    "quality": "How pleasant is it, from 1 to 10? A model predicts this; no listener rated it.",
    "likeness": "Does a pretrained speaker model take it for the speaker? It is a cosine of at "
    "most 1, and the recordings show the most to expect.",
}

# With fewer utterances, the standard error is too uncertain to call a difference.
_MIN_UTTERANCES = 5
_STANDARD_ERRORS = 2
# A smaller difference would not show in the table.
_MIN_DIFFERENCE = 0.01


def compare_with_base(scored: Sequence[ScoredUtterance], name: str, base: str) -> str | None:
    """Say in which respects the voice `name` is closer to the speaker than `base` is.

    Returns:
        A sentence, or None if there are too few utterances to tell.
    """
    closer = []
    unclear = []
    further = []
    for metric in BUILT_IN_METRICS:
        gains = _compute_gains(scored, metric, name, base)
        if len(gains) < _MIN_UTTERANCES or not np.isfinite(gains).all():
            continue
        standard_error = gains.std(ddof=1) / math.sqrt(len(gains))
        threshold = max(_STANDARD_ERRORS * standard_error, _MIN_DIFFERENCE)
        if gains.mean() > threshold:
            closer.append(metric)
        elif gains.mean() < -threshold:
            further.append(metric)
        else:
            unclear.append(metric)

    clauses = []
    for verdict, metrics in (
        ("closer to the speaker", closer),
        ("further from the speaker", further),
        ("not clearly different", unclear),
    ):
        if metrics:
            clauses.append(f"{verdict} in {_join(metrics)}")
    if not clauses:
        return None
    return f"Compared with its base, {name} is {', and '.join(clauses)}."


def _compute_gains(
    scored: Sequence[ScoredUtterance], metric: str, name: str, base: str
) -> np.ndarray:
    """Return by how much the voice `name` is closer to the speaker in each utterance."""
    scored = [item for item in scored if metric in item.results[RECORDINGS].metrics]
    values = np.array([item.results[name].metrics[metric] for item in scored])
    base_values = np.array([item.results[base].metrics[metric] for item in scored])
    if metric != "pace":
        return values - base_values
    # The mean of these is how much nearer to 1 the pace in the table is.
    errors = values - 1
    base_errors = base_values - 1
    return np.sign(base_errors.sum()) * base_errors - np.sign(errors.sum()) * errors


def _join(words: Sequence[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
