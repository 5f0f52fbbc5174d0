"""A runner's side of a case: it works only when it is given a round, and reports what that took."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Client
from pathlib import Path
from types import SimpleNamespace

import torch

from benchmarks.speed.arithmetic import OperationCount

SETTINGS = "LT_TTS_CASE"


def given_settings() -> SimpleNamespace:
    return SimpleNamespace(**json.loads(os.environ[SETTINGS]))


class Rounds:
    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        self._settings = given_settings()
        self._driver = Client(self._settings.address, "AF_UNIX")
        self._size = sum(parameter.numel() for parameter in parameters)

    def begin(self) -> None:
        self._count = OperationCount().__enter__() if self._driver.recv() == "count" else None
        self._start = time.perf_counter()

    def end(self, amount: float, ranks: int = 1) -> None:
        """`amount` is that of all `ranks`, of which this process is one."""
        if on_gpu := self._settings.device == "cuda":
            torch.cuda.synchronize()
        seconds = time.perf_counter() - self._start
        if self._count:
            self._count.__exit__(None, None, None)
        self._driver.send(
            {
                "seconds": seconds,
                "amount": amount,
                "operations": ranks * self._count.total if self._count else 0,
                "memory": torch.cuda.max_memory_allocated() if on_gpu else _peak_resident(),
                "parameters": self._size,
            }
        )


def _peak_resident() -> int:
    """Not `getrusage`, whose figure starts from that of the driver."""
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


def serve(work: Callable[[], float], parameters: Iterable[torch.Tensor] = ()) -> None:
    """`work` returns how much it has done. The driver ends this process."""
    rounds = Rounds(parameters)
    while True:
        rounds.begin()
        rounds.end(work())
