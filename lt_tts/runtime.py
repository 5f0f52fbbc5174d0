"""Settings of the whole process, which make it start and compute faster."""

import ctypes
import gc
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_SPINS = 2000


def limit_spinning() -> None:
    """An idle OpenMP thread spins for milliseconds. Where another program uses a core, that keeps
    the thread that it waits for from running. OpenMP reads this when torch is first imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))
        os.environ.setdefault("KMP_BLOCKTIME", "0")


def keep_freed_memory() -> None:
    """glibc gives a large tensor's pages back to the system, which then has to clear them again for
    the next one, in every step. The user's own settings of it are left alone."""
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, 0)
        library.mallopt(_M_TRIM_THRESHOLD, -1)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """What they create lives as long as the process. Searching it for garbage, again and again,
    would add nearly half to the time that they take."""
    was_enabled, before = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > before:
            gc.freeze()
        if was_enabled:
            gc.enable()


# The signals that ask a run to save and stop.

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


# Decorators for numba and torch.compile, which import neither until it is needed.

P = ParamSpec("P")
T = TypeVar("T")


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    @cache
    def machine_code() -> Any:
        import numba

        try:
            return numba.njit(cache=True, nogil=True)(function)
        except RuntimeError:  # there is no writable folder for its cache
            return numba.njit(nogil=True)(function)

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return machine_code()(*arguments, **options)

    return call


def left_out_of_graphs(function: Callable[P, T]) -> Callable[P, T]:
    """`torch.compiler.disable`, without the seconds that it takes to import the compiler."""
    import torch

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        chosen = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return chosen(*arguments, **options)

    return call
