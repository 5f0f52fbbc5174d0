"""A file of columns, which is written in blocks and read through a memory map.

The columns follow one another, and a JSON footer says where each one is. A column of strings is
stored as two: the bytes of all its strings, and the position at which each one ends.
"""

import json
import mmap
import os
import shutil
import struct
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, overload

import numpy as np

from lt_tts.files import atomic_write

# No string is encoded as this, since it is not valid UTF-8.
_NONE = b"\xff"
_ALIGNMENT = 8
_FOOTER_SIZE_BYTES = 8
_MAX_BUFFER_BYTES = 1 << 20
_ROWS_PER_BLOCK = 1 << 14


class Table:
    """A reader of a table. It raises `ValueError` if the file is damaged.

    Args:
        path: The table's file.

    Attributes:
        header: What the writer stored beside the columns.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # The file stays open, so that deleting the cache does not crash a run that is using it.
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        self._mapping = self.map_again()
        size = int.from_bytes(self._mapping[-_FOOTER_SIZE_BYTES:], "little")
        if size > len(self._mapping):
            raise ValueError(f"{path} is damaged.")
        footer = json.loads(self._mapping[-_FOOTER_SIZE_BYTES - size : -_FOOTER_SIZE_BYTES])
        self.header: dict[str, Any] = footer["header"]
        self._extents: dict[str, list[int]] = footer["columns"]

    def map_again(self) -> mmap.mmap:
        """Return a new mapping of the file. The pages that it touches are released with it."""
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def array(self, name: str, dtype: Any, mapping: mmap.mmap | None = None) -> np.ndarray:
        """Return a column as a read-only array. One that was never written is empty."""
        offset, size = self._extents.get(name, (0, 0))
        count = size // np.dtype(dtype).itemsize
        return np.frombuffer(mapping or self._mapping, dtype, count, offset)

    def read(self, name: str, start: int, size: int) -> bytes:
        """Return some bytes of a column.

        Reading them through the mapping would also make their neighbors resident, so that a few
        thousand scattered rows would bring in the whole table.
        """
        offset = self._extents[name][0] + start
        if not hasattr(os, "pread"):  # Windows lacks it.
            return self._mapping[offset : offset + size]
        return os.pread(self._file.fileno(), size, offset)

    def strings(self, name: str) -> "Strings":
        """Return a column of strings."""
        return Strings(self, name)


class Strings(Sequence[Any]):
    """A column whose items are strings or None. Each is decoded only when it is asked for."""

    def __init__(self, table: Table, name: str) -> None:
        self._table = table
        self._name = name
        self.content = table.array(name, np.uint8)
        self.ends = table.array(f"{name}.ends", "<i8")

    def __len__(self) -> int:
        return len(self.ends)

    @overload
    def __getitem__(self, row: int) -> Any: ...

    @overload
    def __getitem__(self, row: slice) -> list[Any]: ...

    def __getitem__(self, row: int | slice) -> Any:
        if isinstance(row, slice):
            return [self[item] for item in range(len(self))[row]]
        row = range(len(self.ends))[row]
        if row:
            start, end = struct.unpack(
                "<qq", self._table.read(f"{self._name}.ends", 8 * row - 8, 16)
            )
        else:
            start, end = 0, int(self.ends[0])
        return _decode(self._table.read(self._name, start, end - start))

    def __iter__(self) -> Iterator[Any]:
        start = 0
        for first in range(0, len(self), _ROWS_PER_BLOCK):
            # With a mapping for each block, a pass over the column leaves none of it in memory.
            mapping = self._table.map_again()
            all_ends = self._table.array(f"{self._name}.ends", "<i8", mapping)
            ends = (all_ends[first : first + _ROWS_PER_BLOCK] - start).tolist()
            content = self._table.array(self._name, np.uint8, mapping)
            block = content[start : start + ends[-1]].tobytes()
            for begin, end in zip([0, *ends], ends, strict=False):
                yield _decode(block[begin:end])
            start += ends[-1]


class TableWriter:
    """Collects columns in blocks, without holding more than a little of each in memory.

    Args:
        folder: The folder for temporary files.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._columns: dict[str, SpooledTemporaryFile] = {}

    def add_array(self, name: str, values: np.ndarray) -> None:
        """Append values to a column."""
        self._column(name).write(values.tobytes())

    def add_strings(self, name: str, values: Iterable[str | None]) -> None:
        """Append strings to a column."""
        if isinstance(values, Strings):
            content, ends = values.content.tobytes(), values.ends
        else:
            encoded = [_encode(value) for value in values]
            content = b"".join(encoded)
            ends = np.cumsum([len(value) for value in encoded], dtype="<i8")
        self.add_array(f"{name}.ends", ends + self._column(name).tell())
        self._column(name).write(content)

    def save(self, path: Path, header: Mapping[str, Any]) -> None:
        """Write the table atomically."""
        extents = {}
        with atomic_write(path) as file:
            for name, column in self._columns.items():
                with column:
                    extents[name] = (file.tell(), column.seek(0, os.SEEK_END))
                    column.seek(0)
                    shutil.copyfileobj(column, file)
                file.write(bytes(-file.tell() % _ALIGNMENT))
            footer = json.dumps({"header": header, "columns": extents}).encode()
            file.write(footer + len(footer).to_bytes(_FOOTER_SIZE_BYTES, "little"))

    def _column(self, name: str) -> SpooledTemporaryFile:
        if name not in self._columns:
            file = SpooledTemporaryFile(_MAX_BUFFER_BYTES, dir=str(self._folder))  # noqa: SIM115
            self._columns[name] = file
        return self._columns[name]


def open_table(path: Path) -> Table | None:
    """Open a table, or return None if it is missing or damaged, and so has to be written again."""
    try:
        return Table(path)
    except (FileNotFoundError, ValueError):
        return None


def _encode(value: str | None) -> bytes:
    return _NONE if value is None else value.encode(errors="surrogatepass")


def _decode(content: bytes) -> str | None:
    return None if content == _NONE else content.decode(errors="surrogatepass")
