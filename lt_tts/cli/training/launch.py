"""Starting a job's processes, one for each device, and watching over them.

Lightning would start them by running the command line again, which in a sweep is the whole sweep.
Here each gets the finished config.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lt_tts.cli.startup import lasting_imports
from lt_tts.errors import UserError, require_whole
from lt_tts.stop_signals import STOP_SIGNALS

#: The exit statuses of a job that was asked to stop.
STOPPED = {128 + number for number in STOP_SIGNALS}
# How long the other ranks get to end by themselves once one has stopped, or failed.
_GRACE_AFTER_STOP, _GRACE_AFTER_FAILURE = 120.0, 2.0
_PARENT = "LT_TTS_PARENT_PID"


def is_supervised() -> bool:
    return _PARENT in os.environ


def has_outside_launcher() -> bool:
    """torchrun or srun has already started one process for each device."""
    slurm = int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "SLURM_STEP_ID" in os.environ
    return not is_supervised() and ("LOCAL_RANK" in os.environ or slurm)


def global_rank() -> int:
    names = ("RANK", "SLURM_PROCID") if is_supervised() or has_outside_launcher() else ()
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def run_job(config: dict[str, Any], *, isolated: bool = False) -> int:
    """Train, and return the exit status. `isolated` keeps even one device out of this process."""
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
        if processes > 1 or isolated:
            return _supervise(config, processes)
    with lasting_imports():
        from lt_tts.cli.training.job import train

    return train(config)


def end_with_parent() -> None:
    """A killed parent cannot end its ranks, which would go on holding the run folder."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, args=(int(os.environ[_PARENT]),), daemon=True).start()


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
    from lt_tts.cli.training.trainer import count_devices

    return count_devices(trainer)


def _supervise(config: dict[str, Any], processes: int) -> int:
    ranks: list[subprocess.Popen] = []
    received: list[int] = []

    def forward(number: int, _frame: object) -> None:
        received.append(number)
        for rank in ranks:
            rank.send_signal(number)

    handlers = {number: signal.signal(number, forward) for number in STOP_SIGNALS}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "config.json")
        path.write_text(json.dumps(config))
        command = [sys.executable, "-P", "-m", "lt_tts.cli.training.rank", str(path)]
        environment = _environment(processes)
        try:
            for rank in map(str, range(processes)):
                if not received:
                    own = environment | {"RANK": rank, "LOCAL_RANK": rank}
                    ranks.append(subprocess.Popen(command, env=own))
            status = _wait(ranks)
        finally:
            for process in ranks:
                process.kill()
                process.wait()
            for number, handler in handlers.items():
                signal.signal(number, handler)
    if received and (status <= 0 or status in STOPPED):
        return 128 + received[0]
    if status < 0:
        print(_obituary(signal.Signals(-status).name, config), file=sys.stderr)
    return 128 - status if status < 0 else status


def _obituary(signal_name: str, config: Mapping[str, Any]) -> str:
    advice = (
        " If you did not send that, the machine may be out of memory: lower data.batch_size (now "
        f"{config['data']['batch_size']}) or trainer.devices."
    )
    return f"A training process was ended by {signal_name}." + advice * (signal_name == "SIGKILL")


def _wait(ranks: list[subprocess.Popen]) -> int:
    """The first status that is not 0. A rank would wait for ever for one that has gone."""
    status, deadline = 0, float("inf")
    while time.monotonic() < deadline:
        statuses = [rank.poll() for rank in ranks]
        if not status and (status := next(filter(None, statuses), 0)):
            grace = _GRACE_AFTER_STOP if status in STOPPED else _GRACE_AFTER_FAILURE
            deadline = time.monotonic() + grace
        if None not in statuses:
            break
        time.sleep(0.05)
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
        _PARENT: str(os.getpid()),
    }
