"""Starting a case's runners, and running them alternately."""

import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.speed.environments import python_of
from benchmarks.speed.rounds import SETTINGS

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Runner:
    name: str
    arguments: Sequence[str]  # of python
    peer: str | None = None  # whose environment it runs in
    threads: int | None = None
    shares_a_core: bool = False  # with a process that never rests


@dataclass
class Times:
    """The first round warms up and counts the operations, and is not timed."""

    warm_up: dict[str, float]
    rounds: list[dict[str, float]] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        return [each["amount"] / each["seconds"] for each in self.rounds]

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    @property
    def operations(self) -> float:
        """For each unit of work."""
        return self.warm_up["operations"] / self.warm_up["amount"]


def run_case(
    runners: Sequence[Runner], rounds: int, settings: Mapping[str, Any]
) -> dict[str, Times]:
    with ExitStack() as stack:
        links, times = {}, {}
        for runner in runners:
            link = links[runner.name] = stack.enter_context(_started(runner, settings))
            times[runner.name] = Times(link.run_round("work" if settings["compile"] else "count"))
        for number in range(rounds):
            for runner in runners[:: -1 if number % 2 else 1]:
                with _busy_core() if runner.shares_a_core else nullcontext():
                    times[runner.name].rounds.append(links[runner.name].run_round("work"))
    return times


@contextmanager
def _busy_core() -> Iterator[None]:
    command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield
        finally:
            process.kill()


@dataclass(frozen=True)
class _Link:
    connection: Connection
    failure: str
    log: Path

    def run_round(self, order: str) -> dict[str, float]:
        try:
            self.connection.send(order)
            return self.connection.recv()
        except (EOFError, ConnectionError):
            raise SystemExit(f"{self.log.read_text()[-3000:]}\n{self.failure}") from None


@contextmanager
def _started(runner: Runner, settings: Mapping[str, Any]) -> Iterator[_Link]:
    python = python_of(runner.peer, Path(settings["environments"]))
    with tempfile.TemporaryDirectory() as scratch, socket.socket(socket.AF_UNIX) as listener:
        log, address = Path(scratch, "log"), f"{scratch}/rounds"
        listener.bind(address)
        listener.listen()
        listener.settimeout(0.2)
        environment = os.environ | {
            SETTINGS: json.dumps({**settings, "address": address}),
            "PYTHONPATH": str(ROOT),
            "OMP_NUM_THREADS": str(runner.threads or settings["threads"]),
            "WANDB_MODE": "offline",
            "WANDB_ERROR_REPORTING": "false",
            "TRAINER_TELEMETRY": "0",
        }
        with log.open("w") as output:
            process = subprocess.Popen(
                [python, *runner.arguments],
                cwd=scratch,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            failure, accepted = f"{runner.name} failed.", None
            while accepted is None:
                if process.poll() is not None:
                    raise SystemExit(f"{log.read_text()[-3000:]}\n{failure}")
                with suppress(TimeoutError):
                    accepted, _ = listener.accept()
            with Connection(accepted.detach()) as connection:
                yield _Link(connection, failure, log)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
