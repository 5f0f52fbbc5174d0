"""Long tasks that run in processes of their own, so that they outlive a tab or a killed server.

A job's state is in its folder. The worker holds a lock there for as long as it runs, reports its
progress in a file, and stops when it finds a file that asks it to.
"""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lt_tts.errors import UserError
from lt_tts.files import write_text

_LOG_TAIL_BYTES = 6000


class JobFolder:
    """The files through which the server and a worker communicate.

    Args:
        path: The job's folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.request = path / "request.json"
        self.status = path / "status.json"
        self.log = path / "log.txt"
        self.lock = path / "lock"
        self.stop = path / "stop"


class Job:
    """Starts and watches the worker for one kind of task. Only one of a kind runs at a time.

    Args:
        path: The job's folder, whose name is the kind of task.
    """

    def __init__(self, path: Path) -> None:
        self._folder = JobFolder(path)
        self._lock = threading.RLock()
        self._process: subprocess.Popen | None = None

    @property
    def is_running(self) -> bool:
        """Whether a worker is running, even one that an earlier server started."""
        with self._lock:
            # A new worker takes a moment to take its lock, and a finished one to exit.
            is_alive = self._process and self._process.poll() is None
            if is_alive and "state" not in _read_json(self._folder.status):
                return True
            if not self._folder.lock.exists():
                return False
            try:
                with FileLock(self._folder.lock, timeout=0):
                    return False
            except Timeout:
                return True

    def start(self, **arguments: Any) -> None:
        """Start a worker. The arguments are those of its task, and must be plain data."""
        folder = self._folder
        with self._lock:
            if self.is_running:
                raise UserError("That is already running. Wait for it to finish, or stop it.")
            write_text(folder.request, json.dumps(arguments))
            folder.status.unlink(missing_ok=True)
            folder.stop.unlink(missing_ok=True)
            with folder.log.open("wb") as log:
                # -P keeps the working directory, which holds the user's files, out of the imports.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "lt_tts.studio.worker", str(folder.path)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    env=os.environ | {"PYTHONUTF8": "1"},
                    start_new_session=True,
                )

    def stop(self) -> None:
        """Ask the worker to stop. A training run saves a checkpoint first."""
        if self.is_running:
            self._folder.stop.touch()

    def describe(self) -> dict[str, Any] | None:
        """Return the state of the latest task for the page, or None if there has been none.

        The `state` is running, stopping, finished, stopped or failed.
        """
        folder = self._folder
        with self._lock:
            # The status is read last, since a worker writes its result just before it exits.
            is_running = self.is_running
            request = _read_json(folder.request)
            status = _read_json(folder.status)
        if not request:
            return None
        if is_running:
            status["state"] = "stopping" if folder.stop.exists() else "running"
            status.pop("message", None)
        elif "state" not in status:
            status["state"] = "failed"
            status["message"] = (
                "It was ended from outside, perhaps because the computer ran out of memory or was "
                "shut down. Start it again to continue."
            )
        return status | {"recipe": request.get("recipe"), "log": _read_tail(folder.log)}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _read_tail(path: Path) -> str:
    """Return the last lines of a log."""
    if not path.exists():
        return ""
    with path.open("rb") as file:
        start = max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES)
        file.seek(start)
        text = file.read().decode(errors="replace")
    return text.partition("\n")[2] if start else text
