"""Apply a local computation to a long sequence in overlapping windows, one at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np


def map_windows(
    compute: Callable[[np.ndarray], np.ndarray],
    blocks: Iterator[np.ndarray],
    length: int,
    context: int,
    max_rows: int,
) -> Iterator[np.ndarray]:
    """Yield blocks whose concatenation equals `compute` of the concatenated `blocks`.

    An input block is requested only when a window needs it, so calls can be chained lazily.

    Args:
        compute: Maps an array to one that has the same whole number of rows for each input row.
        blocks: Consecutive parts of the input along its first axis.
        length: The total number of input rows. It is divided evenly among the windows.
        context: The number of input rows on either side that a row's output depends on.
        max_rows: The most rows whose output is yielded at once.
    """
    count = math.ceil(length / max_rows)
    buffer = next(blocks)
    offset = 0  # The position of the buffer's first row in the input.
    for start, end in pairwise(length * index // count for index in range(count + 1)):
        first = max(0, start - context)
        last = min(length, end + context)
        buffer = buffer[first - offset :]
        offset = first
        while len(buffer) < last - first:
            buffer = np.concatenate([buffer, next(blocks)])
        output = compute(buffer[: last - first])
        factor = len(output) // (last - first)
        yield output[(start - first) * factor : (end - first) * factor]
