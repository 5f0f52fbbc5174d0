"""Starting a job's processes, one for each device, and watching over them.

Lightning would start them by running the command line again, which in a sweep is the whole sweep.
Here each gets the finished config.
"""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch import distributed

from lt_tts.errors import UserError, require_whole
from lt_tts.runtime import STOP_SIGNALS, handling_stop_signals, lasting_imports
from lt_tts.terminal import USER_ERROR
from lt_tts.training.environment import SUPERVISED, has_outside_launcher

#: The exit statuses of a job that was asked to stop.
STOPPED = {128 + number for number in STOP_SIGNALS}
# How long the other ranks get to end by themselves once one has stopped, or failed.
_GRACE_AFTER_STOP, _GRACE_AFTER_FAILURE = 120.0, 2.0


def run_job(config: dict[str, Any], stop_file: Path | None = None, argv: Sequence[str] = ()) -> int:
    """Train, and return the exit status.

    A sweep gives `stop_file`, which it creates to stop the job, and `argv`, the user's command.
    """
    processes, nodes = _device_count(config["trainer"]), config["trainer"]["num_nodes"]
    require_whole("trainer.num_nodes", nodes)
    if has_outside_launcher():
        _require_launched_as_configured(processes, nodes)
    else:
        if nodes > 1:
            raise UserError(
                "trainer.num_nodes is above 1, so start this command on every machine with "
                "torchrun or srun. docs/training.md shows how."
            )
        if processes > 1 or stop_file:
            return _supervise(config, processes, stop_file, argv or sys.argv)
    with lasting_imports():
        from lt_tts.training.job import train

    with _ending_at_once_on_failure():
        return train(config)


@contextmanager
def _ending_at_once_on_failure() -> Iterator[None]:
    """Under torchrun or srun. An ordinary exit closes NCCL's group, which waits for the other
    ranks. The handler that is registered last runs first."""
    try:
        yield
    except Exception as error:
        if has_outside_launcher() and distributed.is_initialized():
            atexit.register(os._exit, USER_ERROR if isinstance(error, UserError) else 1)
            atexit.register(sys.stdout.flush)
        raise


def _require_launched_as_configured(devices: int, nodes: int) -> None:
    """With too few devices in its config, each process would train alone, into the same folder."""
    started = int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_NTASKS") or 1)
    if started != devices * nodes:
        raise UserError(
            f"The launcher started {started} processes, but trainer.devices={devices} and "
            f"trainer.num_nodes={nodes} make {devices * nodes}. Set trainer.devices to the "
            "processes on each machine, and trainer.num_nodes to the machines."
        )


def _device_count(trainer: Mapping[str, Any]) -> int:
    if type(trainer["devices"]) is int and trainer["devices"] > 0:
        return trainer["devices"]
    from lt_tts.training.trainer import count_devices

    return count_devices(trainer)


def _supervise(
    config: dict[str, Any], processes: int, stop_file: Path | None, argv: Sequence[str]
) -> int:
    ranks: list[subprocess.Popen] = []
    received: list[int] = []
    # submitit requeues on SIGUSR2. Its handler is called once the ranks have saved.
    requeue = [n for n in signal.Signals if n.name == "SIGUSR2" and callable(signal.getsignal(n))]

    def forward(number: int, _frame: object = None) -> None:
        received.append(number)
        for rank in ranks if os.name == "posix" else ():  # on Windows, Ctrl-C reaches them all
            rank.send_signal(signal.SIGTERM if number in requeue else number)

    def is_running() -> bool:
        if stop_file and not received and stop_file.exists():
            forward(int(stop_file.read_text()))
        return any(rank.poll() is None for rank in ranks)

    with handling_stop_signals(forward, *requeue), ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.json")
        path.write_text(json.dumps({"config": config, "argv": list(argv)}))
        command = [sys.executable, "-P", "-m", "lt_tts.training.rank", str(path)]
        environment = _environment(processes)
        for rank in map(str, range(processes)):
            if not received:
                own = environment | {"RANK": rank, "LOCAL_RANK": rank}
                process = subprocess.Popen(command, stdin=subprocess.PIPE, env=own)
                ranks.append(stack.enter_context(process))
                stack.callback(process.kill)
        status = _wait(ranks, is_running)
    for number in set(requeue) & set(received):
        signal.raise_signal(number)
    if received and (status <= 0 or status in STOPPED):
        return 128 + received[0]
    if status < 0:
        print(_signal_message(signal.Signals(-status).name, config), file=sys.stderr)
    return 128 - status if status < 0 else status


def _signal_message(name: str, config: Mapping[str, Any]) -> str:
    if name != "SIGKILL":
        return f"A training process was ended by {name}."
    return (
        "A training process was ended by SIGKILL. If you did not send that, the machine may be out "
        f"of memory: lower data.batch_size (now {config['data'].get('batch_size')}) or "
        "trainer.devices."
    )


def _wait(ranks: list[subprocess.Popen], is_running: Callable[[], bool]) -> int:
    """The first status that is not 0. A rank would wait for ever for one that has gone."""
    status, deadline, running = 0, float("inf"), True
    while running and time.monotonic() < deadline:
        time.sleep(0.05)
        running = is_running()
        if not status and (status := next(filter(None, (rank.poll() for rank in ranks)), 0)):
            grace = _GRACE_AFTER_STOP if status in STOPPED else _GRACE_AFTER_FAILURE
            deadline = time.monotonic() + grace
    return status


def _environment(processes: int) -> dict[str, str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    defaults = {}
    if processes > 1:  # each would otherwise start a thread for every core
        defaults["OMP_NUM_THREADS"] = str(max(1, cores // processes))
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"
    # The ranks must import what this process imports, also from a checkout that is not installed.
    return {
        **defaults,
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "NODE_RANK": "0",
        "WORLD_SIZE": str(processes),
        SUPERVISED: "1",
    }
