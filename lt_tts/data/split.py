"""Dividing a corpus into training, validation and test utterances."""

import hashlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path, PurePath

import numpy as np

from lt_tts.data.cache.audio import Clip, packed
from lt_tts.data.cache.packed import Packed
from lt_tts.data.readers.finder import as_text, loose, stem_of, without_audio_suffix
from lt_tts.data.readers.lists import read_list, read_listing
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, abridged, require_path, require_whole
from lt_tts.text.lines import read_lines

_LONGEST_WHOLE_SECONDS, _PIECE_SECONDS = 40, 10


@dataclass(frozen=True)
class Split:
    train: Sequence[Clip]
    validation: Sequence[Clip]
    test: Sequence[Clip]


def split_clips(
    clips: Packed[Clip],
    validation_size: int | float | None,
    test_ids: Collection[str] = (),
    cut_at_rate: int | None = None,
    validation_ids: Collection[str] = (),
) -> Split:
    """Validation takes `validation_ids`, or else the ids with the lowest hashes.

    So the split does not depend on the seed or on the list's order, and barely moves when
    recordings are added.
    """
    is_test, hashes = [], bytearray()
    if cut_at_rate and any(clip.length > _LONGEST_WHOLE_SECONDS * cut_at_rate for clip in clips):
        wholes = {p.utterance.id: c.utterance.id for c in clips for p in _pieces(c, cut_at_rate)}
        test_ids = {piece for piece, whole in wholes.items() if whole in test_ids}
        validation_ids = {piece for piece, whole in wholes.items() if whole in validation_ids}
        clips = packed(piece for clip in clips for piece in _pieces(clip, cut_at_rate))
    for clip in clips:
        is_test.append(clip.utterance.id in test_ids)
        hashes += hashlib.sha256(_as_bytes(clip.utterance.id)).digest()[:8]
    order = np.argsort(np.frombuffer(hashes, ">u8"), kind="stable")
    held_out = np.array(is_test)[order]
    if not len(rest := order[~held_out]):
        raise UserError("data.test_ids names every utterance, which leaves none to train on.")
    if validation_ids:
        is_named = np.array([clips[at].utterance.id in validation_ids for at in rest.tolist()])
        rest, validation_size = rest[np.argsort(~is_named, kind="stable")], int(is_named.sum())
    count = _validation_count(validation_size, len(rest))
    return Split(clips.take(rest[count:]), clips.take(rest[:count]), clips.take(order[held_out]))


def _pieces(clip: Clip, rate: int) -> Iterator[Clip]:
    """So that an hour weighs more than a sentence, and validation does not take a whole hour."""
    if clip.length <= _LONGEST_WHOLE_SECONDS * rate:
        yield clip
        return
    starts = range(0, clip.length - _PIECE_SECONDS * rate // 2, _PIECE_SECONDS * rate)
    for start, end in pairwise([*starts, clip.length]):
        utterance = replace(clip.utterance, id=f"{clip.utterance.id}@{start // rate}")
        yield Clip(utterance, clip.start + start, end - start, clip.checksum)


def _as_bytes(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _validation_count(size: int | float | None, available: int) -> int:
    if size is None:  # one in twenty, but never none and never so many that validation drags
        return min(max(1, round(available / 20)), 100, available - 1)
    if isinstance(size, float) and 0 < size < 1:
        size = max(1, round(size * available))
    require_whole("data.validation_size, unless it is a share below 1,", size, 0)
    if size >= available:
        raise UserError(
            f"data.validation_size asks for {size} of the {available} utterances, which leaves "
            "none to train on. Lower it."
        )
    return int(size)


# The utterances that `data.test_ids` names, however it spells them.

# An id may hold a comma or a space, so the longest reading that names something wins.
_ENDS_OF_A_FIRST_COLUMN = (r"[|\t]", r"[|\t,;]", r"[|,;\s]")

log = logging.getLogger(__name__)


def read_test_ids(path: Path | None, utterances: Sequence[Utterance]) -> set[str]:
    if path is None:
        return set()
    require_path("list of test ids", path)
    text, names = read_lines(path), _Names(utterances)
    found: set[str] = set()
    unknown = []
    rows = {row.where: row for row in read_listing(text, names.matches).rows}
    for where, line in (lines := text.filled()):
        several = [
            names.matches(word.strip("\"'[]")) for word in re.split(r"[,;|\s]+", line) if word
        ]
        if (
            len(several) > (1 if len(lines) == 1 else 2)
            and all(several)
            and not names.matches(line)
        ):
            found.update(utterance.id for matches in several for utterance in matches)
            continue
        firsts = [re.split(end, line, maxsplit=1)[0].strip(' "') for end in _ENDS_OF_A_FIRST_COLUMN]
        listed = [row.id or "", row.name] if (row := rows.get(where)) else []
        readings = [*listed, *firsts] if row and not row.fault else [*firsts, *listed]
        if matches := next(filter(None, map(names.matches, readings)), None):
            found.update(utterance.id for utterance in matches)
        elif row:
            unknown.append(f"{(row.id or row.name or firsts[0])[:80]} ({where})")
    if not found:
        raise UserError(
            f"{path} names no utterance of this corpus. Its first column should hold ids such as "
            f"{abridged(utterance.id for utterance in utterances[:2])}."
        )
    if unknown:
        log.warning("%d test ids are not in the corpus: %s", len(unknown), abridged(unknown))
    return found


class _Names:
    """In doubt it holds more out, since the other mistake would spoil the test."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self._by_last_part = defaultdict(list)
        for utterance in utterances:
            for name in {utterance.id.rpartition("/")[2], stem_of(utterance.file)}:
                self._by_last_part[loose(name)].append(utterance)

    def matches(self, written: str) -> list[Utterance]:
        name = without_audio_suffix(written.replace("\\", "/"))
        found = self._by_last_part.get(loose(name.rpartition("/")[2]), [])
        if len(found) < 2:
            return found
        ending = f"/{name}".casefold()
        by_path = [
            each
            for each in found
            if ending.endswith(f"/{each.id}".casefold())
            or f"/{without_audio_suffix(as_text(each.audio.as_posix()))}".casefold().endswith(
                ending
            )
        ]
        return [each for each in found if each.id == name] or by_path or found


# Keep validation and test recordings out of the training split.

_TEST_FOLDER = re.compile(r"test(ing)?([-_.\d].*)?", re.IGNORECASE)
_TRAINING_FOLDER = re.compile(r"train(ing)?([-_.\d].*)?", re.IGNORECASE)
_TEST_LIST = re.compile(r"(?<![a-z])test(?![a-z])", re.IGNORECASE)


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
