"""Random numbers as a function of where the run is, so that a resume needs no saved state."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(*place: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(place).encode(), digest_size=8).digest()) >> 1


def reseed(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if device.type == "cpu":  # torch.manual_seed would queue a call for CUDA on every step
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


@contextmanager
def preserved_random_state(device: torch.device) -> Iterator[None]:
    """Without this, a fixed seed in validation would fix the next epoch's shuffle too."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerators = [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(
            accelerators, device_type=device.type if accelerators else "cpu"
        ):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
