"""Writing to a run's folder: its lock, its config, train.log, metrics.csv and losses.png."""

import csv
import io
import logging
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from logging.handlers import MemoryHandler
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from lt_tts import pictures
from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.artifacts.run_folder import RunFolder, new_run_id
from lt_tts.errors import UserError, format_list
from lt_tts.files import atomic_write, remove_partial_files, write_error, write_text
from lt_tts.training.plan import Plan

#: One row of metrics.csv, by column.
Row = dict[str, Any]

_MAX_PLOTS = 18

# `RunLog` attaches to the package's logger, so that it gets the messages of every module.
log = logging.getLogger("lt_tts")


@contextmanager
def lock_run_folder(folder: RunFolder) -> Iterator[None]:
    """Create the run's folder if needed, and keep other runs out of it.

    The operating system releases the lock when the process ends, so a crash leaves none behind.
    """
    is_new = not folder.path.exists()
    foreign_paths = folder.foreign_paths()
    if foreign_paths:
        raise UserError(
            f"{format_list(foreign_paths)} would be lost or mixed with the run's files, and lt_tts "
            "did not write that. Set another run_dir."
        )

    lock = FileLock(folder.lock)
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=2)  # The processes of a run that was just killed take a moment to end.
    except Timeout:
        raise UserError(
            f"Another run is using {folder.path}. Stop that one, or give this one its own folder "
            "with run_dir=..."
        ) from None
    except OSError as error:
        raise write_error(folder.path, error) from error

    try:
        _check_config_unedited(folder)
        _check_metrics_unedited(folder.metrics)
        for path in (*folder.samples.glob("step-*"), folder.path / "test"):
            remove_partial_files(path)
        yield
    finally:
        lock.release()
        if is_new and not folder.config.exists():  # The run was refused before it started.
            with suppress(OSError):
                folder.lock.unlink(missing_ok=True)
                folder.path.rmdir()


def _check_config_unedited(folder: RunFolder) -> None:
    if folder.has_edited_config():
        raise UserError(
            f"{folder.config} has been edited, and would be overwritten. A run does not read that "
            "file: give settings on the command line. Move the file away or delete it, then run "
            "the command again."
        )


def _check_metrics_unedited(path: Path) -> None:
    """Refuse a metrics.csv that was edited in such a way that continuing it would drop rows."""
    try:
        is_intact = all(_has_step(row) or not any(row.values()) for row in _read_rows(path))
    except (UnicodeDecodeError, csv.Error):
        is_intact = False
    if not is_intact:
        raise UserError(
            f"{path} has been edited, and some of its rows would be lost. Save it as UTF-8 with "
            "commas and a step in every row, or move it away. Then run the command again."
        )


def prepare_run_folder(folder: RunFolder, plan: Plan) -> None:
    """Tidy the folder and write the config, now that the run is sure to start."""
    record: dict[str, Any] = {"step": None, "score": None}
    if plan.origin or "ckpt_path" in folder.read_record():
        record["ckpt_path"] = plan.origin
    if not plan.resumed_path:
        # A run that starts from step 0 must not add to an earlier attempt's dashboard.
        record["id"] = new_run_id()
        if folder.config.exists():
            log.warning(
                "An earlier start in %s left no checkpoint, so this one begins at step 0. If it "
                "was killed without a message, memory may have run out: lower data.batch_size.",
                folder.path,
            )
    folder.update_record(**record)
    remove_partial_files(folder.path)
    remove_partial_files(folder.checkpoints)
    _set_aside_later_checkpoints(folder, plan.first_step)
    folder.write_config(yaml.safe_dump(plan.config.plain, sort_keys=False, allow_unicode=True))


def _set_aside_later_checkpoints(folder: RunFolder, step: int) -> None:
    """Move away the checkpoints after `step`, which would be taken for the run's newest."""
    later = [path for saved_step, path in list_checkpoints(folder.checkpoints) if saved_step > step]
    if not later:
        return
    destination = folder.set_aside / time.strftime("%Y%m%d-%H%M%S")
    destination.mkdir(parents=True, exist_ok=True)
    if folder.metrics.exists():
        shutil.copy(folder.metrics, destination)
    for path in later:
        path.replace(destination / path.name)
    log.warning("Moved %d checkpoint(s) from after step %d to %s.", len(later), step, destination)


