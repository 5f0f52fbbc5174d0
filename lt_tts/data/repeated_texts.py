"""Keeping the takes of one sentence on the same side of a split."""

from collections import Counter
from dataclasses import replace
from itertools import chain

from lt_tts.data.cache.audio import Clip
from lt_tts.data.split import Split
from lt_tts.text.alphabet import plain_words

# Clips that share this many consecutive words count as takes of one sentence. Whole texts are not
# compared, because a clip may hold several sentences, or part of one.
_RUN_LENGTH = 6


def separate_takes(split: Split) -> Split:
    """Choose the validation clips again, so that no other take of their sentences is trained on.

    A clone learns a sentence's rhythm and melody from one take, and so would score too well on
    another. Sentences that were read once are preferred. If there are too few, all the takes of a
    sentence are held out, as long as most of the clips remain for training.
    """
    clips = split.validation.join(split.train)
    runs = list(map(_list_word_runs, clips))
    counts = Counter(chain.from_iterable(runs))
    repeated = [{run for run in clip_runs if counts[run] > 1} for clip_runs in runs]

    size = len(split.validation)
    held_out = set([index for index in range(len(clips)) if not repeated[index]][:size])
    tried = set(held_out)
    for index in range(len(clips)):
        if len(held_out) >= size or index in tried:
            continue
        takes = _find_takes(index, repeated)
        tried |= takes
        if 2 * len(held_out | takes) < len(clips):
            held_out |= takes
    if not held_out:  # Nearly all of the clips have the same text.
        return split
    return replace(
        split,
        train=clips.take([index for index in range(len(clips)) if index not in held_out]),
        validation=clips.take(sorted(held_out)),
    )


def _list_word_runs(clip: Clip) -> set[tuple[str, ...]]:
    words = plain_words(clip.utterance.text or "").split()
    starts = range(max(1, len(words) - _RUN_LENGTH + 1))
    return {tuple(words[start : start + _RUN_LENGTH]) for start in starts}


def _find_takes(first: int, runs: list[set[tuple[str, ...]]]) -> set[int]:
    """Return the clips that share a run of words with the clip `first`, or with each other."""
    takes = {first}
    shared = set(runs[first])
    while True:
        found = {index for index, own in enumerate(runs) if not shared.isdisjoint(own)} - takes
        if not found:
            return takes
        takes |= found
        shared.update(*(runs[index] for index in found))
