"""Seeding the global random number generators.

Every seed is derived from the position in the run, such as the step and the rank. A resumed run
therefore draws the same random numbers without saving the state of any generator.
"""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(*keys: object) -> int:
    """Hash the `repr` of `keys` to a 63-bit seed that is the same in every process."""
    digest = hashlib.blake2b(repr(keys).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def reseed(seed: int, device: torch.device) -> None:
    """Seed the global generators of Python, NumPy and torch, including that of `device`."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if device.type == "cpu":
        # `torch.manual_seed` would add to CUDA's queue of lazy calls in every step.
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


@contextmanager
def preserve_random_state(device: torch.device) -> Iterator[None]:
    """Restore the global generators of Python, NumPy and torch on exit.

    Without this, the fixed seed of a validation would also fix the shuffle of the next epoch.
    """
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    accelerators = [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(accelerators, device_type=device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
