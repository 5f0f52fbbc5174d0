"""Rounding lengths up, for speaking on a CPU.

oneDNN builds machine code for each length that it has not met, and keeps it. For one sentence,
that takes as long as the arithmetic.
"""

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.nn.cpu.processor import is_plain_cpu

_LENGTHS_PER_OCTAVE, _LEAST_STEP = 8, 16


def at_usual_length(x: Tensor) -> Tensor:
    """With zeros after its second axis, where that is faster. They must be masked."""
    if not is_plain_cpu(x) or torch.is_grad_enabled():
        return x
    step = max(_LEAST_STEP, (1 << x.shape[1].bit_length()) // (2 * _LENGTHS_PER_OCTAVE))
    return functional.pad(x, (0, 0) * (x.ndim - 2) + (0, -x.shape[1] % step))
