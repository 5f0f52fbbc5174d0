"""When a CPU's fast paths apply, and what this CPU is good at. Internal."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor


def is_eager_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling() and not torch.jit.is_tracing()


def is_plain_cpu(x: Tensor) -> bool:
    """Also in full precision."""
    return is_eager_cpu(x) and x.element_size() >= 4 and not torch.is_autocast_enabled("cpu")


def is_compiled_training() -> bool:
    is_compiled = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
    return is_compiled and torch.is_grad_enabled()


def forcing_dilation() -> int:
    """Along an axis of one row it means nothing, but it keeps torch from handing a kernel of one
    tap to a slower library when there is one thread."""
    return 2 if torch.get_num_threads() == 1 else 1


@cache
def has_slow_products() -> bool:
    """On an AMD with AVX-512, MKL multiplies matrices half as fast as oneDNN convolves."""
    description = Path("/proc/cpuinfo")
    is_amd = description.exists() and "AuthenticAMD" in description.read_text()
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"
