"""The jobs of a `--multirun`: a folder and GPUs for each, and a table of their scores.

A Hydra launcher may run jobs in other processes, so they report through files in the sweep folder.
"""

import csv
import hashlib
import io
import json
import logging
import math
import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.errors import UserError
from lt_tts.files import safe_name, write_text
from lt_tts.files.ownership import write_under_free_name
from lt_tts.runtime import handle_stop_signals
from lt_tts.terminal import USER_ERROR, format_table, log_to_terminal
from lt_tts.training.compose import parse_overrides
from lt_tts.training.config import TrainerConfig, parse_config
from lt_tts.training.launch import STOPPED_STATUSES, get_global_rank, has_external_launcher, run_job

_MAX_FOLDER_NAME_BYTES = 120

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _JobResult:
    """What one job reports to its sweep."""

    values: dict[str, str]  # The overrides that set the job apart from the others.
    folder: str
    status: int
    monitor: str
    maximize: bool
    score: float | None

    @property
    def cost(self) -> float:
        """The score, negated if higher is better. It is infinite if there is no score."""
        if self.score is None:
            return math.inf
        return -self.score if self.maximize else self.score

    @property
    def state(self) -> str:
        if self.status in STOPPED_STATUSES:
            return "stopped"
        return "failed" if self.status else "done"


class Sweep:
    """Runs the jobs that Hydra hands over, and reports on them when its `with` block ends.

    Args:
        arguments: The command line, from which it learns which overrides are swept.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self.exit_status = 0
        self.ranked_folders: list[Path] = []
        self._arguments = arguments
        self._main_process = _identify_process()
        # Launchers or Hydra change these three, so they are read now.
        self._visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._import_path = [str(Path(entry).absolute()) for entry in sys.path]
        self._argv = list(sys.argv)
        self._folder: Path | None = None
        self._is_local = True
        self._cleanup = ExitStack()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cleanup"}

    def __enter__(self) -> None:
        OmegaConf.register_new_resolver("sweep_dir", self._open_folder, replace=True)

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            if self._folder is None:
                return
            paths = sorted(self._folder.glob("job-*.json"))
            if paths:
                self._report([_JobResult(**json.loads(path.read_text())) for path in paths])

    def _open_folder(self, launcher: str) -> str:
        """Return Hydra's sweep folder for a launcher's `_target_`. The first call chooses it."""
        if self._folder is not None:
            return str(self._folder)
        if has_external_launcher():
            raise UserError("A sweep starts its own processes. Leave out torchrun or srun.")

        if launcher.endswith(("BasicLauncher", "JoblibLauncher")):
            self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        else:
            # A cluster's jobs need a folder that they can all reach, and leave their logs in it.
            name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
            self._folder = Path("runs", "launcher", name).absolute()
            self._is_local = launcher.endswith("LocalLauncher")
            log.info("The jobs' output goes to %s", self._folder)
        if self._is_local:
            self._cleanup.enter_context(handle_stop_signals(self._request_stop))
        return str(self._folder)

    def _request_stop(self, number: int, _frame: object) -> None:
        write_text(Path(str(self._folder), "stop"), str(number))

    def run_job(self, plain: dict[str, Any], default_name: str) -> float:
        """Run one job to its end, and return its score for Hydra's sweeper.

        A job without a score returns the worst possible one.
        """
        hydra = HydraConfig.get()
        sweep_folder = Path(hydra.sweep.dir)
        is_main_process = self._main_process == _identify_process()
        values = _find_swept_values(self._arguments, hydra.overrides.task)

        parent = Path(str(plain.get("run_dir") or Path("runs", f"{default_name}-sweep")))
        parent = parent.expanduser()
        folder = parent / _make_folder_name(values)
        plain["run_dir"] = str(folder)
        if "group" in plain["logger"] and not plain["logger"]["group"]:
            plain["logger"]["group"] = f"{parent.name}-{_short_hash(parent.resolve(), *values)}"

        if not is_main_process:
            self._set_up_worker()
        # Jobs in other processes of this machine run at the same time, and share its GPUs.
        shares_machine = self._is_local and not is_main_process
        if shares_machine:
            plain["trainer"]["enable_progress_bar"] = False
        title = f"Job {hydra.job.num}: {' '.join(map('='.join, values.items()))}"
        status = self._train(plain, title, sweep_folder, shares_machine)

        record = {} if status else RunFolder(folder).read_record()
        checkpoint = plain.get("checkpoint") or {}
        result = _JobResult(
            values=values,
            folder=str(folder),
            status=status,
            monitor=str(checkpoint.get("monitor")),
            maximize=record.get("mode", checkpoint.get("mode")) == "max",
            score=record.get("score"),
        )
        if get_global_rank() == 0:
            write_text(sweep_folder / f"job-{hydra.job.num:06d}.json", json.dumps(asdict(result)))
        if status in STOPPED_STATUSES and is_main_process:
            sys.exit(status)  # Hydra would catch an Exception and go on to the next job.

        maximize = result.maximize
        if "direction" in hydra.sweeper:  # Optuna finds the best job whichever way it is set.
            maximize = "maximize" in str(hydra.sweeper.direction)
        return -result.cost if maximize else result.cost

    def _set_up_worker(self) -> None:
        """Prepare a process that Hydra's launcher has started."""
        log_to_terminal()
        sys.path += [entry for entry in self._import_path if entry not in sys.path]
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # The jobs may share cores.

    def _train(
        self, plain: dict[str, Any], title: str, sweep_folder: Path, shares_machine: bool
    ) -> int:
        """Train one job unless the sweep has been stopped, and return its exit status."""
        try:
            config = parse_config(plain)
        except UserError as error:  # The other jobs may have valid configs.
            log.info("\n%s", title)
            print(f"Error: {error}", file=sys.stderr)
            return USER_ERROR
        with ExitStack() as stack:
            if shares_machine:
                stack.enter_context(reserve_gpus(config.trainer, self._visible_gpus, sweep_folder))
            stop_file = sweep_folder / "stop"
            if stop_file.exists():
                return 128 + int(stop_file.read_text())
            log.info("\n%s", title)
            return run_job(config, stop_file, self._argv)

    def _report(self, jobs: Sequence[_JobResult]) -> None:
        """Set the sweep's results, print their table, and save it beside the run folders."""
        ranked = sorted(jobs, key=lambda job: job.cost)
        self.ranked_folders = [Path(job.folder) for job in ranked]
        stopped = [job.status for job in jobs if job.state == "stopped"]
        failed = [job.status for job in jobs if job.state == "failed"]
        self.exit_status = [*stopped, *failed, 0][0]

        header, rows = _build_table(jobs)
        print(
            "\n" + format_table(header[:-1], [row[:-1] for row in rows])
        )  # The paths are too wide.
        best = ranked[0]
        if best.score is not None and all(job.monitor == best.monitor for job in jobs):
            log.info("Best: job %d, in %s", jobs.index(best), best.folder)
        parent = Path(jobs[0].folder).parent
        if parent.is_dir():
            text = io.StringIO()
            csv.writer(text).writerows([header, *rows])
            path = write_under_free_name(parent / "sweep.csv", text.getvalue().encode())
            log.info("This table is in %s", path)


def _build_table(jobs: Sequence[_JobResult]) -> tuple[list[str], list[list[str]]]:
    """Return a header and one row for each job. The last column is the run folder."""
    keys: list[str] = []
    for job in jobs:
        keys += [key for key in job.values if key not in keys]
    monitors = list(dict.fromkeys(job.monitor for job in jobs))

    rows = []
    for number, job in enumerate(jobs):
        values = [job.values.get(key, "") for key in keys]
        score = "" if job.score is None else f"{job.score:.4f}"
        scores = [score if monitor == job.monitor else "" for monitor in monitors]
        rows.append([str(number), *values, *scores, job.state, job.folder])
    return ["job", *keys, *monitors, "state", "run_dir"], rows


def _identify_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _find_swept_values(arguments: Sequence[str], job_overrides: Sequence[str]) -> dict[str, str]:
    """Return the overrides that set one job apart from the others of its sweep."""
    fixed_keys = {
        override.key_or_group
        for override in parse_overrides(arguments)
        if not override.is_sweep_override()
    }
    return {
        override.key_or_group: override.get_value_string().strip("'")
        for override in parse_overrides(job_overrides)
        if override.key_or_group not in fixed_keys
    }


def _make_folder_name(values: dict[str, str]) -> str:
    """Name a job's folder by its values, so that a longer sweep resumes the same jobs."""
    if not values:
        return "job"
    text = "_".join(
        f"{key.removeprefix('model.')}-{value}" for key, value in sorted(values.items())
    )
    name = safe_name(text)
    if name == text and len(name.encode()) <= _MAX_FOLDER_NAME_BYTES:
        return name
    # Characters have been lost, so a hash keeps the names of different jobs apart.
    shortened = name.encode()[:_MAX_FOLDER_NAME_BYTES].decode(errors="ignore")
    return f"{shortened}-{_short_hash(text)}"


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]


@contextmanager
def reserve_gpus(trainer: TrainerConfig, visible: str | None, folder: Path) -> Iterator[None]:
    """Wait until enough GPUs are free, and show only those to new processes.

    Args:
        trainer: Says how many GPUs the job needs.
        visible: The sweep's own `CUDA_VISIBLE_DEVICES`.
        folder: Where the sweep's jobs keep their locks.
    """
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    gpus = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
    if not gpus or trainer.accelerator == "cpu" or isinstance(trainer.devices, list):
        yield
        return

    count = len(gpus)
    if isinstance(trainer.devices, int) and trainer.devices > 0:
        count = min(count, trainer.devices)
    reserved: list[str] = []
    with ExitStack() as locks:
        # One job chooses at a time. Otherwise two could each hold half of what they need.
        with FileLock(folder / "choosing.lock"):
            while len(reserved) < count:
                for index, gpu in enumerate(gpus):
                    if gpu not in reserved and len(reserved) < count:
                        with suppress(Timeout):
                            locks.enter_context(FileLock(folder / f"gpu-{index}.lock", timeout=0))
                            reserved.append(gpu)
                time.sleep(0.1)
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(reserved)
        yield
