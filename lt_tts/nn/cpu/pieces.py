"""Running thin layers on a CPU over a long signal, a piece at a time.

All pieces have one length, so oneDNN builds and keeps its machine code once, and not for every
sentence. The layers' results also take no more memory for a long signal than for a short one.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from lt_tts.nn.cpu.processor import is_plain_cpu

_PIECE_FLOATS = 2**19
_MOST_THIN_CHANNELS = 128
_LEAST_LENGTH_PER_REACH = 16


def in_pieces(layers: Callable[[Tensor], Tensor], x: Tensor, reach: int, factor: int = 1) -> Tensor:
    """`layers(x)` for (batch, channels, time), where they make `factor` samples of each, and read
    no further than `reach` to either side."""
    if not is_plain_cpu(x) or torch.is_grad_enabled() or x.shape[1] > _MOST_THIN_CHANNELS:
        return layers(x)
    batch, channels, length = x.shape
    size = max(_PIECE_FLOATS // (channels * max(1, factor // 2)), _LEAST_LENGTH_PER_REACH * reach)
    if length <= size:
        return layers(x)
    for start in [*range(0, length - size, size - 2 * reach), length - size]:
        made = layers(x[..., start : start + size])
        if not start:
            result = made.new_empty(batch, length * factor, made.shape[1]).mT
        wrong = reach * factor if start else 0  # its end is written over by the next piece
        result[..., start * factor + wrong : (start + size) * factor] = made[..., wrong:]
    return result
