"""A loader's worker processes: making sure that they start, and that they end."""

import atexit
import logging
import multiprocessing
import signal
from collections.abc import Callable, Iterable
from functools import partial
from multiprocessing.synchronize import Semaphore
from typing import Any

import torch
from torch.utils.data import DataLoader

from lt_tts.errors import UserError
from lt_tts.runtime import STOP_SIGNALS

# A forked worker inherits the locks that other threads held at that moment, and may then never
# start. Python 3.11.7 does this with one of its own, when gloo's threads are ending a collective.
_SECONDS_FOR_EACH_START = (10, 30, 90)

log = logging.getLogger(__name__)


class ReadAhead:
    """`dataset[key]` for each of `keys()`, in order, from worker processes if there are any."""

    def __init__(
        self, dataset: Any, keys: Callable[[], Iterable[Any]], num_workers: int, pin_memory: bool
    ) -> None:
        self._num_workers = num_workers
        forks = num_workers > 0 and multiprocessing.get_start_method() == "fork"
        for seconds in _SECONDS_FOR_EACH_START:
            started = multiprocessing.Semaphore(0) if forks else None
            loader = DataLoader(
                dataset,
                batch_size=None,
                sampler=keys(),
                collate_fn=list,
                num_workers=num_workers,
                worker_init_fn=partial(_begin_work, started),
                pin_memory=pin_memory,
                generator=torch.Generator(),
            )
            self._items: Any = iter(loader)
            atexit.register(self.close)
            if started is None or all(started.acquire(timeout=seconds) for _ in range(num_workers)):
                return
            log.warning("A data worker did not start within %g seconds, and is ended.", seconds)
            self.close()
        raise UserError(
            f"The data workers did not start in {len(_SECONDS_FOR_EACH_START)} tries. Check that "
            "the machine has memory to spare, or set num_workers to 0."
        )

    def __next__(self) -> list[Any]:
        return next(self._items)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._num_workers:
            self._items._shutdown_workers()
            # A stuck worker ignores torch's SIGTERM, and Python would wait for it at exit.
            for worker in self._items._workers:
                worker.kill()
                worker.join()


def _begin_work(started: Semaphore | None, _worker: int) -> None:
    # Ctrl-C and schedulers signal every process, and a dead worker would end the run unsaved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if started is not None:
        started.release()
