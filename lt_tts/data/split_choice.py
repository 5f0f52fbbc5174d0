"""Choosing a run's split, which for a resumed run is the one that it started with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lt_tts.data.clips import Clips
from lt_tts.data.config import DataConfig
from lt_tts.data.repeated_texts import separate_takes
from lt_tts.data.split import Split, remove_leaked_copies, split_clips

#: `lt-tts evaluate` needs this many utterances to say how a clone differs from its base.
MIN_CLONE_VALIDATION_SIZE = 5


@dataclass(frozen=True)
class HeldOut:
    """The utterances that the user or the corpus's layout keeps out of training, by id.

    Args:
        test_ids: Those in `data.test_ids`.
        validation_ids: Those in `data.validation_ids`.
        own_test_ids: Without `test_ids`, those that the corpus reserves for testing.
        own_validation_ids: Those that the corpus reserves for validation.
    """

    test_ids: set[str]
    validation_ids: set[str]
    own_test_ids: set[str]
    own_validation_ids: set[str]


def choose_split(config: DataConfig, clips: Clips, held_out: HeldOut) -> Split:
    """Return the split of a new run, unless the resumed run has another of the possible ones."""
    splits = _list_splits(config, clips, held_out)
    current = next(splits)
    identity = config._resumed_split
    if not identity or _matches_identity(current, identity):
        return current
    return next((split for split in splits if _matches_identity(split, identity)), current)


def _list_splits(config: DataConfig, clips: Clips, held_out: HeldOut) -> Iterator[Split]:
    """Yield the split that a new run gets, and then those that earlier releases gave."""
    size = config.validation_size
    test_ids = held_out.test_ids or held_out.own_test_ids
    validation_ids = held_out.validation_ids
    own_ids = held_out.own_validation_ids
    is_explicit = bool(validation_ids or own_ids)

    if config._is_clone:  # Its corpora are one person's sittings, and are validated together.
        minimum = MIN_CLONE_VALIDATION_SIZE
        split = split_clips(clips, size, test_ids, validation_ids, minimum, own_ids)
        if not is_explicit:
            split = separate_takes(split)
    else:
        split = split_clips(clips, size, test_ids, validation_ids, 1, own_ids, by_corpus=True)
    yield remove_leaked_copies(split, is_explicit)

    yield remove_leaked_copies(split_clips(clips, size, test_ids, validation_ids), is_explicit)
    # A run that started with test recordings or copies in its training split keeps them.
    yield split_clips(clips, size, held_out.test_ids, validation_ids)


def _matches_identity(split: Split, identity: Mapping[str, Any]) -> bool:
    return all(
        identity.get(name, {}).get("fingerprint") == clips.fingerprint()
        for name, clips in vars(split).items()
    )
