"""A long list of small records, held as bytes."""

import marshal
from array import array
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np

T = TypeVar("T")


class Packed(Sequence[T]):
    """A third of the memory of the objects, and a forked worker that reads it copies none.

    `rows` are tuples of plain values, and `restore(*row)` makes an item of one.
    """

    def __init__(self, rows: Iterable[tuple], restore: Callable[..., T]) -> None:
        self._bytes, self._offsets, self._restore = bytearray(), array("q", [0]), restore
        for row in rows:
            self._bytes += marshal.dumps(row)
            self._offsets.append(len(self._bytes))
        self._places = np.arange(len(self._offsets) - 1)

    def take(self, chosen: Sequence[int] | np.ndarray) -> Self:
        """By indices or by a mask, sharing the bytes."""
        part = copy(self)
        part._places = self._places[chosen]
        return part

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self.take(np.arange(len(self))[index]))
        place = int(self._places[index])
        row = self._bytes[self._offsets[place] : self._offsets[place + 1]]
        return self._restore(*marshal.loads(row))
