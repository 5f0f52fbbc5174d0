"""Applying a function to many items in worker processes, for the work that prepares a corpus."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import Any, TypeVar

from lt_tts.errors import UserError
from lt_tts.runtime import count_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 64

# The function that this process applies, if it is a worker.
_function: Any = None


def map_in_processes(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, using every core.

    The function must be picklable. It is sent to each worker once, so it may hold large data. Only
    a few results are in memory at a time. A single item is processed in this process.
    """
    items = iter(items)
    first_items = list(islice(items, min(count_cores(), _MAX_WORKERS)))
    items = chain(first_items, items)
    num_workers = len(first_items)
    if num_workers <= 1:
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(num_workers, initializer=_start_worker, initargs=(function,))
    pending: deque[Future] = deque()
    try:
        for item in items:
            pending.append(pool.submit(_apply, item))
            if len(pending) > 2 * num_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as error:
        raise UserError(
            "A process that was preparing the corpus has ended, perhaps for lack of memory. The "
            "same command continues where it stopped."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    # The workers use every core already, and torch's thread pool does not survive a fork.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    # Ctrl-C reaches every process, and the parent reports it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker if its parent is killed, or it would hold the cache's lock forever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _apply(item: Any) -> Any:
    return _function(item)
