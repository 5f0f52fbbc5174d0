"""Keep validation and test recordings out of the training split."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath

import numpy as np

from lt_tts.data.cache.audio import Clip, packed
from lt_tts.data.readers.listed import read_list
from lt_tts.data.split import Split
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, abridged

_TEST_FOLDER = re.compile(r"test(ing)?([-_.\d].*)?", re.IGNORECASE)
_TRAINING_FOLDER = re.compile(r"train(ing)?([-_.\d].*)?", re.IGNORECASE)
_TEST_LIST = re.compile(r"(?<![a-z])test(?![a-z])", re.IGNORECASE)

log = logging.getLogger(__name__)


def own_test_ids(paths: Sequence[Path], utterances: Sequence[Utterance]) -> set[str]:
    """Return the ids of the utterances that a corpus's own layout sets aside for testing.

    They lie in a subfolder such as `test` or `test-clean` that has a list of its own or a `train`
    beside it, come from a list such as `test.txt`, or are in Common Voice's `test.tsv`. A path that
    the user gave is always meant for training.
    """
    absolute = [_absolute(path) for path in paths]
    roots = [path for path in absolute if path.is_dir()]
    # With several paths, `Utterance.where` begins with as much of its path as tells them apart.
    given = {part for path in absolute for part in path.parts} if len(paths) > 1 else set()
    given |= {path.name for path in absolute if path.is_file()}

    @cache
    def is_test_list(name: str) -> bool:
        *folders, file = PurePath(name).parts
        if any(_TEST_FOLDER.fullmatch(folder) and folder not in given for folder in folders):
            return True
        return bool(_TEST_LIST.search(file)) and file not in given

    @cache
    def is_test_folder(name: str) -> bool:
        folder = _absolute(Path(name))
        return any(
            _TEST_FOLDER.fullmatch(each.name)
            and any(root in each.parents for root in roots)
            and any(_TRAINING_FOLDER.fullmatch(other.name) for other in each.parent.iterdir())
            for each in (folder, *folder.parents)
        )

    @cache
    def common_voice_test_files(clips_folder: str) -> set[str]:
        listed = Path(clips_folder).parent / "test.tsv"
        with suppress(UserError):  # Some releases have an empty one.
            if listed.is_file():
                return {each.file for each in read_list(listed, None).utterances}
        return set()

    def is_test(utterance: Utterance) -> bool:
        listed_in, _, line = utterance.where.rpartition(":")
        if line.isdecimal() and is_test_list(listed_in):
            return True
        folder = utterance.file.rpartition(os.sep)[0]
        if listed_in.endswith("validated.tsv"):
            return utterance.file in common_voice_test_files(folder)
        return is_test_folder(folder)

    found = {each.id for each in utterances if is_test(each)}
    return found if len(found) < len(utterances) else set()


def _absolute(path: Path) -> Path:
    """Links are not followed, since the names that count are those in the corpus."""
    return Path(os.path.normpath(path.absolute()))


def without_copies(split: Split, is_validation_named: bool) -> Split:
    """Remove the copies of held-out recordings from the training split.

    Equal recordings share their place in the cache, so `Clip.start` identifies them. A validation
    split that was not named shrinks rather than cost more training clips than it holds.
    """
    starts = np.fromiter((clip.start for clip in split.train), np.int64)
    copies = Counter(starts.tolist())
    held_out = {clip.start for clip in split.test}
    validation: list[Clip] = []
    cost = 0
    for clip in split.validation:
        if not is_validation_named:
            cost_with_it = cost + copies[clip.start]
            is_costly = copies[clip.start] and validation and cost_with_it > len(split.validation)
            if is_costly or clip.start in held_out:
                continue
            cost = cost_with_it
        validation.append(clip)
        held_out.add(clip.start)
    is_copy = np.isin(starts, list(held_out))
    if is_copy.all() or (not is_copy.any() and len(validation) == len(split.validation)):
        return split
    if is_copy.any():
        names = (split.train[at].utterance.id for at in np.flatnonzero(is_copy).tolist())
        log.info("Not trained on, as copies of held-out recordings: %s.", abridged(names))
    train = packed(clip for clip, drop in zip(split.train, is_copy, strict=True) if not drop)
    return Split(train, packed(validation), split.test)


def warn_of_copies(split: Split) -> None:
    """Copies remain only if nothing else is left, or in a run that began with them."""
    names = {clip.start: clip.utterance.id for clip in (*split.validation, *split.test)}
    copies = {names[c.start]: c.utterance.id for c in split.train if c.start in names}
    if copies:
        log.warning(
            "These validation or test utterances have the very audio of a training one, which "
            "flatters their scores: %s.",
            abridged((f"{ours} = {theirs}" for ours, theirs in copies.items()), 4),
        )
