"""The runner's side of the protocol: wait for a round, do the work, and report its time.

The peers import this module too, so it must not import lt_tts, which changes process settings.
"""

import json
import os
import re
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Client
from pathlib import Path
from types import SimpleNamespace

import torch

from benchmarks.speed.operations import OperationCounter

SETTINGS_VARIABLE = "LT_TTS_CASE"


def read_settings() -> SimpleNamespace:
    """Return the settings that the driver passed to this process."""
    return SimpleNamespace(**json.loads(os.environ[SETTINGS_VARIABLE]))


class RoundTimer:
    """Connects to the driver, and times the work between `begin` and `end`.

    Args:
        parameters: The model's parameters, whose count is reported.
    """

    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        settings = read_settings()
        self._uses_gpu = settings.device == "cuda"
        self._driver = Client(settings.address, "AF_UNIX")
        self._parameter_count = sum(parameter.numel() for parameter in parameters)
        self._counter: OperationCounter | None = None
        self._start = 0.0

    def begin(self) -> None:
        """Wait until the driver asks for a round, and start the clock."""
        count_operations = self._driver.recv()
        self._counter = OperationCounter().__enter__() if count_operations else None
        self._start = time.perf_counter()

    def end(self, amount: float, ranks: int = 1) -> None:
        """Stop the clock and report `amount`, the units of work that all `ranks` did together."""
        if self._uses_gpu:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - self._start
        operations = 0
        if self._counter is not None:
            self._counter.__exit__(None, None, None)
            operations = ranks * self._counter.total
        memory = torch.cuda.max_memory_allocated() if self._uses_gpu else _read_peak_memory()
        self._driver.send(
            {
                "seconds": seconds,
                "amount": amount,
                "operations": operations,
                "memory": memory,
                "parameters": self._parameter_count,
            }
        )


def serve(work: Callable[[], float], parameters: Iterable[torch.Tensor] = ()) -> None:
    """Call `work` for each round, until the driver ends this process. It returns its amount."""
    timer = RoundTimer(parameters)
    while True:
        timer.begin()
        timer.end(work())


def _read_peak_memory() -> int:
    """Return the peak resident bytes. `getrusage` would start from the driver's own peak."""
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)
