"""Process-level utilities: thread and memory tuning, stop signals and lazy compilation.

This module imports neither torch nor numba, so it can be used before they are loaded.
"""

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
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# The signals that ask a run to save and stop. SLURM can send SIGUSR1 ahead of a job's time limit.
# Windows does not have that signal.
STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)
]

_OPENMP_SPIN_COUNT = 2000
# The numbers of two `mallopt` parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def limit_spinning() -> None:
    """Shorten the busy-waiting of idle OpenMP threads. Call this before torch is imported.

    By default an idle thread spins for milliseconds. If another program is using a core, that
    keeps the thread that it is waiting for from running.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_OPENMP_SPIN_COUNT))
        os.environ.setdefault("KMP_BLOCKTIME", "0")


def keep_freed_memory() -> None:
    """Make glibc reuse freed memory, unless the user has tuned its allocator.

    By default glibc returns a large tensor's pages to the system, which then has to zero them
    again for the next tensor, in every step.
    """
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def limit_shape_caches() -> None:
    """Bound what oneDNN, and torch's wrapper of it, keep for each shape of a convolution.

    Every sentence brings new shapes, and the default of 1,024 entries in each cache takes hundreds
    of megabytes. Call this before the first convolution. The user's own settings take precedence.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")


def release_freed_memory() -> None:
    """Return freed memory to the system, after a phase that needed more than later ones will."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def freeze_imports() -> Iterator[None]:
    """Pause garbage collection during imports, and exclude what they create from later passes.

    Those objects live as long as the process, and scanning them repeatedly would add nearly half
    to the import time.
    """
    was_enabled = gc.isenabled()
    module_count = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > module_count:
            gc.freeze()
        if was_enabled:
            gc.enable()


def import_on_use(package: str, **modules: str) -> Callable[[str], Any]:
    """Return a `__getattr__` for `package` that imports each name from the module given for it."""

    def get_attribute(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return get_attribute


@contextmanager
def handle_stop_signals(handler: Callable, *extra_signals: int) -> Iterator[None]:
    """Install `handler` for `STOP_SIGNALS` and `extra_signals` until the block ends.

    This does nothing outside the main thread, the only one where Python can handle signals.
    """
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (*STOP_SIGNALS, *extra_signals):
            previous_handlers[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


def numba_jit(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function with `numba.njit`, without importing numba until the first call."""

    @cache
    def compile_function() -> Any:
        import numba

        try:
            return numba.njit(cache=True, nogil=True)(function)
        except RuntimeError:  # There is no writable folder for numba's cache.
            return numba.njit(nogil=True)(function)

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        return compile_function()(*args, **kwargs)

    return wrapper


def disable_compile(function: Callable[P, T]) -> Callable[P, T]:
    """Exclude a function from `torch.compile`.

    Unlike `torch.compiler.disable`, this does not import the compiler, which takes seconds.
    """
    import torch

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        target = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return target(*args, **kwargs)

    return wrapper


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
