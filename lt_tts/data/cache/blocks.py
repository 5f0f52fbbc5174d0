"""A cache of what is derived from each row of a corpus, such as hashes, checks and tokens.

The rows are processed in blocks, in parallel. Each block is stored under a key for its inputs, so a
killed run loses little, and rows that have not changed are not processed again.
"""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.data.cache.store import VALUE_SIZE, Entry, Store, Values, digest, lock_folder
from lt_tts.data.parallel import map_in_processes
from lt_tts.terminal import progress

# A stored block starts with the sizes of its columns and its notes, in bytes.
_HEADER = struct.Struct("<qq")


@dataclass(frozen=True)
class Block:
    """What a function derives from one block of rows.

    Args:
        columns: A structured array, usually with one element for each row.
        notes: Anything else that is small and can be written as JSON.
        payload: Bytes that are read only on demand, such as tokens.
    """

    columns: np.ndarray
    notes: Any = None
    payload: bytes = b""


@dataclass(frozen=True)
class Blocks:
    """The stored blocks of `derive_blocks`. They stay on disk until a part of them is read.

    Args:
        values: The store's values.
        records: The location of each block, (blocks,).
        dtype: The type of the blocks' columns.
    """

    values: Values
    records: np.ndarray
    dtype: np.dtype

    def __len__(self) -> int:
        return len(self.records)

    def read(self, index: int) -> tuple[np.ndarray, memoryview, memoryview]:
        """Return views of a block's columns, of its notes as JSON, and of its payload."""
        record = self.records[index]
        content = self.values.read(int(record["start"]), int(record["length"])).view(np.uint8).data
        columns_size, notes_size = _HEADER.unpack_from(content)
        notes_start = _HEADER.size + columns_size
        payload_start = notes_start + notes_size
        columns = np.frombuffer(content[_HEADER.size : notes_start], self.dtype)
        return columns, content[notes_start:payload_start], content[payload_start:]

    def column(self, name: str) -> np.ndarray:
        """Return one column of all the blocks, (rows,)."""
        parts = [self.read(index)[0][name].copy() for index in range(len(self))]
        return np.concatenate([np.zeros(0, self.dtype[name]), *parts])

    def notes(self) -> Iterator[Any]:
        """Yield the notes of each block."""
        for index in range(len(self)):
            yield json.loads(bytes(self.read(index)[1]))


def divide(count: int, size: int) -> list[slice]:
    """Divide `count` rows into consecutive blocks of `size`. The last may be smaller."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def derive_blocks(
    function: Callable[[slice], Block],
    blocks: Sequence[slice],
    keys: Sequence[str],
    dtype: np.dtype,
    location: Path,
    description: str,
) -> Blocks:
    """Return `function(block)` for each block, and compute those that are not cached yet.

    Args:
        function: Derives the results of one block. It must be picklable.
        blocks: The rows of each block.
        keys: For each block, a digest of everything that its result depends on.
        dtype: The type of the results' columns.
        location: A cache folder, followed by a name for this kind of result and its settings.
        description: What the progress bar says.
    """
    numbers = np.array([int(digest(key, str(dtype)), 16) for key in keys], np.uint64)

    def derive(missing: list[int]) -> Iterator[Entry]:
        if not missing:
            return
        results = map_in_processes(partial(_encode, function), [blocks[i] for i in missing])
        with progress(description) as report_progress:
            for count, (index, content) in enumerate(zip(missing, results, strict=True), start=1):
                report_progress(count / len(missing))
                yield int(numbers[index]), [np.frombuffer(content, "<f4")], ()

    with lock_folder(location.parent):
        store = Store(location.parent, location.name, numbers, suffix=".blocks")
        store.add(derive(store.records.find_missing(numbers).tolist()))
        return Blocks(Values(store.path), store.records[numbers], dtype)


def _encode(function: Callable[[slice], Block], rows: slice) -> bytes:
    """Return a block's result as bytes, padded to a whole number of a store's values."""
    block = function(rows)
    notes = json.dumps(block.notes).encode()
    header = _HEADER.pack(block.columns.nbytes, len(notes))
    content = b"".join([header, block.columns.tobytes(), notes, block.payload])
    return content + bytes(-len(content) % VALUE_SIZE)
