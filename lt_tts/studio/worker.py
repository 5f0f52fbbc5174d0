"""The process that carries out one of the studio's jobs. Its argument is the job's folder.

Each task imports what it needs, so that the worker holds its lock before the slow imports start.
"""

import json
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from filelock import FileLock

from lt_tts.errors import UserError
from lt_tts.files import atomic_write, write_text
from lt_tts.runtime import keep_freed_memory
from lt_tts.studio.jobs import JobFolder
from lt_tts.terminal import explain_error, listen_to_progress, log_to_terminal

_POLL_SECONDS = 0.5
# The server takes the lock for a moment whenever it checks for a running worker.
_LOCK_TIMEOUT_SECONDS = 10


def prepare(
    corpus: str, recording: str, text: str | None, language: str | None, whisper: str | None
) -> str:
    """Add an uploaded recording to the corpus, as `lt-tts prepare` does."""
    import torch

    from lt_tts.preparing.adding import add_recordings
    from lt_tts.preparing.folder import CorpusFolder

    folder = CorpusFolder(Path(corpus), adopt=True)
    groups = {Path(text) if text else None: [Path(recording)]}
    summary = add_recordings(folder, groups, torch.device("cpu"), whisper, language)
    message = f"Added {len(summary.added)} clip(s), and left out {len(summary.left_out)}."
    if not text:
        message += " A speech recognizer wrote their texts, so check those."
    return message


def train(corpus: str, recipe: str, overrides: list[str]) -> str:
    """Train or retrain a clone, as `lt-tts train` does."""
    from lt_tts.studio.workspace import Workspace, find_clone
    from lt_tts.training.api import train as run_training

    workspace = Workspace(Path(corpus))
    clone = find_clone(recipe)
    old_version = workspace.voice_version(clone)
    defaults = {
        "experiment": recipe,
        "data.path": workspace.corpus,
        "data.text.language": workspace.language,
        "run_dir": workspace.run_folder(clone).path,
        "retrain": "true",
        # The Review screen already shows which clips are not used.
        "data.max_left_out": "1",
        # For a user who is logged in, wandb would upload their recordings among the samples.
        "logger": "none",
    }
    replaced_keys = {override.partition("=")[0] for override in overrides}
    arguments = [
        f"{key}={value}" for key, value in defaults.items() if value and key not in replaced_keys
    ]
    run_training(*arguments, *overrides)
    if workspace.voice_version(clone) == old_version:
        return "This voice has learned all that it can from these clips. Record more to improve it."
    return "Your voice is ready."


def export(corpus: str, recipe: str) -> str:
    """Export a clone as `lt-tts export` does, and pack the folder into one archive."""
    from lt_tts.inference.exporting import export_model
    from lt_tts.studio.workspace import Workspace, find_clone

    workspace = Workspace(Path(corpus))
    clone = find_clone(recipe)
    archive = workspace.export_path(clone)
    shutil.rmtree(archive.parent, ignore_errors=True)  # It holds only the previous export.
    scratch = archive.parent / "scratch"
    try:
        model = workspace.run_folder(clone).path
        folder = scratch / workspace.export_name
        export_model(model, folder, formats=[clone.export_format], trust=False)
        # Weights hardly compress, so the files are stored as they are.
        with atomic_write(archive) as file, ZipFile(file, "w") as packed:
            for path in sorted(folder.rglob("*")):
                packed.write(path, path.relative_to(scratch))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return "The export is ready."


_TASKS: dict[str, Callable[..., str]] = {"prepare": prepare, "train": train, "export": export}


class _Reporter:
    """Writes a job's progress to its folder, and interrupts the job when it is asked to stop."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder = folder
        self._status: dict[str, Any] = {}
        self._is_done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def update(self, description: str, fraction: float, seconds_left: float | None) -> None:
        self._status = {"task": description, "fraction": fraction, "seconds_left": seconds_left}

    def finish(self, state: str, message: str) -> None:
        self._is_done.set()
        self._thread.join()
        write_text(self._folder.status, json.dumps({"state": state, "message": message}))

    def _watch(self) -> None:
        written = None
        has_interrupted = False
        while not self._is_done.wait(_POLL_SECONDS):
            if self._folder.stop.exists() and not has_interrupted:
                has_interrupted = True
                signal.raise_signal(signal.SIGINT)
            if self._status is not written:
                written = self._status
                with suppress(UserError):  # On a full disk, the task reports its own error.
                    write_text(self._folder.status, json.dumps(written))


def _run_task(folder: JobFolder, reporter: _Reporter) -> tuple[str, str]:
    """Run the job's task, and return its final state and a message for the user."""
    try:
        with listen_to_progress(reporter.update):
            task = _TASKS[folder.path.name]
            return "finished", task(**json.loads(folder.request.read_bytes()))
    except (KeyboardInterrupt, SystemExit):
        return "stopped", ""
    except Exception as error:
        message = explain_error(error)
        if message:
            print(f"Error: {message}", file=sys.stderr)
        else:
            traceback.print_exc()
        # A library may turn an interruption, during its import for example, into another error.
        if folder.stop.exists():
            return "stopped", ""
        return "failed", message or f"{type(error).__name__}: {error}"
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def main(path: Path) -> None:
    """Carry out the job in the folder `path`, and record its result there."""
    # A process that was started in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder = JobFolder(path)
    with FileLock(folder.lock, timeout=_LOCK_TIMEOUT_SECONDS):
        keep_freed_memory()
        log_to_terminal()
        reporter = _Reporter(folder)
        reporter.finish(*_run_task(folder, reporter))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
