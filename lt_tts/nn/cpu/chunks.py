"""Inference over chunks of one length, which saves memory in a long-running CPU process.

oneDNN generates machine code for each shape that it has not seen, and caches it. Every sentence
has a new length, so a process that keeps speaking would otherwise keep generating and storing code.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from lt_tts.nn.cpu.switch import is_full_precision, uses_kernel

_CHUNK_FLOATS = 2**19
_MAX_CHUNKED_CHANNELS = 128
# A chunk is at least this many times as long as its context, which is computed twice.
_MIN_CHUNK_TO_CONTEXT_RATIO = 16


def apply_in_chunks(
    layers: Callable[[Tensor], Tensor], x: Tensor, context: int, factor: int = 1
) -> Tensor:
    """Compute `layers(x)`. At inference, run narrow layers over overlapping chunks of one length.

    Args:
        layers: A function from (batch, channels, time) to (batch, any channels, time * factor).
        x: The input, of shape (batch, channels, time).
        context: The number of input samples on either side that an output sample depends on.
        factor: The number of output samples per input sample.
    """
    is_enabled = uses_kernel("chunks", x) and is_full_precision(x)
    if not is_enabled or torch.is_grad_enabled() or x.shape[1] > _MAX_CHUNKED_CHANNELS:
        return layers(x)
    batch, channels, length = x.shape
    floats_per_sample = channels * max(1, factor // 2)  # an upsampling stage halves the channels
    size = max(_CHUNK_FLOATS // floats_per_sample, _MIN_CHUNK_TO_CONTEXT_RATIO * context)
    if length <= size:
        return layers(x)
    for start in [*range(0, length - size, size - 2 * context), length - size]:
        chunk = layers(x[..., start : start + size])
        if start == 0:
            output = chunk.new_empty(batch, length * factor, chunk.shape[1]).mT
        # Both edges of a chunk lack context. The start is dropped, and the next chunk overwrites
        # the end.
        dropped = 0 if start == 0 else context * factor
        output[..., start * factor + dropped : (start + size) * factor] = chunk[..., dropped:]
    return output
