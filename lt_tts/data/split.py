"""Dividing a corpus into training, validation and test utterances."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lt_tts.data.cache import Clip
from lt_tts.data.readers.lists import read_lines, without_audio_suffix
from lt_tts.errors import UserError, abridged, require_whole

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    train: list[Clip]
    validation: list[Clip]
    test: list[Clip]


def split_clips(
    clips: Sequence[Clip], validation_size: int | float | None, test_ids: Path | None
) -> Split:
    """Validation takes the ids with the lowest hashes.

    So the split does not depend on the seed or on the list's order, and barely moves when
    recordings are added.
    """
    held_out = _read_test_ids(test_ids, [c.utterance.id for c in clips]) if test_ids else set()
    ordered = sorted(clips, key=lambda clip: hashlib.sha256(_as_bytes(clip.utterance.id)).digest())
    rest = [clip for clip in ordered if clip.utterance.id not in held_out]
    if not rest:
        raise UserError(f"{test_ids} names every utterance, which leaves none to train on.")
    count = _validation_count(validation_size, len(rest))
    return Split(rest[count:], rest[:count], [c for c in ordered if c.utterance.id in held_out])


def _as_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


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


def _read_test_ids(path: Path, ids: Sequence[str]) -> set[str]:
    known, by_last_part = set(ids), defaultdict(list)
    for name in ids:
        by_last_part[_last_part(name)].append(name)
    found: set[str] = set()
    unknown = []
    for where, line in read_lines(path):
        # An id may hold a comma or a space, so the longest reading that names something wins.
        columns = [
            re.split(separators, line)[0] for separators in (r"[|\t]", r"[|\t,;]", r"[|,;\s]")
        ]
        names = [without_audio_suffix(column.strip(' "').replace("\\", "/")) for column in columns]
        matches = (
            [name] if name in known else by_last_part.get(_last_part(name)) for name in names
        )
        if match := next(filter(None, matches), None):
            found.update(match)
        else:
            unknown.append(f"{names[0][:80]} ({where})")
    if not found:
        raise UserError(
            f"{path} names no utterance of this corpus. Its first column should hold ids such as "
            f"{abridged(ids, 2)}."
        )
    if unknown:
        log.warning(
            "%d test ids are not in the corpus, or are unusable: %s",
            len(unknown),
            abridged(unknown),
        )
    return found


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]
