"""Running the command line, in this process or as a real one, on a very small MelGAN."""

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
    status: int
    out: str
    err: str


def overridden(defaults, overrides):
    replaced = {override.partition("=")[0] for override in overrides}
    return [*(o for o in defaults if o.partition("=")[0] not in replaced), *overrides]


def tiny(*overrides):
    return overridden(TINY, overrides)


def command(*arguments, status=0):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        result = Result(
            main([str(argument) for argument in arguments]), out.getvalue(), err.getvalue()
        )
    assert result.status == status, result
    return result


def train(*overrides, status=0):
    return command("train", *tiny(*overrides), status=status)


class Process:
    """In a process group of its own, as a shell would start it."""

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
        """The group's living processes, oldest first."""
        table = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid=,stat="], text=True)
        rows = (line.split() for line in table.splitlines())
        leader = self.popen.pid
        living = [
            int(pid) for pid, group, state in rows if int(group) == leader and state[0] != "Z"
        ]
        # Process ids wrap round, so one below the leader's is younger than any above it.
        return sorted(living, key=lambda pid: (pid < leader, pid))

    def wait_until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, self.output
            time.sleep(0.1)

    def wait_for_checkpoint(self, folder):
        self.wait_until(lambda: saved_steps(folder) or self.popen.poll() is not None)
        assert self.popen.poll() is None, self.output

    def finish(self, status=0):
        self.wait_until(lambda: not self.members())
        assert self.popen.wait() == status, self.output
        return self.output


def run(arguments, status=0, **environment):
    with Process(arguments, **environment) as process:
        return process.finish(status)


def saved_steps(folder):
    return [step for step, _ in list_checkpoints(Path(folder, "checkpoints"))]


def weights_in(model):
    return find_model(model).checkpoint["state_dict"]


def metric(folder, name):
    with Path(folder, "metrics.csv").open() as file:
        return {int(row["step"]): float(row[name]) for row in csv.DictReader(file) if row.get(name)}
