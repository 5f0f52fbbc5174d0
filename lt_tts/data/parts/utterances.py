"""A selection of the rows of a corpus's parts, which builds an `Utterance` only on request."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.data.parts.base import Part, hash_text
from lt_tts.data.parts.files import FilePart
from lt_tts.data.utterance import Utterance

#: Indices, a mask or a slice.
Selection = np.ndarray | Sequence[int] | slice


@dataclass(frozen=True, eq=False)
class Utterances(Sequence[Utterance]):
    """A read-only sequence of utterances, whose labels can be compared as arrays.

    Args:
        parts: The entries of `data.path`.
        numbers: The number of each utterance among the rows of all the parts, (utterances,).
    """

    parts: Sequence[Part]
    numbers: np.ndarray

    @classmethod
    def from_parts(cls, parts: Sequence[Part]) -> "Utterances":
        """Return every row of some parts."""
        return cls(parts, np.arange(sum(map(len, parts))))

    @classmethod
    def from_sequence(cls, utterances: Sequence[Utterance]) -> "Utterances":
        """Return the same utterances in this form, for their labels alone."""
        if isinstance(utterances, Utterances):
            return utterances
        return cls.from_parts([FilePart(utterances, Path())])

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self.take(index))
        part, row = self.locate(index)
        return part[row]

    def locate(self, index: int) -> tuple[Part, int]:
        """Return the part that holds an utterance, and its row there."""
        row = int(self.numbers[index])
        for part in self.parts:
            if row < len(part):
                break
            row -= len(part)
        return part, row

    def take(self, selection: Selection) -> "Utterances":
        """Return some of the utterances."""
        return Utterances(self.parts, self.numbers[selection])

    @property
    def corpora(self) -> np.ndarray:
        """The position in `data.path` of each utterance's corpus, (utterances,)."""
        ends = np.cumsum([len(part) for part in self.parts])
        return ends.searchsorted(self.numbers, side="right").astype(np.int32)

    def by_part(self) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
        """Yield each part that has utterances here, their indices here, and their rows there."""
        start = 0
        for part in self.parts:
            end = start + len(part)
            indices = np.flatnonzero((self.numbers >= start) & (self.numbers < end))
            if len(indices):
                yield part, indices, self.numbers[indices] - start
            start = end

    def gather(self, get_column: Callable[[Part], np.ndarray]) -> np.ndarray:
        """Return the utterances' values, (utterances,), in a column that every part has."""
        columns = [get_column(part) for part in self.parts]
        column = columns[0] if len(columns) == 1 else np.concatenate(columns)
        return np.asarray(column[self.numbers])

    def hashes(self, field: str) -> np.ndarray:
        """Return the hash of each utterance's `id`, `text`, `speaker` or `language`."""
        return self.gather(lambda part: part.hashes(field))

    def has_value(self, field: str, values: Collection[str | None]) -> np.ndarray:
        """Return a mask of the utterances whose `field` is one of `values`."""
        if not values:
            return np.zeros(len(self), bool)
        return np.isin(self.hashes(field), np.fromiter(map(hash_text, values), np.uint64))

    def group_by(self, field: str) -> tuple[list[Any], np.ndarray]:
        """Return the sorted values of a field, None first, and the index of each utterance's."""
        hashes = self.hashes(field)
        distinct, first_indices = np.unique(hashes, return_index=True)
        values = [getattr(self[index], field) for index in first_indices.tolist()]
        order = sorted(range(len(values)), key=lambda i: (values[i] is not None, values[i] or ""))
        ranks = np.argsort(order).astype(np.int32)
        return [values[index] for index in order], ranks[distinct.searchsorted(hashes)]
