"""Where a step's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import nn

from lt_tts.runtime import left_out_of_graphs

_OUTSIDE = "other"


class Stopwatch:
    """Each moment counts for the innermost part alone. One that is not started measures nothing."""

    def __init__(self) -> None:
        self._device: torch.device | None = None
        self._open = [_OUTSIDE]
        self._seconds = defaultdict[str, float](float)
        self._clock = 0.0

    def start(self, device: torch.device) -> None:
        self._device, self._clock = device, time.perf_counter()

    def part(self, name: str) -> AbstractContextManager:
        return nullcontext() if self._device is None else self._timed(name)

    @contextmanager
    def calls_of(self, network: nn.Module, name: str) -> Iterator[None]:
        """Within this, a call of `network` is the part `name`."""
        if self._device is None:
            yield
            return
        with (
            network.register_forward_pre_hook(left_out_of_graphs(lambda *_: self.enter(name))),
            network.register_forward_hook(left_out_of_graphs(lambda *_: self.leave(name))),
        ):
            yield

    def enter(self, name: str) -> None:
        self._charge()
        self._open.append(name)

    def leave(self, name: str) -> None:
        self._charge()
        if self._open[-1] == name:
            self._open.pop()

    def skip(self) -> None:
        """Leave out the time since the last part."""
        self._clock = time.perf_counter()

    def take(self) -> dict[str, float]:
        """The seconds of each part since this was last called."""
        self._charge()
        seconds, self._seconds = self._seconds, defaultdict(float)
        return seconds

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        self.enter(name)
        with torch.profiler.record_function(name):
            yield
        self.leave(name)

    def _charge(self) -> None:
        if self._device is None:
            return
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        seconds = time.perf_counter() - self._clock
        self._clock += seconds
        self._seconds[self._open[-1]] += seconds
