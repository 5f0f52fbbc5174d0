"""The samplers, which decide the examples of each step of an epoch.

An epoch depends only on the seed and on its number, and every epoch has the same number of steps.
A corpus can have millions of examples, so nothing here keeps a Python object for each example or
each step.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lt_tts.engine.corpora import Corpora
from lt_tts.engine.seeding import derive_seed

#: The length of each example.
Lengths = Sequence[int] | np.ndarray

# Examples whose lengths are within this ratio share a bucket and are shuffled freely. A ratio of
# 1.1 adds about 5% of padding.
_BUCKET_RATIO = 1.1


@dataclass(frozen=True)
class Epoch:
    """The steps of one epoch.

    Args:
        examples: The index of each example that is drawn, (draws,).
        boundaries: The positions at which `examples` is cut into steps, (steps + 1,). A step that
            reaches beyond its end repeats its own examples.
        step_order: The order in which those steps are taken, (steps,).
    """

    examples: np.ndarray
    boundaries: np.ndarray
    step_order: np.ndarray

    def steps(self, first_step: int = 0) -> Iterator[np.ndarray]:
        """Yield the example indices of each step, from `first_step` on."""
        for step in self.step_order[first_step:]:
            start, end = self.boundaries[step : step + 2]
            yield np.resize(self.examples[start:end], end - start)

    def count_examples_before(self, step: int) -> int:
        """Return the number of examples in the first `step` steps."""
        return int(np.diff(self.boundaries)[self.step_order[:step]].sum())


class Sampler:
    """The base class of the samplers.

    Args:
        boundaries: The positions at which every epoch's examples are cut into steps.
    """

    def __init__(self, boundaries: np.ndarray) -> None:
        self._boundaries = boundaries
        self.steps_per_epoch = len(boundaries) - 1
        #: The mean number of examples in a step, over all ranks and micro-batches.
        self.examples_per_step = int(boundaries[-1]) // self.steps_per_epoch

    def sample_epoch(self, seed: int, epoch: int) -> Epoch:
        """Return the steps of an epoch."""
        raise NotImplementedError


class ShuffledSampler(Sampler):
    """Splits a random permutation of the examples into steps, wrapping around to fill the last.

    Args:
        num_examples: The size of the dataset.
        examples_per_step: The number of examples in a step, over all ranks and micro-batches.
    """

    def __init__(self, num_examples: int, examples_per_step: int) -> None:
        self._num_examples = num_examples
        end = num_examples + examples_per_step
        super().__init__(np.arange(0, end, examples_per_step, dtype=np.int32))

    def sample_epoch(self, seed: int, epoch: int) -> Epoch:
        rng = np.random.default_rng(derive_seed(seed, epoch))
        examples = np.resize(_permutation(rng, self._num_examples), self._boundaries[-1])
        return Epoch(examples, self._boundaries, np.arange(self.steps_per_epoch, dtype=np.int32))


class BucketSampler(Sampler):
    """Groups examples of similar length into steps.

    The examples are sorted by bucket, longest first, and split into steps at fixed boundaries. The
    step with the shortest examples repeats some of them to reach its size.

    Args:
        lengths: The length of each example.
        batch_size: The maximum number of examples in a batch.
        batches_per_step: The number of ranks times the number of micro-batches. The batches of one
            step all have the same size.
        max_padded_length: If set, an upper limit on a batch's size times its longest length.
    """

    def __init__(
        self,
        lengths: Lengths,
        batch_size: int,
        batches_per_step: int,
        max_padded_length: int | None,
    ) -> None:
        self._buckets = find_buckets(lengths)
        batch_sizes = _choose_batch_sizes(lengths, self._buckets, batch_size, max_padded_length)
        super().__init__(_cut_steps(np.bincount(self._buckets), batch_sizes * batches_per_step))

    def sample_epoch(self, seed: int, epoch: int) -> Epoch:
        rng = np.random.default_rng(derive_seed(seed, epoch))
        count = len(self._buckets)
        # Each example draws its position. Checkpoints depend on this way of shuffling.
        shuffled = np.empty(count, np.int32)
        shuffled[_permutation(rng, count)] = np.arange(count, dtype=np.int32)
        examples = shuffled[_longest_first(self._buckets[shuffled])]
        return Epoch(examples, self._boundaries, _permutation(rng, self.steps_per_epoch))


class WeightedSampler(Sampler):
    """Draws a fixed share of each epoch from each corpus, without replacement across epochs.

    An epoch has as many draws as the dataset has examples, rounded up to fill its last step.

    The draws from a corpus are a systematic sample: its examples are sorted by bucket, and an epoch
    takes evenly spaced ones, from an offset that advances with each epoch. This has two effects.
    After any number of epochs, the examples of a corpus have been drawn equally often, to within
    one. And no epoch has more long examples than the first, so the steps that fit the first epoch
    into `max_padded_length` fit all of them.

    Args:
        corpora: The corpus of each example. None may be empty.
        weights: The relative number of draws from each corpus.
        lengths: The length of each example. If given, the examples of a step have similar lengths.
        batch_size: The maximum number of examples in a batch.
        batches_per_step: The number of ranks times the number of micro-batches.
        max_padded_length: If set, an upper limit on a batch's size times its longest length.
    """

    def __init__(
        self,
        corpora: Corpora,
        weights: Sequence[float],
        lengths: Lengths | None,
        batch_size: int,
        batches_per_step: int,
        max_padded_length: int | None,
    ) -> None:
        self._corpora = corpora
        count = len(corpora.indices)
        if lengths is None:
            lengths = np.ones(count, np.uint8)
        self._buckets = find_buckets(lengths)

        # With a length limit, batches differ in size anyway, so the last step can be a small one.
        multiple = batches_per_step if max_padded_length else batches_per_step * batch_size
        total = multiple * math.ceil(count / multiple)
        #: The number of examples that an epoch draws from each corpus.
        self.draws = _apportion(total, weights)

        batch_sizes = _choose_batch_sizes(lengths, self._buckets, batch_size, max_padded_length)
        draws_by_bucket = np.zeros_like(batch_sizes)
        for corpus, draws in enumerate(self.draws):
            buckets = np.sort(self._buckets[corpora.find_examples(corpus)])[::-1]
            positions = _space_evenly(len(buckets), draws, epoch=0)
            draws_by_bucket += np.bincount(buckets[positions], minlength=len(batch_sizes))
        boundaries = _cut_steps(draws_by_bucket, batch_sizes * batches_per_step)
        boundaries[-1] = total
        super().__init__(boundaries)

    def sample_epoch(self, seed: int, epoch: int) -> Epoch:
        rng = np.random.default_rng(derive_seed(seed, epoch))
        examples = np.concatenate(
            [self._draw(corpus, seed, epoch, rng) for corpus in range(len(self.draws))]
        )
        # Each corpus's draws are spread evenly over the epoch, so any stretch of it has the shares.
        times = np.concatenate([(np.arange(n) + rng.random(n)) / n for n in self.draws])
        examples = examples[np.argsort(times)]
        del times

        order = _longest_first(self._buckets[examples])
        # A step is taken when a random one of its examples is due.
        due = order[rng.integers(self._boundaries[:-1], self._boundaries[1:], dtype=np.int32)]
        return Epoch(examples[order], self._boundaries, np.argsort(due).astype(np.int32))

    def _draw(self, corpus: int, seed: int, epoch: int, rng: np.random.Generator) -> np.ndarray:
        """Return an epoch's examples from one corpus, pass by pass, with each pass shuffled."""
        examples = self._corpora.find_examples(corpus)
        np.random.default_rng(derive_seed(seed, "corpus", corpus)).shuffle(examples)
        examples = examples[_longest_first(self._buckets[examples])]

        size = len(examples)
        draws = self.draws[corpus]
        positions = _space_evenly(size, draws, epoch)
        # A draw's number, minus that of the first draw to reach its example in epoch 0, is the
        # number of its pass through the corpus, apart from a constant.
        passes = np.arange(draws, dtype=np.int32)
        passes += positions.astype(np.int64) * -draws // size
        shuffled = _permutation(rng, draws)
        shuffled = shuffled[np.argsort(passes[shuffled], kind="stable")]
        return examples[positions[shuffled]]


