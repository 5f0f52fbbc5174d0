"""An append-only store of float32 arrays, with the lock and the digests that all caches use.

A store is a `.f32` file of values and an `.index` file of records. Because both only grow, a killed
build can continue where it stopped, and adding arrays does not disturb running readers.
"""

import hashlib
import json
import logging
import mmap
import os
import secrets
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from lt_tts.errors import UserError
from lt_tts.files import remove_partial_files

#: An array to store: its key, its values in one or more blocks, and the extra fields of its record.
Entry = tuple[int, Iterable[np.ndarray], tuple]

#: The size of one stored value, in bytes.
VALUE_SIZE = 4

_RECORD_FIELDS = [("key", "<u8"), ("start", "<i8"), ("length", "<i8")]
_COMMIT_INTERVAL_SECONDS = 2.0

log = logging.getLogger(__name__)


def digest(*values: object) -> str:
    """Return a 64-bit hexadecimal digest of some JSON-serializable values."""
    return digest_iterable(values)


def digest_iterable(values: Iterable[object]) -> str:
    """Return the digest of the values' JSON list, without building that list in memory.

    Checkpoints store these digests, so the result must never change.
    """
    hasher = hashlib.blake2b(b"[", digest_size=8)
    for index, value in enumerate(values):
        if index:
            hasher.update(b", ")
        hasher.update(json.dumps(value).encode())
    hasher.update(b"]")
    return hasher.hexdigest()


def digest_arrays(*arrays: np.ndarray) -> str:
    """Return a digest of the arrays' bytes. Checkpoints store these digests too."""
    hasher = hashlib.blake2b(digest_size=8)
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Create and lock a cache folder. An `OSError` inside the block becomes a `UserError`.

    The operating system releases the lock when the process ends, so a crash leaves no stale lock.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock")
        try:
            lock.acquire(timeout=3)
        except Timeout:
            log.info("Waiting for another process, which is filling the cache in %s", folder)
            lock.acquire()
        try:
            remove_partial_files(folder)
            yield
        finally:
            lock.release()
    except OSError as error:
        raise UserError(
            f"Cannot write the cache in {folder}: {error.strerror or error}. Free some space or "
            "set data.cache_dir to a writable folder, then run the same command again."
        ) from error


class Records:
    """A table whose rows are looked up by key, as in `records[keys]`. The keys must be present.

    Args:
        rows: A structured array, (rows,), with a uint64 field named `key`.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows[np.argsort(rows["key"])]
        self._keys = np.ascontiguousarray(self.rows["key"])

    def has(self, keys: np.ndarray) -> np.ndarray:
        """Return a mask of the keys that are in the table."""
        return np.isin(keys, self._keys)

    def find_missing(self, keys: np.ndarray) -> np.ndarray:
        """Return the index of the first occurrence of each key that the table lacks, in order."""
        distinct_keys, first_indices = np.unique(keys, return_index=True)
        return np.sort(first_indices[~self.has(distinct_keys)])

    def __getitem__(self, keys: Any) -> np.ndarray:
        return self.rows[self._keys.searchsorted(np.asarray(keys, np.uint64))]


class Values:
    """A reader of the values in a store.

    Each array is memory-mapped only while it is in use, so memory does not grow with the file.

    Args:
        path: The store's `.f32` file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # The file stays open, so that deleting the cache does not crash a run that is using it.
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)

    def read(self, start: int, length: int) -> np.ndarray:
        """Return a read-only array, (length,), of the values from index `start` onward."""
        # A mapping must start at a multiple of the allocation granularity.
        padding = VALUE_SIZE * start % mmap.ALLOCATIONGRANULARITY
        mapping = mmap.mmap(
            self._file.fileno(),
            padding + VALUE_SIZE * length,
            access=mmap.ACCESS_READ,
            offset=VALUE_SIZE * start - padding,
        )
        return np.frombuffer(mapping, np.float32, length, padding)

    def rows(self, record: np.ndarray, width: int) -> np.ndarray:
        """Return the array that a record describes, with the shape (rows, width)."""
        return self.read(int(record["start"]), int(record["length"])).reshape(-1, width)

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker opens the file again, instead of receiving a copy of the values.
        return type(self), (self.path,)


class Store:
    """A writer that appends arrays to a store. Use it only inside `lock_folder`.

    Args:
        folder: The cache folder.
        name: The prefix of the store's file names.
        needed_keys: The keys that are still in use. If at least half of the stored values belong to
            other keys, the store is deleted and started again.
        extra_fields: The name and NumPy type of each additional field of a record.
        suffix: The suffix of the file of values.

    Attributes:
        path: The file of values, for `Values` to read.
        records: The `key`, `start`, `length` and extra fields of each stored array.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        needed_keys: np.ndarray,
        extra_fields: Iterable[tuple[str, str]] = (),
        suffix: str = ".f32",
    ) -> None:
        self._dtype = np.dtype([*_RECORD_FIELDS, *extra_fields])
        self.path = min(folder.glob(f"{name}-*{suffix}"), default=folder / "absent")
        rows = self._read_valid_rows()
        needed_length = rows["length"][np.isin(rows["key"], needed_keys)].sum()
        if 2 * needed_length <= rows["length"].sum():
            for outdated in folder.glob(f"{name}-*"):
                outdated.unlink()
            # The new file gets a new name, because a running job may still try to open the old one.
            self.path = folder / f"{name}-{secrets.token_hex(4)}{suffix}"
            rows = rows[:0]
        self._rows = rows
        self.records = Records(rows)

    def add(self, entries: Iterable[Entry]) -> None:
        """Append arrays, committing them every few seconds so that a kill loses little work."""
        end = int(self._rows["length"].sum())
        with self.path.open("ab") as values, self._index_path.open("ab") as index:
            # A killed build may have left incomplete data at the end of either file.
            for file, valid_size in ((values, VALUE_SIZE * end), (index, self._rows.nbytes)):
                if file.tell() > valid_size:
                    file.truncate(valid_size)

            pending = []
            last_commit = time.monotonic()
            for key, blocks, extra_fields in entries:
                length = 0
                for block in blocks:
                    length += values.write(block.astype("<f4").tobytes()) // VALUE_SIZE
                pending.append((key, end, length, *extra_fields))
                end += length
                if time.monotonic() - last_commit > _COMMIT_INTERVAL_SECONDS:
                    self._commit(pending, values, index)
                    pending = []
                    last_commit = time.monotonic()
            self._commit(pending, values, index)
        self._rows = self._read_valid_rows()
        self.records = Records(self._rows)

    @property
    def _index_path(self) -> Path:
        return self.path.with_suffix(".index")

    def _commit(self, rows: list[tuple], values: BinaryIO, index: BinaryIO) -> None:
        """Write records, but only after their values are safely on disk."""
        values.flush()
        os.fsync(values.fileno())
        index.write(np.array(rows, self._dtype).tobytes())
        index.flush()

    def _read_valid_rows(self) -> np.ndarray:
        """Read the records up to the first one that is damaged or whose values are incomplete."""
        try:
            content = self._index_path.read_bytes()
            values_size = self.path.stat().st_size
        except FileNotFoundError:
            content = b""
            values_size = 0
        rows = np.frombuffer(content, self._dtype, len(content) // self._dtype.itemsize)
        ends = np.cumsum(rows["length"])
        is_valid = (
            (rows["length"] > 0)
            & (rows["start"] == ends - rows["length"])
            & (VALUE_SIZE * ends <= values_size)
        )
        return rows if is_valid.all() else rows[: int(is_valid.argmin())]
