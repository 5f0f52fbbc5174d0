"""A compact in-memory sequence for the millions of small records that a corpus can have."""

import marshal
from array import array
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np

T = TypeVar("T")


class Packed(Sequence[T]):
    """A read-only sequence that stores its items as bytes, and rebuilds an item on each access.

    It takes a third of the memory of the objects. A forked worker can also read it without copying
    it, because reading changes no reference counts in the stored data.

    Args:
        rows: For each item, a tuple of plain values that `marshal` can serialize.
        build_item: Builds an item, as `build_item(*row)`.
    """

    def __init__(self, rows: Iterable[tuple], build_item: Callable[..., T]) -> None:
        self._build_item = build_item
        self._bytes = bytearray()
        self._offsets = array("q", [0])
        for row in rows:
            self._bytes += marshal.dumps(row)
            self._offsets.append(len(self._bytes))
        self._row_indices = np.arange(len(self._offsets) - 1)

    def take(self, selection: Sequence[int] | np.ndarray | slice) -> Self:
        """Select items by indices, a mask or a slice. The result shares this sequence's bytes."""
        subset = copy(self)
        subset._row_indices = self._row_indices[selection]
        return subset

    def __len__(self) -> int:
        return len(self._row_indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self.take(index))
        row_index = int(self._row_indices[index])
        row = self._bytes[self._offsets[row_index] : self._offsets[row_index + 1]]
        return self._build_item(*marshal.loads(row))
