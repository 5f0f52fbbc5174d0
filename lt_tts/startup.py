"""Settings of the whole process, which make it start and compute faster."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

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
