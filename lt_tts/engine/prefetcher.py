"""Reading ahead in worker processes."""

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

log = logging.getLogger(__name__)

# The timeout of each attempt to start the workers, in seconds. A forked worker inherits the locks
# that other threads held at the time of the fork, and may then never start. On Python 3.11.7, this
# happens with an interpreter lock when gloo's threads are finishing a collective.
_WORKER_START_TIMEOUTS = (10, 30, 90)


class Prefetcher:
    """An iterator over `dataset[key]` for a sequence of keys, optionally read by worker processes.

    Unlike a plain `DataLoader`, it restarts workers that hang on startup, and kills workers that
    hang on shutdown.

    Args:
        dataset: An object whose items are lists.
        make_keys: A function that returns the keys. It is called again if the workers restart.
        num_workers: The number of worker processes. With 0, the main process reads the items.
        pin_memory: Whether to copy the batches to pinned memory.
    """

    def __init__(
        self,
        dataset: Any,
        make_keys: Callable[[], Iterable[Any]],
        num_workers: int,
        pin_memory: bool,
    ) -> None:
        self._num_workers = num_workers
        uses_fork = num_workers > 0 and multiprocessing.get_start_method() == "fork"
        for timeout in _WORKER_START_TIMEOUTS:
            started = multiprocessing.Semaphore(0) if uses_fork else None
            loader = DataLoader(
                dataset,
                batch_size=None,
                sampler=make_keys(),
                collate_fn=list,
                num_workers=num_workers,
                worker_init_fn=partial(_init_worker, started),
                pin_memory=pin_memory,
                generator=torch.Generator(),
            )
            self._iterator: Any = iter(loader)
            atexit.register(self.close)
            if started is None or all(started.acquire(timeout=timeout) for _ in range(num_workers)):
                return
            log.warning("A data worker did not start within %g seconds, and was stopped.", timeout)
            self.close()
        raise UserError(
            f"The data workers did not start in {len(_WORKER_START_TIMEOUTS)} tries. Check that "
            "the machine has enough free memory, or set num_workers to 0."
        )

    def __next__(self) -> list[Any]:
        return next(self._iterator)

    def close(self) -> None:
        """Shut down the worker processes."""
        atexit.unregister(self.close)
        if self._num_workers:
            self._iterator._shutdown_workers()
            # A stuck worker ignores torch's SIGTERM, and Python would wait for it at exit.
            for worker in self._iterator._workers:
                worker.kill()
                worker.join()


def _init_worker(started: Semaphore | None, _worker_id: int) -> None:
    # Ctrl-C and job schedulers signal every process. If a worker died from that, the run would end
    # before it could save a checkpoint.
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    if started is not None:
        started.release()
