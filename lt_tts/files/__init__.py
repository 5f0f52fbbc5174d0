"""Atomic file writes: a file is either complete or absent, and a failure changes nothing."""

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
from lt_tts.runtime import handle_stop_signals

# A partial file is named .<name>.<number><lock>, where <lock> is the name of the file beside it
# that its writer keeps locked: .<token>.<process id>.partial.
_PARTIAL_NAME = re.compile(r"(?:\..+)?(?P<lock>\.[^.]+\.\d+\.partial)", re.DOTALL)
_MAX_NAME_LENGTH = 40


class Transaction:
    """Changes to several files that take effect together, when the `with` block ends.

    Until then the new contents are hidden partial files beside their destinations. If the block
    raises an exception, they are removed, along with any folder that was created for them.
    """

    def __init__(self) -> None:
        # This maps each path to its partial file, or to None if the path is to be removed.
        self._changes: dict[Path, Path | None] = {}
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
        """Yield a readable and writable file that replaces `path` when the transaction ends."""
        try:
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, "It is a folder")
            partial = self._partial_path(path)
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise write_error(path, error) from error
        self._changes[path] = partial

    def write(self, path: Path, content: bytes) -> None:
        """Replace `path` with `content` when the transaction ends."""
        with self.open(path) as file:
            file.write(content)

    def remove(self, path: Path) -> None:
        """Remove `path` when the transaction ends."""
        self._changes[path] = None

    def _partial_path(self, path: Path) -> Path:
        """Return a new hidden path beside `path`, which is removed when the transaction ends."""
        if path.parent.resolve() not in self._locked_folders:
            self._lock_folder(path.parent)
        name = f".{path.name[:_MAX_NAME_LENGTH]}.{next(self._numbers)}{self._lock_name}"
        self._cleanup.callback(_remove_if_possible, path.with_name(name))
        return path.with_name(name)

    def _lock_folder(self, folder: Path) -> None:
        """Create `folder` if needed, and hold a lock there that marks partial files as in use."""
        missing = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
        for new_folder in reversed(missing):
            new_folder.mkdir(exist_ok=True)
            self._cleanup.callback(_remove_if_empty, new_folder)
        self._cleanup.callback(_remove_if_possible, folder / self._lock_name)
        self._cleanup.enter_context(FileLock(folder / self._lock_name))
        self._locked_folders.add(folder.resolve())

    def _commit(self) -> None:
        if len(self._changes) == 1:  # A single rename is atomic by itself.
            self._apply(*self._changes.popitem())
            return
        removals_last = sorted(self._changes.items(), key=lambda change: change[1] is None)
        with _defer_stop_signals(), ExitStack() as undo:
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
            raise write_error(path, error) from error

    def _prepare_undo(self, path: Path, undo: ExitStack) -> None:
        """Add a callback to `undo` that restores `path` to its current state."""
        if not os.path.lexists(path):
            undo.callback(_remove_if_possible, path)
            return
        with suppress(OSError):  # Not every file system has hard links.
            backup = self._partial_path(path)
            backup.hardlink_to(path)
            undo.callback(backup.replace, path)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only once it is safely on disk."""
    with Transaction() as transaction, transaction.open(path) as file:
        yield file


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, in UTF-8."""
    with atomic_write(path) as file:
        file.write(text.encode())


def remove_partial_files(folder: Path) -> None:
    """Remove the partial files that killed writers left in `folder`. Running writers keep theirs.

    The operating system releases a writer's lock when its process ends. Unlike a process id, the
    lock also holds between containers, and between machines that share the folder.
    """
    paths_by_lock: dict[Path, list[Path]] = {}
    for path in folder.glob(".*.partial"):
        if match := _PARTIAL_NAME.fullmatch(path.name):
            paths_by_lock.setdefault(folder / match["lock"], []).append(path)
    for lock, paths in paths_by_lock.items():
        with suppress(OSError):  # This includes the timeout on a lock that is held.
            if lock.exists():
                with FileLock(lock, timeout=0):
                    pass
            for path in paths:
                path.unlink(missing_ok=True)


def write_error(path: Path, error: OSError) -> UserError:
    """Return the error to show when writing `path` has failed."""
    return UserError(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose a folder "
        "that you may write to, then run the same command again."
    )


def safe_name(text: str) -> str:
    """Convert `text` to a file name that needs no quoting in a shell or a Hydra override."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("._") or "_"


@contextmanager
def _defer_stop_signals() -> Iterator[None]:
    """Hold back stop signals until the block ends, and then deliver them."""
    received: list[int] = []
    try:
        with handle_stop_signals(lambda number, _frame: received.append(number)):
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
