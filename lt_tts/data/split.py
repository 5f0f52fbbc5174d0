"""Splitting a corpus into training, validation and test clips, with no leaks between them."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath

import numpy as np

from lt_tts.data.clips import Clips
from lt_tts.data.parts.base import hash_text
from lt_tts.data.parts.utterances import Utterances
from lt_tts.data.readers.finder import (
    decode_file_name,
    fold_name,
    normalize_path,
    parent_name,
    strip_audio_suffix,
)
from lt_tts.data.readers.lists import read_list, read_listing
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, format_list, require_path, require_whole
from lt_tts.text.lines import read_lines

# The identity score compares a voice with this many training clips.
_MIN_TRAINING_CLIPS = 8

# An id may contain a comma or a space, so the separators that keep the longest id are tried first.
_FIRST_COLUMN_SEPARATORS = (r"[|\t]", r"[|\t,;]", r"[|,;\s]")

_TEST_FOLDER = re.compile(r"test(ing)?([-_.\d].*)?", re.IGNORECASE)
_TRAINING_FOLDER = re.compile(r"train(ing)?([-_.\d].*)?", re.IGNORECASE)
_TEST_LIST = re.compile(r"(?<![a-z])test(?![a-z])", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """The clips of each split, in the order of the hashes of their ids.

    Checkpoints store the names of these fields.

    Args:
        train: The clips to train on.
        validation: The clips that are scored during training.
        test: The clips that are held out for the final evaluation.
    """

    train: Clips
    validation: Clips
    test: Clips


def split_clips(
    clips: Clips,
    validation_size: int | float | None,
    test_ids: Collection[str] = (),
    validation_ids: Collection[str] = (),
    min_validation_size: int = 1,
    own_validation_ids: Collection[str] = (),
    by_corpus: bool = False,
) -> Split:
    """Split clips by the hashes of their ids.

    The result depends neither on the seed nor on the order of the clips, and it barely changes when
    recordings are added.

    Args:
        clips: All the usable clips.
        validation_size: The number or the fraction of clips to validate on. Those with the lowest
            hashes are chosen. The default is 5%, but at most 100 clips.
        test_ids: The ids of the test utterances.
        validation_ids: The ids of the validation utterances. They override `validation_size`.
        min_validation_size: The default `validation_size` is raised to this many clips, as far as
            that leaves two thirds of the clips, and at least eight, to train on.
        own_validation_ids: The ids that a corpus itself reserves for validation. They are never
            trained on, and that corpus is validated on no others.
        by_corpus: Whether every corpus is validated. The default size then applies to each.
    """
    order = np.argsort(clips.hash_ids(), kind="stable")
    is_test = clips.utterances.has_value("id", test_ids)[order]
    test = clips.take(order[is_test])
    order = order[~is_test]
    if not len(order):
        raise UserError("data.test_ids names every utterance, which leaves none to train on.")

    is_reserved = clips.utterances.has_value("id", validation_ids or own_validation_ids)[order]
    if validation_ids:
        is_validation = is_reserved
    else:
        corpora = clips.corpora[order] if by_corpus else np.zeros(len(order), np.int32)
        is_validation = _choose_validation(
            corpora, is_reserved, validation_size, min_validation_size
        )
    is_held_out = is_validation | is_reserved
    _resolve_validation_size(int(is_held_out.sum()), len(order), min_validation_size)
    return Split(clips.take(order[~is_held_out]), clips.take(order[is_validation]), test)


def _choose_validation(
    corpora: np.ndarray, is_reserved: np.ndarray, size: int | float | None, minimum: int
) -> np.ndarray:
    """Return a mask of the validation clips, given the corpus of each clip in the hashes' order."""
    is_validation = np.zeros(len(corpora), bool)
    is_candidate = np.zeros(len(corpora), bool)
    first_candidates = []
    for corpus in np.unique(corpora):
        indices = np.flatnonzero(corpora == corpus)
        if is_reserved[indices].any():
            candidates = indices[is_reserved[indices]]
            is_validation[candidates] = True
        else:
            candidates = indices[:-1]  # A corpus keeps a clip to train on.
            is_validation[indices[: _resolve_validation_size(None, len(indices), minimum)]] = True
        is_candidate[candidates] = True
        first_candidates += candidates[:1].tolist()
    if size is None:
        return is_validation

    # Each corpus gets one clip, as far as the size allows, and the lowest hashes fill the rest.
    is_candidate[first_candidates] = False
    preferred = np.concatenate([np.array(sorted(first_candidates), int), is_candidate.nonzero()[0]])
    is_validation[:] = False
    is_validation[preferred[: _resolve_validation_size(size, len(corpora), minimum)]] = True
    return is_validation


