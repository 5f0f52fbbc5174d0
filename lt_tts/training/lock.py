"""Taking a run folder for this run alone, and keeping its train.log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import MemoryHandler

from filelock import FileLock, Timeout

from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.errors import UserError, abridged
from lt_tts.files import cannot_write, remove_partial_files
from lt_tts.training.metrics_file import require_continuable

log = logging.getLogger("lt_tts")


@contextmanager
def lock_run_folder(folder: RunFolder) -> Iterator[None]:
    """The operating system drops the lock with the process, so a crash leaves none behind."""
    is_new = not folder.path.exists()
    if foreign := folder.foreign_paths():
        raise UserError(
            f"{abridged(foreign)} would be lost or mixed with the run's files, and lt_tts did not "
            "write that. Set another run_dir."
        )
    lock = FileLock(folder.lock)
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=2)  # the processes of a run that was just killed take a moment to go
    except Timeout:
        raise UserError(
            f"Another run is using {folder.path}. Stop that one, or give this one its own folder "
            "with run_dir=..."
        ) from None
    except OSError as error:
        raise cannot_write(folder.path, error) from error
    try:
        _require_unedited(folder)
        for each in (*folder.samples.glob("step-*"), folder.path / "test"):
            remove_partial_files(each)
        yield
    finally:
        lock.release()
        if is_new and not folder.config.exists():  # refused before it began
            with suppress(OSError):
                folder.lock.unlink(missing_ok=True)
                folder.path.rmdir()


def _require_unedited(folder: RunFolder) -> None:
    if folder.has_edited_config():
        raise UserError(
            f"{folder.config} has been edited, and would be overwritten. A run does not read that "
            "file: give settings on the command line. Move the file away or delete it, then run "
            "the command again."
        )
    require_continuable(folder.metrics)


class RunLog:
    """Holds messages back until the run is sure to start, so a refusal changes no file."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.log
        self._held = MemoryHandler(capacity=1)  # with no target, it keeps everything

    def __enter__(self) -> "RunLog":
        log.addHandler(self._held)
        # On a full disk, each line of this log and of wandb's would print a traceback.
        self._raised, logging.raiseExceptions = logging.raiseExceptions, False
        return self

    def open(self) -> None:
        file = logging.FileHandler(self._path, encoding="utf-8", errors="backslashreplace")
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._held.setTarget(file)
        self._held.flush()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            trace = None if isinstance(error, UserError) else error
            log.error("Error: %s", error, exc_info=trace, extra={"file_only": True})
        log.removeHandler(self._held)
        if self._held.target:
            with suppress(OSError):
                self._held.target.close()
        logging.raiseExceptions = self._raised
