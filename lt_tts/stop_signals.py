"""The signals that ask a run to save and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# SLURM sends SIGUSR1, if asked to, ahead of a job's time limit. Windows has no such signal.
STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, n)]


@contextmanager
def handling_stop_signals(handler: Callable, *more: int) -> Iterator[None]:
    """Python lets only the main thread handle signals."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {each: signal.signal(each, handler) for each in (*STOP_SIGNALS, *more) if is_main}
    try:
        yield
    finally:
        for number, each in earlier.items():
            signal.signal(number, each)
