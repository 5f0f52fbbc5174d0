"""Dividing a corpus into training, validation and test utterances."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lt_tts.data.cache.audio import Clip, packed
from lt_tts.data.cache.packed import Packed
from lt_tts.errors import UserError, require_whole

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
