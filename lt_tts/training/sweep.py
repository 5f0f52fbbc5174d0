"""The jobs of a --multirun: a folder for each, and a table of their scores.

A launcher may run jobs in other processes, so they report through files in Hydra's sweep folder.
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
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from lt_tts.artifacts.run_folder import RunFolder
from lt_tts.errors import UserError
from lt_tts.files import safe_name, write_text
from lt_tts.files.ownership import write_under_free_name
from lt_tts.runtime import handling_stop_signals
from lt_tts.terminal import aligned, print_log
from lt_tts.training.devices import reserve_gpus
from lt_tts.training.environment import global_rank, has_outside_launcher
from lt_tts.training.launch import STOPPED, run_job
from lt_tts.training.overrides import swept_values

_LONGEST_NAME = 120

log = logging.getLogger(__name__)


class Sweep:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments, self._parent = arguments, (platform.node(), os.getpid())
        self._gpus = os.environ.get("CUDA_VISIBLE_DEVICES")  # submitit_local changes it
        self._import_path = [str(Path(entry).absolute()) for entry in sys.path]
        self._command = list(sys.argv)  # before Hydra replaces it
        self._folder: Path | None = None
        self._is_local, self._cleanup = True, ExitStack()
        self.exit_status, self.ranked_folders = 0, list[Path]()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cleanup"}

    def __enter__(self) -> None:
        OmegaConf.register_new_resolver("sweep_dir", self._open_folder, replace=True)

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            records = self._folder.glob("job-*.json") if self._folder else ()
            if jobs := [json.loads(path.read_text()) for path in sorted(records)]:
                self._report(jobs)

    def _open_folder(self, launcher: str) -> str:
        """A cluster's jobs need a folder that they can all reach, and leave their logs in it."""
        if self._folder is None:
            if has_outside_launcher():
                raise UserError("A sweep starts its own processes. Leave out torchrun or srun.")
            self._is_local = launcher.endswith(("BasicLauncher", "JoblibLauncher", "LocalLauncher"))
            if launcher.endswith(("BasicLauncher", "JoblibLauncher")):
                self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
            else:
                name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
                self._folder = Path("runs", "launcher", name).absolute()
                log.info("The jobs' output goes to %s", self._folder)
            if self._is_local:
                self._cleanup.enter_context(handling_stop_signals(self._ask_to_stop))
        return str(self._folder)

    def _ask_to_stop(self, number: int, _frame: object) -> None:
        write_text(Path(str(self._folder), "stop"), str(number))

    def run_job(self, config: dict[str, Any], name: str) -> float:
        """Run one job to its end. Returns its score, or the worst possible if it has none."""
        hydra, is_parent = HydraConfig.get(), self._parent == (platform.node(), os.getpid())
        shared, values = Path(hydra.sweep.dir), swept_values(self._arguments, hydra.overrides.task)
        parent = Path(str(config["run_dir"] or Path("runs", f"{name}-sweep"))).expanduser()
        folder = parent / _folder_name(values)
        if "group" in config["logger"] and not config["logger"]["group"]:
            config["logger"]["group"] = f"{parent.name}-{_short_hash(parent.resolve(), *values)}"
        with ExitStack() as stack:
            if not is_parent:
                print_log()
                sys.path += [entry for entry in self._import_path if entry not in sys.path]
                os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # the jobs may share cores
                if self._is_local:
                    config["trainer"]["enable_progress_bar"] = False
                    stack.enter_context(reserve_gpus(config["trainer"], self._gpus, shared))
            if (stop := shared / "stop").exists():
                status = 128 + int(stop.read_text())
            else:
                log.info("\nJob %d: %s", hydra.job.num, " ".join(map("=".join, values.items())))
                status = run_job(config | {"run_dir": str(folder)}, stop, self._command)
        result = {} if status else RunFolder(folder).read_record()
        score = result.get("score")
        sign = -1 if result.get("mode", config["checkpoint"]["mode"]) == "max" else 1
        record = {"values": values, "folder": str(folder), "status": status, "score": score}
        record |= {"monitor": str(config["checkpoint"]["monitor"])}
        record |= {"badness": (badness := math.inf if score is None else sign * score)}
        if global_rank() == 0:
            write_text(shared / f"job-{hydra.job.num:06d}.json", json.dumps(record))
        if status in STOPPED and is_parent:
            sys.exit(status)  # passes through Hydra, which would catch an Exception and go on
        if "direction" in hydra.sweeper:  # Optuna's, whichever way it is set
            return -badness if "maximize" in str(hydra.sweeper.direction) else badness
        return sign * badness

    def _report(self, jobs: Sequence[dict[str, Any]]) -> None:
        ranked = sorted(jobs, key=lambda job: job["badness"])
        statuses = sorted((job["status"] for job in jobs), key=lambda s: (s not in STOPPED, not s))
        self.exit_status, self.ranked_folders = statuses[0], [Path(j["folder"]) for j in ranked]
        keys = list(dict.fromkeys(key for job in jobs for key in job["values"]))
        monitors = list(dict.fromkeys(job["monitor"] for job in jobs))
        rows = [["job", *keys, *monitors, "state", "run_dir"]]
        for number, job in enumerate(jobs):
            state = "stopped" if job["status"] in STOPPED else "failed" if job["status"] else "done"
            score = "" if job["score"] is None else f"{job['score']:.4f}"
            scores = [score if monitor == job["monitor"] else "" for monitor in monitors]
            values = [job["values"].get(key, "") for key in keys]
            rows.append([str(number), *values, *scores, state, job["folder"]])
        print("\n" + aligned(rows[0][:-1], [row[:-1] for row in rows[1:]]))
        if ranked[0]["score"] is not None and len(monitors) == 1:
            log.info("Best: job %d, in %s", jobs.index(ranked[0]), ranked[0]["folder"])
        if (parent := Path(jobs[0]["folder"]).parent).is_dir():
            csv.writer(text := io.StringIO()).writerows(rows)
            table = write_under_free_name(parent / "sweep.csv", text.getvalue().encode())
            log.info("This table is in %s", table)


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
