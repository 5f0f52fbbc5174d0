"""The driver, which starts a case's runners and gives them rounds of work in alternation."""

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

from benchmarks.speed.preparation import install_peer
from benchmarks.speed.rounds import SETTINGS_VARIABLE

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Runner:
    """A program that does one round of work whenever the driver asks.

    Args:
        name: The name of its row in the table.
        arguments: The arguments of `python`.
        peer: The peer whose virtual environment it runs in, or None for the current one.
        threads: Its number of threads, or None for the benchmark's setting.
        shares_a_core: Whether another process keeps one core busy during its rounds.
    """

    name: str
    arguments: Sequence[str]
    peer: str | None = None
    threads: int | None = None
    shares_a_core: bool = False


@dataclass
class Results:
    """A runner's reports, as `RoundTimer.end` sends them.

    Args:
        warm_up: The first round, which counts the operations and is not timed.
        rounds: The timed rounds.
    """

    warm_up: dict[str, float]
    rounds: list[dict[str, float]] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        """The units of work per second in each round."""
        return [report["amount"] / report["seconds"] for report in self.rounds]

    @property
    def median_rate(self) -> float:
        """The median of `rates`."""
        return statistics.median(self.rates)

    @property
    def operations_per_unit(self) -> float:
        """The floating-point operations per unit of work, or 0 if they were not counted."""
        return self.warm_up["operations"] / self.warm_up["amount"]

    @property
    def peak_megabytes(self) -> float:
        """The process's peak memory up to the end of its last round."""
        return self.rounds[-1]["memory"] / 2**20


def run_case(
    runners: Sequence[Runner], rounds: int, settings: Mapping[str, Any], count_operations: bool
) -> dict[str, Results]:
    """Start and warm up the runners, time `rounds` rounds of each, and return results by name."""
    with ExitStack() as stack:
        processes = {}
        results = {}
        for runner in runners:
            process = stack.enter_context(_start_runner(runner, settings))
            processes[runner.name] = process
            results[runner.name] = Results(process.run_round(count_operations))
        for index in range(rounds):
            # Reversing the order in every other round cancels a drift in the machine's speed.
            for runner in reversed(runners) if index % 2 else runners:
                with _keep_one_core_busy() if runner.shares_a_core else nullcontext():
                    report = processes[runner.name].run_round(count_operations=False)
                results[runner.name].rounds.append(report)
    return results


def compute_ratios(results: Results, reference: Results) -> list[float]:
    """Return a runner's speed in each round, relative to the reference's in the same round."""
    pairs = zip(results.rates, reference.rates, strict=True)
    return [rate / reference_rate for rate, reference_rate in pairs]


def format_spread(values: Sequence[float], spec: str) -> str:
    """Format values as "median (minimum to maximum)"."""
    return f"{statistics.median(values):{spec}} ({min(values):{spec}} to {max(values):{spec}})"


@contextmanager
def _keep_one_core_busy() -> Iterator[None]:
    command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield
        finally:
            process.kill()


@dataclass(frozen=True)
class _RunnerProcess:
    name: str
    connection: Connection
    log: Path

    def run_round(self, count_operations: bool) -> dict[str, float]:
        try:
            self.connection.send(count_operations)
            return self.connection.recv()
        except (EOFError, ConnectionError):
            raise SystemExit(_describe_failure(self.name, self.log)) from None


def _describe_failure(name: str, log: Path) -> str:
    return f"{log.read_text()[-3000:]}\n{name} failed."


@contextmanager
def _start_runner(runner: Runner, settings: Mapping[str, Any]) -> Iterator[_RunnerProcess]:
    """Start a runner in a scratch folder, and kill it and its children on exit."""
    python = sys.executable
    if runner.peer is not None:
        python = install_peer(runner.peer, Path(settings["environments"]))
    with tempfile.TemporaryDirectory() as scratch, socket.socket(socket.AF_UNIX) as listener:
        log = Path(scratch, "log")
        address = f"{scratch}/rounds"
        listener.bind(address)
        listener.listen()
        listener.settimeout(0.2)
        environment = os.environ | {
            SETTINGS_VARIABLE: json.dumps({**settings, "address": address}),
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
            client = None
            while client is None:
                if process.poll() is not None:
                    raise SystemExit(_describe_failure(runner.name, log))
                with suppress(TimeoutError):
                    client, _ = listener.accept()
            with Connection(client.detach()) as connection:
                yield _RunnerProcess(runner.name, connection, log)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
