"""Which examples make up each step of an epoch. Every epoch has the same number of steps."""

import math
from collections.abc import Sequence

import numpy as np

# Lengths within this ratio change places freely, which costs about half as much in padding.
_BUCKET_RATIO = 1.1


class ShuffledOrder:
    def __init__(self, size: int, examples_per_step: int) -> None:
        self._size, self.examples_per_step = size, examples_per_step
        self.steps = math.ceil(size / examples_per_step)

    def epoch(self, random: np.random.Generator) -> list[np.ndarray]:
        shape = self.steps, self.examples_per_step
        return list(np.resize(random.permutation(self._size), shape))


class LengthOrder:
    """Examples are sorted by bucket and cut into steps, always at the same places.

    A step is `batches` equal batches, one for each rank and micro-batch. The step of the shortest
    examples repeats some to fill up.
    """

    def __init__(
        self, lengths: Sequence[int], batch_size: int, batches: int, max_padded_length: int | None
    ) -> None:
        sizes = np.maximum(np.asarray(lengths), 1)
        buckets = np.floor(np.log(sizes) / math.log(_BUCKET_RATIO)).astype(int)
        longest = np.zeros(buckets.max() + 1, dtype=int)
        np.maximum.at(longest, buckets, sizes)
        self._ceilings = longest[buckets]
        self._cuts = [0]
        falling = np.sort(self._ceilings)[::-1]
        while (start := self._cuts[-1]) < len(sizes):
            fitting = max_padded_length // falling[start] if max_padded_length else batch_size
            self._cuts.append(start + batches * int(min(batch_size, max(1, fitting))))
        self.steps = len(self._cuts) - 1
        self.examples_per_step = self._cuts[-1] // self.steps

    def epoch(self, random: np.random.Generator) -> list[np.ndarray]:
        order = np.lexsort((random.permutation(len(self._ceilings)), -self._ceilings))
        spans = [self._cuts[step : step + 2] for step in random.permutation(self.steps)]
        return [np.resize(order[start:end], end - start) for start, end in spans]
