"""Replacing a run with its finished retraining, in steps that can be repeated after a kill.

Only a run's own files are moved or deleted, so the user's files stay where they are. At every
moment one of the two runs is whole, and `RunFolder.newest` reads that one.
"""

import logging
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.artifacts.run_folder import MOVING_NEW_RUN, MOVING_OLD_RUN, RunFolder
from lt_tts.errors import UserError
from lt_tts.files import write_error

# What a run writes, apart from its record and its numbered checkpoints. wandb's files are missing
# on purpose: they stay in the run's folder, because they may not have been uploaded yet.
_RUN_FILES = (
    "config.yaml",
    "train.log",
    "metrics.csv",
    "losses.png",
    "checkpoints/last.ckpt",
    "checkpoints/set-aside/*/metrics.csv",
    "samples/step-*/*_real.wav",
    "samples/step-*/*_generated.wav",
    "samples/step-*/*_spectrogram.png",
    "samples/step-*/*_alignment.png",
    "tensorboard/events.out.tfevents.*",
    "test/classes.csv",
    "test/confusion.png",
)

log = logging.getLogger(__name__)


def is_replacement_due(folder: RunFolder) -> bool:
    """Return whether a retraining has finished, and has not yet fully taken the run's place."""
    return "swap" in folder.retraining.read_record() or folder.retraining.is_finished


def check_replaceable(folder: RunFolder) -> None:
    """Raise a `UserError` if the place for the previous run holds something of the user's."""
    previous = folder.previous
    is_empty = not previous.path.exists() or not any(previous.path.glob("[!.]*"))
    if previous.path.is_file() or not (is_empty or previous.read_record().get("was_replaced")):
        raise UserError(
            f"retrain=true keeps the replaced run in {previous.path}, but lt_tts did not write "
            "what is there. Rename it, then run the command again."
        )


def replace_run(folder: RunFolder) -> None:
    """Put a finished retraining, if there is one, in the run's place. The caller holds the lock."""
    if not is_replacement_due(folder):
        return
    try:
        _swap(folder)
    except OSError as error:
        raise write_error(folder.path, error) from error
    log.info(
        "The new run has replaced the old one, which is kept in %s until the next retraining.",
        folder.previous.path,
    )


def discard_retraining(folder: RunFolder) -> None:
    """Delete the files of an unfinished retraining, if there is one."""
    retraining = folder.retraining
    _delete_files(retraining, _list_run_files(retraining))
    retraining.record.unlink(missing_ok=True)
    _remove_empty_folders(retraining.path)


def _swap(folder: RunFolder) -> None:
    new = folder.retraining
    previous = folder.previous
    new_files = _list_new_files(new)

    if "swap" not in new.read_record():
        check_replaceable(folder)
        previous.update_record(was_replaced=True)
        _delete_files(previous, _list_run_files(previous) | new_files)
        previous.write_record(folder.read_record() | {"was_replaced": True})
        new.update_record(swap=MOVING_OLD_RUN)

    if new.read_record()["swap"] == MOVING_OLD_RUN:
        _move_files(folder, previous, _list_run_files(folder) | new_files)
        new.update_record(swap=MOVING_NEW_RUN)

    _move_files(new, folder, new_files)
    record = new.read_record()
    del record["swap"]
    folder.write_record(record)
    new.record.unlink()
    shutil.rmtree(new.path)
    for run in (folder, previous):
        _remove_empty_folders(run.samples)
        _remove_empty_folders(run.set_aside)


def _list_run_files(run: RunFolder) -> set[Path]:
    """Return the relative paths of the files that any run writes, apart from its record."""
    paths = [path for pattern in _RUN_FILES for path in run.path.glob(pattern)]
    for checkpoint_folder in (run.checkpoints, *run.set_aside.glob("*")):
        paths += [path for _, path in list_checkpoints(checkpoint_folder)]
    return {path.relative_to(run.path) for path in paths}


def _list_new_files(new: RunFolder) -> set[Path]:
    """Return the relative paths of a retraining's files, which include those of any callback."""
    return {
        path.relative_to(new.path)
        for path in new.path.rglob("*")
        if not path.is_dir() and path != new.record and path.suffix != ".partial"
    }


def _move_files(source: RunFolder, destination: RunFolder, names: Iterable[Path]) -> None:
    for name in sorted(names):
        path = source.path / name
        if path.exists() or path.is_symlink():
            (destination.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, destination.path / name)  # A subfolder may link to another disk.


def _delete_files(run: RunFolder, names: Iterable[Path]) -> None:
    for name in names:
        (run.path / name).unlink(missing_ok=True)


def _remove_empty_folders(top: Path) -> None:
    for path in (*sorted(top.rglob("*"), reverse=True), top):
        with suppress(OSError):
            path.rmdir()
