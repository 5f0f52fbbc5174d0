"""A machine's GPUs: their settings, and dividing them among jobs that run at the same time."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout


@contextmanager
def reserve_gpus(trainer: Mapping[str, Any], visible: str | None, folder: Path) -> Iterator[None]:
    """Wait for enough free GPUs among `visible`, and show only those to new processes."""
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    gpus = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
    with ExitStack() as locks:
        if gpus and trainer["accelerator"] != "cpu" and not isinstance(trainer["devices"], list):
            count, held = trainer["devices"], dict[str, Any]()
            count = min(count, len(gpus)) if isinstance(count, int) and count > 0 else len(gpus)
            with FileLock(folder / "choosing.lock"):  # or two jobs could each hold half
                while len(held) < count:
                    for gpu in gpus:
                        if gpu not in held and len(held) < count:
                            with suppress(Timeout):
                                lock = FileLock(folder / f"gpu-{gpus.index(gpu)}.lock", timeout=0)
                                held[gpu] = locks.enter_context(lock)
                    time.sleep(0.1)
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(held)
        yield


def allow_tf32(allowed: bool) -> None:
    """Not `set_float32_matmul_precision`, which would change the results of some CPUs too."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed
