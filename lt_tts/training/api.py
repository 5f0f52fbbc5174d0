"""The entry points for training, from the command line and from Python."""

import logging
import os
import signal
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.errors import UserError
from lt_tts.files import safe_name
from lt_tts.terminal import log_to_terminal
from lt_tts.training.compose import for_each_job, prepare_arguments
from lt_tts.training.config import parse_config
from lt_tts.training.launch import STOPPED_STATUSES, run_job
from lt_tts.training.sweep import Sweep

if TYPE_CHECKING:
    from lt_tts.tasks import TaskSetup

log = logging.getLogger("lt_tts")


@dataclass(frozen=True)
class TrainResult:
    """The result of a finished run, or of a sweep's best job.

    Args:
        run_dir: The run's folder.
        step: The last step that was trained.
        score: The best value of `checkpoint.monitor`, if there is one.
        jobs: For a sweep, the results of all its jobs, the best first.
    """

    run_dir: Path
    step: int
    score: float | None
    jobs: Sequence["TrainResult"] = ()


def train(*overrides: str) -> TrainResult:
    """Start or resume a run.

    A run that is interrupted saves a checkpoint, and then raises KeyboardInterrupt or SystemExit.

    Args:
        overrides: The arguments of `lt-tts train`, such as "model=hifigan".
    """
    if not log.hasHandlers():
        log_to_terminal()
    status, folders = run_command([str(override) for override in overrides])
    if status == 128 + signal.SIGINT:
        raise KeyboardInterrupt
    if status in STOPPED_STATUSES:
        raise SystemExit(status)
    if status or not folders:
        raise UserError(f"Training ended with exit status {status}. Its output says why.")

    results = []
    for folder in dict.fromkeys(folders):  # Two trials of a search can be the same job.
        record = RunFolder(folder).read_record()
        results.append(TrainResult(folder, record.get("step", 0), record.get("score")))
    if len(results) == 1:
        return results[0]
    return replace(results[0], jobs=results)


def build(*overrides: str) -> "TaskSetup":
    """Build the `module` and the `data` that a run would train, for use with any Trainer.

    Args:
        overrides: The arguments of `lt-tts train`, such as "model=hifigan".
    """
    from lt_tts.training.plan import set_up_task

    composed: list[dict[str, Any]] = []
    for_each_job(prepare_arguments(overrides), lambda config, _: composed.append(config))
    config = parse_config(composed[0] | {"run_dir": "."})
    setup, _ = set_up_task(config, resumed=None)
    setup.module._source_config = config.to_stored()
    return setup


def run_command(arguments: Sequence[str]) -> tuple[int, list[Path]]:
    """Run `lt-tts train`, and return its exit status and its run folders, the best first."""
    arguments = prepare_arguments(arguments)
    sweep = Sweep(arguments)
    single_jobs: list[dict[str, Any]] = []

    def on_job(plain: dict[str, Any], default_name: str) -> float | None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            return sweep.run_job(plain, default_name)
        folder = _choose_run_dir(plain.get("run_dir"), default_name)
        single_jobs.append(plain | {"run_dir": str(folder)})
        return None

    with sweep:
        for_each_job(arguments, on_job)
    if not single_jobs:
        return sweep.exit_status, sweep.ranked_folders
    # A single job runs outside Hydra, whose presence changes how Lightning starts processes.
    return _run_single_job(single_jobs[0])


def _choose_run_dir(run_dir: object, default_name: str) -> Path:
    if not os.environ.get("WANDB_SWEEP_ID"):
        return Path(str(run_dir)) if run_dir else Path("runs", default_name)
    # A wandb agent gives every trial the same arguments, so each gets a folder inside run_dir.
    parent = Path(str(run_dir)) if run_dir else Path("runs", f"{default_name}-sweep")
    return parent / safe_name(os.environ.get("WANDB_RUN_ID", "trial"))


def _run_single_job(plain: dict[str, Any]) -> tuple[int, list[Path]]:
    if not plain["trainer"].get("fast_dev_run"):
        config = parse_config(plain)
        return run_job(config), [config.run_dir]
    log.info("trainer.fast_dev_run is set, so this run uses a temporary folder and no dashboard.")
    with tempfile.TemporaryDirectory() as scratch:
        changes = {"run_dir": scratch, "ckpt_path": None, "logger": {"kind": "none"}}
        return run_job(parse_config(plain | changes)), [Path(scratch)]