class RunLog:
    """A context manager that copies the package's log messages to train.log.

    Messages are buffered until `open` is called, so that a run that is refused changes no file.
    """

    def __init__(self) -> None:
        self._buffer = MemoryHandler(capacity=1)  # It keeps everything until it has a target.

    def __enter__(self) -> "RunLog":
        log.addHandler(self._buffer)
        # On a full disk, each line of this log and of wandb's would print a traceback.
        self._raised_exceptions = logging.raiseExceptions
        logging.raiseExceptions = False
        return self

    def open(self, folder: RunFolder) -> None:
        """Write the buffered messages to the folder's log, and every later message at once."""
        handler = logging.FileHandler(folder.log, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._buffer.setTarget(handler)
        self._buffer.flush()

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            exc_info = None if isinstance(error, UserError) else error
            log.error("Error: %s", error, exc_info=exc_info, extra={"file_only": True})
        log.removeHandler(self._buffer)
        if self._buffer.target:
            with suppress(OSError):
                self._buffer.target.close()
        logging.raiseExceptions = self._raised_exceptions


class MetricsFile(Logger):
    """Writes metrics.csv, with one row for each step that logs anything, across resumes.

    Lightning's CSVLogger starts the file again on a resume, and gives a step several rows.

    Args:
        path: The file to write.
        resumed_step: Rows after this step are dropped, since those steps are trained again.
    """

    name = "metrics"
    version = 0

    def __init__(self, path: Path, resumed_step: int) -> None:
        super().__init__()
        self._path = path
        self._resumed_step = resumed_step
        self._columns: list[str] = []
        # The last row is overwritten in place when its step logs more metrics.
        self._last_row: Row = {}
        self._last_row_offset = 0

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Do nothing, since the hyperparameters are in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Add the metrics to the row of `step`, and add any new columns to the file."""
        if not self._columns:
            self._rewrite([row for row in self._read() if int(row["step"]) <= self._resumed_step])
        row = {name: _format_number(value) for name, value in metrics.items()}
        row["step"] = str(step)
        if any(name not in self._columns for name in row):
            self._rewrite(self._read(), new_columns=row)

        is_same_step = self._last_row.get("step") == row["step"]
        self._last_row = self._last_row | row if is_same_step else row
        try:
            with self._path.open("r+b") as file:
                if is_same_step:
                    file.seek(self._last_row_offset)
                else:
                    self._last_row_offset = file.seek(0, io.SEEK_END)
                file.write(self._format([self._last_row]).encode())
                file.truncate()
        except OSError as error:
            raise write_error(self._path, error) from error

    def _read(self) -> list[Row]:
        return [row for row in _read_rows(self._path) if _has_step(row)]

    def _rewrite(self, rows: list[Row], new_columns: Iterable[str] = ()) -> None:
        names = {*self._columns, *new_columns}
        if rows:
            names.update(rows[0])
        self._columns = ["step", *sorted(names - {"step"})]
        header = {name: name for name in self._columns}
        text_before_last_row = self._format([header, *rows[:-1]])
        write_text(self._path, text_before_last_row + self._format(rows[-1:]))
        self._last_row = rows[-1] if rows else {}
        self._last_row_offset = len(text_before_last_row.encode())

    def _format(self, rows: list[Row]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n").writerows(rows)
        return text.getvalue()


def _read_rows(path: Path) -> list[Row]:
    text = path.read_text("utf-8-sig") if path.exists() else ""
    complete_lines = text[: text.rfind("\n") + 1]  # A killed run can leave half a row.
    return list(csv.DictReader(io.StringIO(complete_lines)))


def _has_step(row: Row) -> bool:
    """Return whether a row has a step, and no more cells than the header."""
    return (row.get("step") or "").isdigit() and None not in row


def _format_number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{float(value):.7g}"


def plot_losses(metrics_path: Path) -> None:
    """Draw each training and validation metric by step, in losses.png beside metrics.csv."""
    curves: dict[str, dict[str, dict[int, float]]] = {}  # By metric, stage and step.
    for row in _read_rows(metrics_path):
        for column, value in row.items():
            stage, _, name = str(column).partition("/")
            if value and stage in ("train", "val") and not name.endswith("_best"):
                points = curves.setdefault(name, {}).setdefault(stage, {})
                points[int(row["step"])] = float(value)
    if curves:
        picture = pictures.curves(dict(list(curves.items())[:_MAX_PLOTS]))
        with atomic_write(metrics_path.with_name("losses.png")) as file:
            file.write(pictures.encode(picture))
