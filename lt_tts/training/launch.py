"""Starting a job's processes, one for each device, and supervising them.

Lightning would start them by running the command line again, which in a sweep would run the whole
sweep again. Here each process is given the parsed config.
"""

import atexit
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from torch import distributed

from lt_tts.errors import UserError
from lt_tts.runtime import STOP_SIGNALS, count_cores, freeze_imports, handle_stop_signals
from lt_tts.terminal import USER_ERROR
from lt_tts.training.config import RunConfig, TrainerConfig

#: The exit statuses of a job that was asked to stop.
STOPPED_STATUSES = {128 + number for number in STOP_SIGNALS}

# This environment variable is set in the processes that lt_tts starts.
_SUPERVISED = "LT_TTS_SUPERVISED"
# How long the other ranks get to exit by themselves once one has stopped, or has failed.
_GRACE_SECONDS_AFTER_STOP = 120.0
_GRACE_SECONDS_AFTER_FAILURE = 2.0


def has_external_launcher() -> bool:
    """Return whether torchrun or srun has already started one process for each device."""
    if _SUPERVISED in os.environ:
        return False
    is_srun = int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "SLURM_STEP_ID" in os.environ
    return is_srun or "LOCAL_RANK" in os.environ


def get_global_rank() -> int:
    """Return this process's rank. It is known before Lightning has set anything up."""
    if _SUPERVISED in os.environ or has_external_launcher():
        for name in ("RANK", "SLURM_PROCID"):
            if name in os.environ:
                return int(os.environ[name])
    return 0


def run_job(config: RunConfig, stop_file: Path | None = None, argv: Sequence[str] = ()) -> int:
    """Train in this process or in new ones, and return the exit status.

    Args:
        config: The job's config.
        stop_file: In a sweep, the file that the sweep creates to stop the job. It holds the number
            of the signal to send.
        argv: In a sweep, the user's command line, which dashboards record.
    """
    devices = _count_devices(config.trainer)
    if has_external_launcher():
        _check_world_size(devices, config.trainer.num_nodes)
    elif config.trainer.num_nodes > 1:
        raise UserError(
            "trainer.num_nodes is above 1, so start this command on every machine with "
            "torchrun or srun. docs/training.md shows how."
        )
    elif devices > 1 or stop_file:
        return _Supervisor(config, stop_file).run(devices, argv or sys.argv)

    with freeze_imports():
        from lt_tts.training.job import train

    with _exit_at_once_on_failure():
        return train(config)


@contextmanager
def _exit_at_once_on_failure() -> Iterator[None]:
    """Under torchrun or srun, make a failed rank skip the usual exit handlers.

    One of them closes NCCL's process group, which would wait for the other ranks.
    """
    try:
        yield
    except Exception as error:
        if has_external_launcher() and distributed.is_initialized():
            # The handler that is registered last runs first.
            atexit.register(os._exit, USER_ERROR if isinstance(error, UserError) else 1)
            atexit.register(sys.stdout.flush)
        raise


def _check_world_size(devices: int, nodes: int) -> None:
    """Check that the launcher has started as many processes as the config asks for.

    With too few devices in its config, each process would train alone, into the same folder.
    """
    started = int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_NTASKS") or 1)
    if started != devices * nodes:
        raise UserError(
            f"The launcher started {started} processes, but trainer.devices={devices} and "
            f"trainer.num_nodes={nodes} make {devices * nodes}. Set trainer.devices to the "
            "processes on each machine, and trainer.num_nodes to the machines."
        )


def _count_devices(config: TrainerConfig) -> int:
    if isinstance(config.devices, int) and config.devices > 0:
        return config.devices
    # Lightning is slow to import, so the launcher asks it only if it must.
    from lt_tts.training.trainer import count_devices

    return count_devices(config)


class _Supervisor:
    """Runs a job's ranks as child processes, and forwards stop signals to them."""

    def __init__(self, config: RunConfig, stop_file: Path | None) -> None:
        self._config = config
        self._stop_file = stop_file
        self._ranks: list[subprocess.Popen] = []
        self._received_signals: list[int] = []
        # submitit requeues a job on SIGUSR2. Its handler is called once the ranks have saved.
        self._requeue_signals = [
            number
            for number in signal.Signals
            if number.name == "SIGUSR2" and callable(signal.getsignal(number))
        ]

    def run(self, world_size: int, argv: Sequence[str]) -> int:
        """Start the ranks, wait for them, and return the job's exit status."""
        with handle_stop_signals(self._forward, *self._requeue_signals), ExitStack() as stack:
            job_file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "job.pickle")
            job_file.write_bytes(pickle.dumps((self._config, list(argv))))
            command = [sys.executable, "-P", "-m", "lt_tts.training.rank", str(job_file)]
            shared_environment = _build_environment(world_size)
            for rank in range(world_size):
                if self._received_signals:
                    break
                environment = shared_environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
                self._ranks.append(stack.enter_context(process))
                stack.callback(process.kill)
            status = self._wait()

        for number in self._requeue_signals:
            if number in self._received_signals:
                signal.raise_signal(number)
        if self._received_signals and (status <= 0 or status in STOPPED_STATUSES):
            return 128 + self._received_signals[0]
        if status < 0:  # A rank was ended by a signal that it did not handle.
            print(self._explain_signal(signal.Signals(-status).name), file=sys.stderr)
            return 128 - status
        return status

    def _forward(self, number: int, _frame: object = None) -> None:
        self._received_signals.append(number)
        if os.name != "posix":  # On Windows, Ctrl-C reaches all processes by itself.
            return
        for rank in self._ranks:
            rank.send_signal(signal.SIGTERM if number in self._requeue_signals else number)

    def _wait(self) -> int:
        """Wait for the ranks, and return the first exit status that is not 0.

        A rank would wait forever for one that has exited, so the others then get a time limit.
        """
        status = 0
        deadline = math.inf
        while time.monotonic() < deadline:
            time.sleep(0.05)
            if self._stop_file and not self._received_signals and self._stop_file.exists():
                self._forward(int(self._stop_file.read_text()))
            statuses = [rank.poll() for rank in self._ranks]
            failures = [code for code in statuses if code]
            if failures and not status:
                status = failures[0]
                if status in STOPPED_STATUSES:
                    deadline = time.monotonic() + _GRACE_SECONDS_AFTER_STOP
                else:
                    deadline = time.monotonic() + _GRACE_SECONDS_AFTER_FAILURE
            if None not in statuses:
                break
        return status

    def _explain_signal(self, name: str) -> str:
        if name != "SIGKILL":
            return f"A training process was ended by {name}."
        return (
            "A training process was ended by SIGKILL. If you did not send that, the machine may be "
            f"out of memory: lower data.batch_size (now {self._config.data.get('batch_size')}) or "
            "trainer.devices."
        )


def _build_environment(world_size: int) -> dict[str, str]:
    """Return the environment variables that all ranks of a job share."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    defaults = {}
    if world_size > 1:  # Each rank would otherwise start a thread for every core.
        cores = count_cores()
        defaults["OMP_NUM_THREADS"] = str(max(1, cores // world_size))
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"

    return {
        **defaults,
        **os.environ,
        # The ranks must import what this process imports, even from a checkout.
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "NODE_RANK": "0",
        "WORLD_SIZE": str(world_size),
        _SUPERVISED: "1",
    }
