"""The switch that decides whether a layer runs a CPU kernel or plain torch."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from lt_tts.errors import UserError, require_choice

ENVIRONMENT_VARIABLE = "LT_TTS_CPU_KERNELS"

#: The names of the kernels.
KERNELS = (
    "winograd",  # convolution with fewer multiplications
    "channels_last",  # convolution with the channels last in memory
    "batch_last",  # convolution with the batch last in memory, in discriminators
    "melgan_block",  # MelGAN's residual block as one operation
    "stepwise",  # one weight gradient for all steps of a recurrent loop
    "dropout",  # four mask values from each random number
    "chunks",  # inference over chunks of one length
    "snake",  # instance normalization and the Snake activation as one operation
    "linear",  # a linear layer computed as a convolution, where `has_slow_matmul` is true
)

# The kernels that the innermost `cpu_kernels` block enables, or None outside of any block.
_override: frozenset[str] | None = None


@contextmanager
def cpu_kernels(enabled: bool | Collection[str]) -> Iterator[None]:
    """Turn the CPU kernels on or off inside a ``with`` block.

    This overrides ``LT_TTS_CPU_KERNELS`` for all threads of this process. Use that environment
    variable to reach other processes too, such as the ranks of a distributed run.

    Args:
        enabled: True for all kernels, False for plain torch, or the names in `KERNELS` to enable.
    """
    global _override
    if isinstance(enabled, bool):
        enabled = KERNELS if enabled else ()
    for name in enabled:
        require_choice("A CPU kernel's name", name, KERNELS)
    previous = _override
    _override = frozenset(enabled)
    try:
        yield
    finally:
        _override = previous


def is_enabled(kernel: str) -> bool:
    """Return whether the switch is on for `kernel`."""
    if _override is not None:
        return kernel in _override
    value = os.environ.get(ENVIRONMENT_VARIABLE, "")
    if value not in ("", "0", "1"):
        raise UserError(
            f"The environment variable {ENVIRONMENT_VARIABLE} is {value!r}. Set it to 0 for plain "
            "torch layers, or to 1 for the CPU kernels."
        )
    return value != "0"


def uses_kernel(kernel: str, x: Tensor) -> bool:
    """Return whether `kernel` is enabled and can run on `x`, which needs eager mode on a CPU."""
    return x.is_cpu and is_eager() and is_enabled(kernel)


def is_eager() -> bool:
    """Return whether the caller is running directly, and is not being compiled or traced."""
    return not torch.compiler.is_compiling() and not torch.jit.is_tracing()


def is_full_precision(x: Tensor) -> bool:
    """Return whether CPU operations on `x` run in float32 or float64."""
    return x.element_size() >= 4 and not torch.is_autocast_enabled("cpu")


@cache
def has_slow_matmul() -> bool:
    """Return whether this CPU multiplies matrices much more slowly than it convolves.

    On an AMD CPU with AVX-512, MKL's matrix products run at half the rate of oneDNN's convolutions.
    """
    cpu_info = Path("/proc/cpuinfo")
    is_amd = cpu_info.exists() and "AuthenticAMD" in cpu_info.read_text()
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"
