"""Writing files so that each is either whole or absent, and a failure changes none of them."""

import errno
import os
import re
import secrets
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO, Self

from filelock import FileLock

from lt_tts.errors import UserError
from lt_tts.runtime import handling_stop_signals

# A partial file is named .<name>.<number><lock>, where <lock> is the name of the file beside it
# that its writer keeps locked: .<token>.<process id>.partial.
_PARTIAL_NAME = re.compile(r"(?:\..+)?(?P<lock>\.[^.]+\.\d+\.partial)", re.DOTALL)
_SHOWN_NAME_LENGTH = 40


class Transaction:
    """Changes to several files that take effect together, when the `with` block ends.

    Until then the new contents are hidden partial files beside their destinations. If the block
    raises an exception, they are removed, along with any folder that was created for them.
    """

    def __init__(self) -> None:
        self._changes: dict[Path, Path | None] = {}  # each path's partial file, or None to remove
        self._lock_name = f".{secrets.token_hex(4)}.{os.getpid()}.partial"
        self._locked_folders: set[Path] = set()
        self._numbers = count()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._cleanup:
            if error_type is None:
                self._commit()

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        """Give a readable and writable file that will take the place of `path`."""
        try:
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, "It is a folder")
            partial = self._partial_path(path)
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise cannot_write(path, error) from error
        self._changes[path] = partial

    def write(self, path: Path, content: bytes) -> None:
        with self.open(path) as file:
            file.write(content)

    def remove(self, path: Path) -> None:
        self._changes[path] = None

    def _partial_path(self, path: Path) -> Path:
        if path.parent.resolve() not in self._locked_folders:
            self._lock_folder(path.parent)
        name = f".{path.name[:_SHOWN_NAME_LENGTH]}.{next(self._numbers)}{self._lock_name}"
        self._cleanup.callback(_remove_if_possible, path.with_name(name))
        return path.with_name(name)

    def _lock_folder(self, folder: Path) -> None:
        missing = list(takewhile(lambda each: not each.exists(), [folder, *folder.parents]))
        for each in reversed(missing):
            each.mkdir(exist_ok=True)
            self._cleanup.callback(_remove_if_empty, each)
        self._cleanup.callback(_remove_if_possible, folder / self._lock_name)
        self._cleanup.enter_context(FileLock(folder / self._lock_name))
        self._locked_folders.add(folder.resolve())

    def _commit(self) -> None:
        if len(self._changes) == 1:  # one rename is atomic by itself
            self._apply(*self._changes.popitem())
            return
        removals_last = sorted(self._changes.items(), key=lambda change: change[1] is None)
        with _stop_signals_deferred(), ExitStack() as undo:
            for path, partial in removals_last:
                self._prepare_undo(path, undo)
                self._apply(path, partial)
            undo.pop_all()

    @staticmethod
    def _apply(path: Path, partial: Path | None) -> None:
        try:
            if partial is None:
                path.unlink(missing_ok=True)
            else:
                partial.replace(path)
        except OSError as error:
            raise cannot_write(path, error) from error

    def _prepare_undo(self, path: Path, undo: ExitStack) -> None:
        if not os.path.lexists(path):
            undo.callback(_remove_if_possible, path)
            return
        with suppress(OSError):  # not every file system has hard links
            backup = self._partial_path(path)
            backup.hardlink_to(path)
            undo.callback(backup.replace, path)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a sibling of `path` that takes its place only once it is safely on disk."""
    with Transaction() as transaction, transaction.open(path) as file:
        yield file


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def remove_partial_files(folder: Path) -> None:
    """Remove what killed writers left in `folder`, but nothing of a writer that is running.

    The operating system releases a writer's lock when its process ends. Unlike a process id, the
    lock also holds between containers, and between machines that share the folder.
    """
    by_lock: dict[Path, list[Path]] = {}
    for path in folder.glob(".*.partial"):
        if match := _PARTIAL_NAME.fullmatch(path.name):
            by_lock.setdefault(folder / match["lock"], []).append(path)
    for lock, paths in by_lock.items():
        with suppress(OSError):  # which includes the timeout on a lock that is held
            if lock.exists():
                with FileLock(lock, timeout=0):
                    pass
            for path in paths:
                path.unlink(missing_ok=True)


def cannot_write(path: Path, error: OSError) -> UserError:
    return UserError(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose a folder "
        "that you may write to, then run the same command again."
    )


def safe_name(text: str) -> str:
    """`text` as one path component that needs no quoting in a shell or a Hydra override."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("._") or "_"


@contextmanager
def _stop_signals_deferred() -> Iterator[None]:
    received: list[int] = []
    try:
        with handling_stop_signals(lambda number, _frame: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


def _remove_if_possible(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
