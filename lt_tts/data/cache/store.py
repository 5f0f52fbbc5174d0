"""Arrays by key, in a file that only grows: a killed build goes on, and readers are never upset."""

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

# A key, the blocks of its float32 values, and any further fields of its record.
Entry = tuple[int, Iterable[np.ndarray], tuple]

_FIELDS = [("key", "<u8"), ("start", "<i8"), ("length", "<i8")]
_SECONDS_BETWEEN_COMMITS = 2.0

log = logging.getLogger(__name__)


def digest(*values: object) -> str:
    return digest_of_each(values)


def digest_of_each(values: Iterable[object]) -> str:
    """Of their JSON list, which is never held whole. Checkpoints store such digests."""
    state = hashlib.blake2b(b"[", digest_size=8)
    for place, value in enumerate(values):
        state.update((b", " if place else b"") + json.dumps(value).encode())
    state.update(b"]")
    return state.hexdigest()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system drops the lock with the process, so a crash leaves none behind."""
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
            "set data.cache_dir to a folder that you may write to, then run the same command again."
        ) from error


class Records:
    """A structured array, looked up by its `key`."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows[np.argsort(rows["key"])]
        self._keys = np.ascontiguousarray(self.rows["key"])

    def has(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, self._keys)

    def __getitem__(self, keys: Any) -> np.ndarray:
        return self.rows[self._keys.searchsorted(np.asarray(keys, np.uint64))]


class Values:
    """Each part is mapped only while it is in use, so memory does not grow with the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb")  # held, so that deleting the cache does not end a run
        weakref.finalize(self, self._file.close)

    def read(self, start: int, length: int) -> np.ndarray:
        skipped = 4 * start % mmap.ALLOCATIONGRANULARITY
        size, offset = skipped + 4 * length, 4 * start - skipped
        mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
        return np.frombuffer(mapped, np.float32, length, skipped)

    def rows(self, record: np.ndarray, width: int) -> np.ndarray:
        return self.read(int(record["start"]), int(record["length"])).reshape(-1, width)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)  # a spawned worker opens the file, and gets no copy


class Store:
    """Use it while its folder is `locked`. `wanted` are the keys that are still of use."""

    def __init__(
        self, folder: Path, name: str, wanted: np.ndarray, fields: Iterable[tuple[str, str]] = ()
    ) -> None:
        self._dtype = np.dtype([*_FIELDS, *fields])
        self.path = min(folder.glob(f"{name}-*.f32"), default=folder / "absent")
        rows = self._sound_rows()
        if 2 * rows["length"][np.isin(rows["key"], wanted)].sum() <= rows["length"].sum():
            for outdated in folder.glob(f"{name}-*"):
                outdated.unlink()
            # A new name, since a running job may yet open the old one.
            self.path = folder / f"{name}-{secrets.token_hex(4)}.f32"
            rows = rows[:0]
        self._rows = rows
        self.records = Records(rows)

    def add(self, entries: Iterable[Entry]) -> None:
        end = int(self._rows["length"].sum())
        with self.path.open("ab") as values, self._index.open("ab") as index:
            for file, sound_size in ((values, 4 * end), (index, self._rows.nbytes)):
                if file.tell() > sound_size:  # a killed build left this
                    file.truncate(sound_size)
            waiting, due = [], time.monotonic() + _SECONDS_BETWEEN_COMMITS
            for key, blocks, fields in entries:
                length = sum(values.write(block.astype("<f4").tobytes()) for block in blocks) // 4
                waiting.append((key, end, length, *fields))
                end += length
                if time.monotonic() > due:
                    self._commit(waiting, values, index)
                    waiting, due = [], time.monotonic() + _SECONDS_BETWEEN_COMMITS
            self._commit(waiting, values, index)
        self._rows = self._sound_rows()
        self.records = Records(self._rows)

    @property
    def _index(self) -> Path:
        return self.path.with_suffix(".index")

    def _commit(self, rows: list[tuple], values: BinaryIO, index: BinaryIO) -> None:
        """A record is written only once its values are safely on disk."""
        values.flush()
        os.fsync(values.fileno())
        index.write(np.array(rows, self._dtype).tobytes())
        index.flush()

    def _sound_rows(self) -> np.ndarray:
        try:
            raw, size = self._index.read_bytes(), self.path.stat().st_size
        except FileNotFoundError:
            raw, size = b"", 0
        rows = np.frombuffer(raw, self._dtype, len(raw) // self._dtype.itemsize)
        ends = np.cumsum(rows["length"])
        sound = (rows["length"] > 0) & (rows["start"] == ends - rows["length"]) & (4 * ends <= size)
        return rows[: int(np.append(sound, False).argmin())]