def find_buckets(lengths: Lengths) -> np.ndarray:
    """Return the bucket of each length. Longer examples are in higher buckets."""
    logarithms = np.maximum(lengths, 1, dtype=np.float64)
    np.log(logarithms, out=logarithms)
    logarithms /= math.log(_BUCKET_RATIO)
    return logarithms.astype(np.int16)


def _permutation(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return `rng.permutation(count)` in half of the memory."""
    indices = np.arange(count, dtype=np.int32)
    rng.shuffle(indices)
    return indices


def _longest_first(buckets: np.ndarray) -> np.ndarray:
    """Return the indices that sort by descending bucket, and keep the order within each bucket."""
    return np.argsort(-buckets, kind="stable").astype(np.int32)


def _choose_batch_sizes(
    lengths: Lengths, buckets: np.ndarray, batch_size: int, max_padded_length: int | None
) -> np.ndarray:
    """Return each bucket's batch size, which leaves room for the longest example in the bucket."""
    longest = np.ones(buckets.max() + 1, np.int64)
    if not max_padded_length:
        return np.full_like(longest, batch_size)
    np.maximum.at(longest, buckets, np.asarray(lengths, np.int64))
    return np.clip(max_padded_length // longest, 1, batch_size)


def _cut_steps(examples_by_bucket: np.ndarray, step_sizes: np.ndarray) -> np.ndarray:
    """Return the boundaries of the steps, for examples that are sorted longest first.

    A step has the size that the bucket of its first example allows.
    """
    boundaries = [np.zeros(1, np.int32)]
    start = 0
    bucket_end = 0
    for count, size in zip(examples_by_bucket[::-1], step_sizes[::-1], strict=True):
        bucket_end += count
        if start < bucket_end:
            boundaries.append(np.arange(start + size, bucket_end + size, size, dtype=np.int32))
            start = boundaries[-1][-1]
    return np.concatenate(boundaries)


def _space_evenly(size: int, draws: int, epoch: int) -> np.ndarray:
    """Return `draws` evenly spaced positions below `size`. Those of epoch 0 are the lowest."""
    offset = -epoch * draws % size
    positions = np.arange(offset, offset + draws * size, size, dtype=np.int64)
    positions //= draws
    return positions.astype(np.int32)


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Divide `total` in proportion to `weights`, into whole numbers that are at least 1."""
    exact = total * np.asarray(weights, float) / sum(weights)
    counts = np.maximum(exact.astype(int), 1)
    while counts.sum() < total:
        counts[np.argmax(exact - counts)] += 1
    while counts.sum() > total:
        counts[np.argmax(counts)] -= 1
    return counts.tolist()
