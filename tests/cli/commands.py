"""Helpers that run the command line, in this process or in a new one, and read a run's results."""

import contextlib
import csv
import io
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from lt_tts.artifacts.checkpoint import list_checkpoints
from lt_tts.artifacts.models import find_model
from lt_tts.cli.main import main

ROOT = Path(__file__).parents[2]
TRAIN = [sys.executable, str(ROOT / "train.py")]
#: The overrides for a very small MelGAN that trains four steps on the demo corpus.
TINY = [
    "model=melgan_stft",
    "model.generator.channels=16",
    "model.generator.dilations=[1]",
    "model.discriminators.multiscale={scales:2,channels:4,max_channels:8,downsample_factors:[4]}",
    "model.losses.stft.resolutions=[[256,64,256]]",
    "model.discriminator_start_step=2",
    "model.scores=[mel_l1]",
    "data.batch_size=2",
    "data.segment_length=1024",
    "data.max_evaluation_seconds=0.5",
    "trainer.accelerator=cpu",
    "trainer.max_steps=4",
    "samples.count=0",
    "logger=none",
]


@dataclass
class Result:
    """The exit status and the output of a command."""

    status: int
    out: str
    err: str


def merge_overrides(defaults, overrides):
    """Return `overrides`, after those of `defaults` whose keys they do not set."""
    replaced_keys = {override.partition("=")[0] for override in overrides}
    kept = [default for default in defaults if default.partition("=")[0] not in replaced_keys]
    return [*kept, *overrides]


def tiny(*overrides):
    """Return the arguments that train the tiny MelGAN."""
    return merge_overrides(TINY, overrides)


def command(*arguments, status=0):
    """Run `lt-tts` in this process, check its exit status, and return its output."""
    out = io.StringIO()
    err = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        actual_status = main([str(argument) for argument in arguments])
    result = Result(actual_status, out.getvalue(), err.getvalue())
    assert result.status == status, result
    return result


def train(*overrides, status=0):
    """Train the tiny MelGAN in this process."""
    return command("train", *tiny(*overrides), status=status)


class Process:
    """A command that runs in its own process group, as a shell would start it.

    Its output goes to `<name>.log`. Leaving the `with` block kills whatever is left of the group.
    """

    def __init__(self, arguments, name="output", **environment):
        self._log = Path(f"{name}.log").absolute()
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                env=os.environ | environment,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.members():
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    @property
    def output(self):
        return self._log.read_text()

    def members(self):
        """Return the ids of the group's live processes, oldest first."""
        leader = self.popen.pid
        table = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid=,stat="], text=True)
        pids = []
        for line in table.splitlines():
            pid, group, state = line.split()
            if int(group) == leader and not state.startswith("Z"):
                pids.append(int(pid))
        # Process ids wrap around, so one below the leader's is younger than any above it.
        return sorted(pids, key=lambda pid: (pid < leader, pid))

    def wait_until(self, condition):
        """Wait until `condition()` is true, and fail after three minutes."""
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, self.output
            time.sleep(0.1)

    def wait_for_checkpoint(self, folder):
        """Wait until the run has saved a checkpoint, and check that it is still running."""
        self.wait_until(lambda: saved_steps(folder) or self.popen.poll() is not None)
        assert self.popen.poll() is None, self.output

    def finish(self, status=0):
        """Wait for the whole group to exit, check the exit status, and return the output."""
        self.wait_until(lambda: not self.members())
        assert self.popen.wait() == status, self.output
        return self.output


def run(arguments, status=0, **environment):
    """Run a command in a new process, check its exit status, and return its output."""
    with Process(arguments, **environment) as process:
        return process.finish(status)


def saved_steps(folder):
    """Return the steps of a run's checkpoints, oldest first."""
    return [step for step, _ in list_checkpoints(Path(folder, "checkpoints"))]


def load_weights(model):
    """Return the state dict of a checkpoint, a run folder or an export."""
    return find_model(model).checkpoint["state_dict"]


def metric(folder, name):
    """Return one column of a run's metrics.csv, by step."""
    with Path(folder, "metrics.csv").open() as file:
        return {int(row["step"]): float(row[name]) for row in csv.DictReader(file) if row.get(name)}
