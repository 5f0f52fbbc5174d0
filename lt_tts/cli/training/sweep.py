"""The jobs of a --multirun: a folder for each, and a table of their scores."""

import csv
import hashlib
import io
import logging
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.cli.training.launch import STOPPED, has_outside_launcher, run_job
from lt_tts.errors import UserError
from lt_tts.files import safe_name, write_text

_LONGEST_NAME = 120

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    values: dict[str, str]
    folder: Path
    status: int
    monitor: str
    score: float | None
    badness: float  # lower is better, whichever way the score goes


class Sweep:
    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._group: str | None = None

    @property
    def exit_status(self) -> int:
        return next((job.status for job in self._jobs if job.status), 0)

    def run(self, config: dict[str, Any], name: str, values: dict[str, str]) -> float:
        """Run one job to its end. Returns its score, or the worst possible if it has none."""
        if has_outside_launcher():
            raise UserError("A sweep starts its own processes. Run it without torchrun or srun.")
        parent = Path(str(config["run_dir"] or Path("runs", f"{name}-sweep"))).expanduser()
        folder = parent / _folder_name(values)
        if self._group is None:
            self._group = f"{parent.name}-{_short_hash(parent.resolve(), *values)}"
        if "group" in config["logger"]:
            config["logger"]["group"] = config["logger"]["group"] or self._group
        log.info("\nJob %d: %s", len(self._jobs), " ".join(f"{k}={v}" for k, v in values.items()))

        status = run_job(config | {"run_dir": str(folder)}, isolated=True)
        score = None if status else RunFolder(folder).read_record().get("score")
        sign = 1 if config["checkpoint"]["mode"] == "min" else -1
        badness = math.inf if score is None else sign * score
        self._jobs.append(
            _Job(values, folder, status, config["checkpoint"]["monitor"], score, badness)
        )
        if status in STOPPED:
            sys.exit(status)  # passes through Hydra, which would catch an Exception and go on
        return sign * badness

    def report(self) -> None:
        if not self._jobs:
            return
        keys = list(dict.fromkeys(key for job in self._jobs for key in job.values))
        monitors = list(dict.fromkeys(str(job.monitor) for job in self._jobs))
        rows = [["job", *keys, *monitors, "state", "run_dir"]]
        for number, job in enumerate(self._jobs):
            state = "stopped" if job.status in STOPPED else "failed" if job.status else "done"
            score = "" if job.score is None else f"{job.score:.4f}"
            scores = [score if monitor == job.monitor else "" for monitor in monitors]
            values = [job.values.get(key, "") for key in keys]
            rows.append([str(number), *values, *scores, state, str(job.folder)])
        table = Table(*rows[0][:-1], box=None)
        for row in rows[1:]:
            table.add_row(*map(Text, row[:-1]))
        print()
        Console(width=None if sys.stdout.isatty() else 1000).print(table)
        best = min(self._jobs, key=lambda job: job.badness)
        if best.score is not None and len(monitors) == 1:
            log.info("Best: job %d, in %s", self._jobs.index(best), best.folder)
        if (parent := self._jobs[0].folder.parent).is_dir():
            text = io.StringIO()
            csv.writer(text).writerows(rows)
            write_text(parent / "sweep.csv", text.getvalue())
            log.info("This table is in %s", parent / "sweep.csv")


def _folder_name(values: dict[str, str]) -> str:
    """From the values, not the job's number, so that a longer sweep resumes the same jobs."""
    plain = "_".join(
        f"{key.removeprefix('model.')}-{value}" for key, value in sorted(values.items())
    )
    name = safe_name(plain) if plain else "job"
    if plain and (name != plain or len(name.encode()) > _LONGEST_NAME):
        name = f"{name.encode()[:_LONGEST_NAME].decode(errors='ignore')}-{_short_hash(plain)}"
    return name


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]
