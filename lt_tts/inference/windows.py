"""Apply a local computation to a long sequence in overlapping windows, one at a time."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

# A thread's part is at least this multiple of the context, which neighboring parts both compute.
_MIN_PART_CONTEXTS = 8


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
    buffer = next(blocks)
    offset = 0  # The position of the buffer's first row in the input.
    for start, end in _divide(length, math.ceil(length / max_rows)):
        first = max(0, start - context)
        buffer = buffer[first - offset :]
        offset = first
        while offset + len(buffer) < min(length, end + context):
            buffer = np.concatenate([buffer, next(blocks)])
        yield _compute_span(compute, buffer, context, (start - offset, end - offset))


def compute_in_parallel(
    compute: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, context: int, threads: int
) -> np.ndarray:
    """Return `compute(rows)`, of which each thread computes a part. See `map_windows`."""
    count = min(threads, len(rows) // (_MIN_PART_CONTEXTS * context))
    if count <= 1:
        return compute(rows)
    compute_span = partial(_compute_span, compute, rows, context)
    first, *others = _divide(len(rows), count)
    # Threads start in far less time than a part takes, and a lasting pool would not survive a fork.
    with ThreadPoolExecutor(len(others)) as pool:
        other_outputs = pool.map(compute_span, others)
        return np.concatenate([compute_span(first), *other_outputs])


def _divide(length: int, count: int) -> list[tuple[int, int]]:
    """Return the start and the end of `count` nearly equal spans."""
    return list(pairwise(length * index // count for index in range(count + 1)))


def _compute_span(
    compute: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    context: int,
    span: tuple[int, int],
) -> np.ndarray:
    start, end = span
    first = max(0, start - context)
    window = rows[first : end + context]
    output = compute(window)
    factor = len(output) // len(window)
    return output[(start - first) * factor : (end - first) * factor]