def _resolve_validation_size(size: int | float | None, available: int, minimum: int) -> int:
    if size is None:
        spare = min(available // 3, available - _MIN_TRAINING_CLIPS)
        size = max(1, round(available / 20), min(minimum, spare))
        # The upper limit keeps validation fast.
        return min(size, 100, available - 1)
    if isinstance(size, float) and 0 < size < 1:
        size = max(1, round(size * available))
    require_whole("data.validation_size, unless it is a fraction below 1,", size, 0)
    if size >= available:
        raise UserError(
            f"data.validation_size asks for {size} of the {available} utterances, which leaves "
            "none to train on. Lower it."
        )
    return int(size)


def read_test_ids(path: Path | None, utterances: Sequence[Utterance]) -> set[str]:
    """Return the ids of the utterances that a `data.test_ids` or `data.validation_ids` file names.

    The file may be a corpus list in any format, or have ids or file names at the start of its
    lines, or have lines that consist of several ids.
    """
    if path is None:
        return set()
    require_path("list of test ids", path)
    text = read_lines(path)
    lookup = _UtteranceLookup(utterances)
    rows = {row.where: row for row in read_listing(text, lookup.find).rows}
    lines = text.nonblank_lines()
    # In a file of several lines, a line with two ids is more likely to be an id and its text.
    min_ids_per_line = 2 if len(lines) == 1 else 3

    ids: set[str] = set()
    unknown = []
    for where, line in lines:
        words = [word.strip("\"'[]") for word in re.split(r"[,;|\s]+", line) if word]
        word_matches = [lookup.find(word) for word in words]
        if len(words) >= min_ids_per_line and all(word_matches) and not lookup.find(line):
            for matches in word_matches:
                ids.update(utterance.id for utterance in matches)
            continue

        first_cells = [
            re.split(separator, line, maxsplit=1)[0].strip(' "')
            for separator in _FIRST_COLUMN_SEPARATORS
        ]
        row = rows.get(where)
        if row is None:
            names = first_cells
        elif row.error:
            names = [*first_cells, row.id or "", row.name]
        else:
            names = [row.id or "", row.name, *first_cells]
        for name in names:
            matches = lookup.find(name)
            if matches:
                ids.update(utterance.id for utterance in matches)
                break
        else:
            # A line that is not a row is a header or a comment.
            if row:
                unknown.append(f"{(row.id or row.name or first_cells[0])[:80]} ({where})")

    if not ids:
        raise UserError(
            f"{path} names no utterance of this corpus. Its first column should contain ids such "
            f"as {format_list(utterance.id for utterance in utterances[:2])}."
        )
    if unknown:
        log.warning("%d test ids are not in the corpus: %s", len(unknown), format_list(unknown))
    return ids


class _UtteranceLookup:
    """Finds utterances by their id, file name or path."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self._utterances = Utterances.from_sequence(utterances)
        # Each utterance is listed under the hash of its id's last part, and that of its file name.
        hashes = np.concatenate([self._utterances.hashes(field) for field in ("name", "stem")])
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]

    def _find_by_basename(self, basename: str) -> list[Utterance]:
        key = np.uint64(hash_text(fold_name(basename)))
        found = self._order[
            self._hashes.searchsorted(key) : self._hashes.searchsorted(key, "right")
        ]
        return list(self._utterances.take(np.unique(found % len(self._utterances))))

    def find(self, name: str) -> list[Utterance]:
        """Return the utterances that a name refers to.

        An ambiguous name gives all its matches, because holding out too much does less harm than
        training on a test utterance.
        """
        name = strip_audio_suffix(name.replace("\\", "/"))
        candidates = self._find_by_basename(name.rpartition("/")[2])
        if len(candidates) < 2:
            return candidates
        exact_matches = [utterance for utterance in candidates if utterance.id == name]
        if exact_matches:
            return exact_matches
        path_matches = []
        for utterance in candidates:
            file = strip_audio_suffix(decode_file_name(utterance.audio.as_posix()))
            if _path_ends_with(name, utterance.id) or _path_ends_with(file, name):
                path_matches.append(utterance)
        return path_matches or candidates


def _path_ends_with(path: str, ending: str) -> bool:
    """Return whether `ending` equals the last components of `path`, ignoring letter case."""
    return f"/{path}".casefold().endswith(f"/{ending}".casefold())


def detect_test_ids(paths: Sequence[Path], utterances: Sequence[Utterance]) -> set[str]:
    """Return the ids of the utterances that the corpus's own layout reserves for testing.

    These are utterances in a subfolder such as `test` or `test-clean` that has its own list or a
    `train` folder beside it, in a list such as `test.txt`, or in Common Voice's `test.tsv`. A path
    that the user gave explicitly is always meant for training.
    """
    paths = [normalize_path(path) for path in paths]
    roots = [path for path in paths if path.is_dir()]
    explicit_names = {path.name for path in paths if path.is_file()}
    if len(paths) > 1:
        # `Utterance.where` then starts with the folder names that distinguish the paths.
        for path in paths:
            explicit_names.update(path.parts)

    @cache
    def is_test_list(name: str) -> bool:
        *folders, file = PurePath(name).parts
        for folder in folders:
            if _TEST_FOLDER.fullmatch(folder) and folder not in explicit_names:
                return True
        return bool(_TEST_LIST.search(file)) and file not in explicit_names

    @cache
    def is_in_test_folder(name: str) -> bool:
        path = normalize_path(Path(name))
        for folder in (path, *path.parents):
            is_inside_corpus = any(root in folder.parents for root in roots)
            if not is_inside_corpus or not _TEST_FOLDER.fullmatch(folder.name):
                continue
            if any(_TRAINING_FOLDER.fullmatch(entry.name) for entry in folder.parent.iterdir()):
                return True
        return False

    @cache
    def read_common_voice_test_files(clips_folder: str) -> set[str]:
        test_list = Path(clips_folder).parent / "test.tsv"
        if not test_list.is_file():
            return set()
        # An unreadable list is an error, since ignoring it would put its clips into training.
        return {utterance.file for utterance in read_list(test_list, None).utterances}

    def is_test(utterance: Utterance) -> bool:
        list_name, _, line = utterance.where.rpartition(":")
        if line.isdecimal() and is_test_list(list_name):
            return True
        folder = parent_name(utterance.file)
        if list_name.endswith("validated.tsv"):
            return utterance.file in read_common_voice_test_files(folder)
        return is_in_test_folder(folder)

    ids = {utterance.id for utterance in utterances if is_test(utterance)}
    return ids if len(ids) < len(utterances) else set()


def remove_leaked_copies(split: Split, has_explicit_validation: bool) -> Split:
    """Remove the copies of validation and test recordings from the training split.

    Args:
        split: The split to clean.
        has_explicit_validation: Whether the user chose the validation clips. If not, the validation
            split shrinks rather than cost more training clips than it has clips itself.
    """
    train_keys = split.train.audio_keys
    validation_keys = split.validation.audio_keys
    train_counts = Counter(train_keys[np.isin(train_keys, validation_keys)].tolist())
    held_out_keys = set(split.test.audio_keys.tolist())
    kept: list[int] = []
    removed_count = 0
    for index, key in enumerate(validation_keys.tolist()):
        if not has_explicit_validation:
            if key in held_out_keys:
                continue
            copies = train_counts[key]
            if copies and kept and removed_count + copies > len(split.validation):
                continue
            removed_count += copies
        kept.append(index)
        held_out_keys.add(key)

    is_copy = np.isin(train_keys, np.fromiter(held_out_keys, np.uint64))
    if is_copy.all():
        # Nothing would be left to train on.
        return split
    if is_copy.any():
        ids = (clip.utterance.id for clip in split.train.take(is_copy))
        log.info("Not training on these copies of held-out recordings: %s.", format_list(ids))
    elif len(kept) == len(split.validation):
        return split
    return Split(split.train.take(~is_copy), split.validation.take(kept), split.test)


def warn_about_leaked_copies(split: Split) -> None:
    """Warn if the training split still has copies of held-out recordings.

    That happens only if it has nothing else, or in a resumed run that started with them.
    """
    held_out = split.validation.join(split.test)
    held_out_keys = held_out.audio_keys
    leaked = split.train.take(np.isin(split.train.audio_keys, held_out_keys))
    if not len(leaked):
        return
    indices = {key: index for index, key in enumerate(held_out_keys.tolist())}
    copies = {
        held_out[indices[key]].utterance.id: clip.utterance.id
        for key, clip in zip(leaked.audio_keys.tolist(), leaked, strict=True)
    }
    log.warning(
        "These validation or test utterances have the same audio as a training utterance, "
        "which inflates their scores: %s.",
        format_list((f"{held_out} = {training}" for held_out, training in copies.items()), 4),
    )
