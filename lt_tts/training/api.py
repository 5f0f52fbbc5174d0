"""Training from a command line or from Python."""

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
from lt_tts.terminal import print_log
from lt_tts.training.compose import for_each_job
from lt_tts.training.config import RunConfig
from lt_tts.training.launch import STOPPED, run_job
from lt_tts.training.overrides import quote_paths
from lt_tts.training.sweep import Sweep

if TYPE_CHECKING:
    from lt_tts.tasks import TaskSetup

log = logging.getLogger("lt_tts")


@dataclass(frozen=True)
class TrainResult:
    """A finished run. For a sweep, its best job, with all of them in `jobs`."""

    run_dir: Path
    step: int
    score: float | None  # the best value of checkpoint.monitor
    jobs: Sequence["TrainResult"] = ()


def train(*overrides: str) -> TrainResult:
    """Start or resume a run, given the arguments of train.py.

    A run that is interrupted saves a checkpoint, and then raises KeyboardInterrupt or SystemExit.
    """
    if not log.hasHandlers():
        print_log()
    status, folders = run_command([str(each) for each in overrides])
    if status in STOPPED:
        raise KeyboardInterrupt if status == 128 + signal.SIGINT else SystemExit(status)
    if status or not folders:
        raise UserError(f"Training ended with exit status {status}. Its output says why.")
    records = {folder: RunFolder(folder).read_record() for folder in folders}
    jobs = [TrainResult(path, r.get("step", 0), r.get("score")) for path, r in records.items()]
    return replace(jobs[0], jobs=jobs if len(jobs) > 1 else ())


def build(*overrides: str) -> "TaskSetup":
    """The `module` and `data` that these arguments of train.py would train, for any Trainer."""
    from lt_tts.training.plan import set_up_task

    configs: list[dict[str, Any]] = []
    for_each_job(quote_paths(overrides), lambda config, _: configs.append(config))
    setup, _ = set_up_task(RunConfig.parse(configs[0] | {"run_dir": "."}), resumed=None)
    setup.module._built_from = configs[0]
    return setup


def run_command(arguments: Sequence[str]) -> tuple[int, list[Path]]:
    """The exit status, and the run folders, the best first."""
    arguments, single = quote_paths(arguments), list[dict[str, Any]]()
    sweep = Sweep(arguments)

    def on_job(config: dict[str, Any], name: str) -> float | None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            return sweep.run_job(config, name)
        folder = Path(str(config["run_dir"] or Path("runs", name)))
        if os.environ.get("WANDB_SWEEP_ID"):  # an agent gives every trial the same run_dir
            folder = folder if config["run_dir"] else Path(f"{folder}-sweep")
            folder /= safe_name(os.environ.get("WANDB_RUN_ID", "trial"))
        single.append(config | {"run_dir": str(folder)})
        return None

    with sweep:
        for_each_job(arguments, on_job)
    if not single:
        return sweep.exit_status, sweep.ranked_folders
    # Outside Hydra, whose presence changes how Lightning starts processes.
    if not (config := single[0])["trainer"].get("fast_dev_run"):
        return run_job(config), [Path(config["run_dir"]).expanduser()]
    log.info("trainer.fast_dev_run is set, so this run uses a temporary folder and no dashboard.")
    with tempfile.TemporaryDirectory() as scratch:
        config |= {"run_dir": scratch, "ckpt_path": None, "logger": {"kind": "none"}}
        return run_job(config), [Path(scratch)]
