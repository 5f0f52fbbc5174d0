"""Splitting a corpus into training, validation and test clips, with no leaks between them."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress, pairwise
from pathlib import Path, PurePath

import numpy as np

from lt_tts.data.cache.audio import Clip, pack_clips
from lt_tts.data.cache.packed import Packed
from lt_tts.data.readers.finder import (
    decode_file_name,
    file_stem,
    fold_name,
    normalize_path,
    parent_name,
    strip_audio_suffix,
)
from lt_tts.data.readers.lists import read_list, read_listing
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, format_list, require_path, require_whole
from lt_tts.text.lines import read_lines

_MAX_UNCUT_SECONDS = 40
_PIECE_SECONDS = 10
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

    train: Sequence[Clip]
    validation: Sequence[Clip]
    test: Sequence[Clip]


def split_clips(
    clips: Packed[Clip],
    validation_size: int | float | None,
    test_ids: Collection[str] = (),
    cut_at_rate: int | None = None,
    validation_ids: Collection[str] = (),
    min_validation_size: int = 1,
) -> Split:
    """Split clips by the hashes of their ids.

    The result depends neither on the seed nor on the order of the clips, and it barely changes when
    recordings are added.

    Args:
        clips: All the usable clips.
        validation_size: The number or the fraction of clips to validate on. Those with the lowest
            hashes are chosen. The default is 5%, but at most 100 clips.
        test_ids: The ids of the test clips.
        cut_at_rate: If it is set, long clips are first cut into pieces. This is their sample rate.
        validation_ids: The ids of the validation clips. They override `validation_size`.
        min_validation_size: The default `validation_size` is raised to this many clips, as far as
            that leaves two thirds of the clips, and at least eight, to train on.
    """
    if cut_at_rate and any(clip.length > _MAX_UNCUT_SECONDS * cut_at_rate for clip in clips):
        source_ids = {}
        for clip in clips:
            for piece in _cut_clip(clip, cut_at_rate):
                source_ids[piece.utterance.id] = clip.utterance.id
        test_ids = {key for key, source in source_ids.items() if source in test_ids}
        validation_ids = {key for key, source in source_ids.items() if source in validation_ids}
        clips = pack_clips(piece for clip in clips for piece in _cut_clip(clip, cut_at_rate))

    test_flags = []
    hashes = bytearray()
    for clip in clips:
        test_flags.append(clip.utterance.id in test_ids)
        hashes += hashlib.sha256(clip.utterance.id.encode(errors="surrogatepass")).digest()[:8]
    order = np.argsort(np.frombuffer(hashes, ">u8"), kind="stable")
    is_test = np.array(test_flags)[order]
    remaining = order[~is_test]
    if not len(remaining):
        raise UserError("data.test_ids names every utterance, which leaves none to train on.")

    if validation_ids:
        is_validation = np.array(
            [clips[index].utterance.id in validation_ids for index in remaining.tolist()]
        )
        remaining = remaining[np.argsort(~is_validation, kind="stable")]
        validation_size = int(is_validation.sum())
    count = _resolve_validation_size(validation_size, len(remaining), min_validation_size)
    return Split(
        train=clips.take(remaining[count:]),
        validation=clips.take(remaining[:count]),
        test=clips.take(order[is_test]),
    )


def _cut_clip(clip: Clip, sample_rate: int) -> Iterator[Clip]:
    """Yield the pieces of a long clip, or a short clip as it is.

    Without this, an hour of audio would be sampled as often as one sentence, and could end up in
    the validation split as a whole.
    """
    if clip.length <= _MAX_UNCUT_SECONDS * sample_rate:
        yield clip
        return
    piece_length = _PIECE_SECONDS * sample_rate
    starts = range(0, clip.length - piece_length // 2, piece_length)
    for start, end in pairwise([*starts, clip.length]):
        utterance = replace(clip.utterance, id=f"{clip.utterance.id}@{start // sample_rate}")
        yield Clip(utterance, clip.start + start, end - start, clip.checksum)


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
        self._by_basename = defaultdict(list)
        for utterance in utterances:
            for name in {utterance.id.rpartition("/")[2], file_stem(utterance.file)}:
                self._by_basename[fold_name(name)].append(utterance)

    def find(self, name: str) -> list[Utterance]:
        """Return the utterances that a name refers to.

        An ambiguous name gives all its matches, because holding out too much does less harm than
        training on a test utterance.
        """
        name = strip_audio_suffix(name.replace("\\", "/"))
        candidates = self._by_basename.get(fold_name(name.rpartition("/")[2]), [])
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
    # Identical recordings share their samples in the cache, so `Clip.start` identifies them.
    train_starts = np.fromiter((clip.start for clip in split.train), np.int64)
    train_counts = Counter(train_starts.tolist())
    held_out_starts = {clip.start for clip in split.test}
    validation: list[Clip] = []
    removed_count = 0
    for clip in split.validation:
        if not has_explicit_validation:
            if clip.start in held_out_starts:
                continue
            copies = train_counts[clip.start]
            if copies and validation and removed_count + copies > len(split.validation):
                continue
            removed_count += copies
        validation.append(clip)
        held_out_starts.add(clip.start)

    is_copy = np.isin(train_starts, list(held_out_starts))
    if is_copy.all():
        # Nothing would be left to train on.
        return split
    if is_copy.any():
        ids = (split.train[index].utterance.id for index in np.flatnonzero(is_copy).tolist())
        log.info("Not training on these copies of held-out recordings: %s.", format_list(ids))
    elif len(validation) == len(split.validation):
        return split
    return Split(pack_clips(compress(split.train, ~is_copy)), pack_clips(validation), split.test)


def warn_about_leaked_copies(split: Split) -> None:
    """Warn if the training split still has copies of held-out recordings.

    That happens only if it has nothing else, or in a resumed run that started with them.
    """
    held_out_ids = {clip.start: clip.utterance.id for clip in (*split.validation, *split.test)}
    copies = {
        held_out_ids[clip.start]: clip.utterance.id
        for clip in split.train
        if clip.start in held_out_ids
    }
    if copies:
        log.warning(
            "These validation or test utterances have the same audio as a training utterance, "
            "which inflates their scores: %s.",
            format_list((f"{held_out} = {training}" for held_out, training in copies.items()), 4),
        )
