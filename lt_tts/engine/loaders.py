"""Data loaders whose batches depend only on the seed and the position in the run."""

import atexit
import itertools
import logging
import math
import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.synchronize import Semaphore
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, default_collate

from lt_tts.engine.seeding import derive_seed, preserve_random_state, reseed
from lt_tts.errors import UserError, require_whole
from lt_tts.runtime import STOP_SIGNALS

log = logging.getLogger(__name__)

#: A function that combines examples into a batch.
Collate = Callable[[list[Any]], Any]
#: The index of an example, and the seed with which it is read, which determines its random crop.
SeededIndex = tuple[int, int]

_CPU = torch.device("cpu")

# Examples whose lengths are within this ratio share a bucket and are shuffled freely. A ratio of
# 1.1 adds about 5% of padding.
_BUCKET_RATIO = 1.1

# The timeout of each attempt to start the workers, in seconds. A forked worker inherits the locks
# that other threads held at the time of the fork, and may then never start. On Python 3.11.7, this
# happens with an interpreter lock when gloo's threads are finishing a collective.
_WORKER_START_TIMEOUTS = (10, 30, 90)


@dataclass
class Position:
    """A position in the training data. Checkpoints store it under these field names.

    Args:
        epoch: The number of completed epochs.
        items: The number of batches that the completed steps of the current epoch have used.
        examples_per_item: The number of examples in a batch, summed over the ranks. Only a
            `StepLoader` sets it.
    """

    epoch: int = 0
    items: int = 0
    examples_per_item: float | None = None

    def start_epoch(self, epoch: int) -> None:
        """Move to the beginning of `epoch`."""
        self.epoch = epoch
        self.items = 0


@dataclass(frozen=True)
class _BatchReader:
    """Reads batches from a dataset, and seeds the global generators before each example."""

    dataset: Any
    collate: Collate

    def read(self, batch: Sequence[SeededIndex]) -> Any:
        """Read and collate one batch."""
        examples = []
        with preserve_random_state(_CPU):
            for index, seed in batch:
                reseed(seed, _CPU)
                examples.append(self.dataset[index])
            return self.collate(examples)

    def __getitem__(self, step: Sequence[Sequence[SeededIndex]]) -> list[Any]:
        """Read all micro-batches of a step. This lets a `DataLoader` use the reader as dataset."""
        return [self.read(batch) for batch in step]


def read_examples(dataset: Any, count: int) -> list[Any]:
    """Return the first `count` examples, read with the same seeds as in `EvaluationLoader`."""
    indices = range(min(count, len(dataset)))
    return _BatchReader(dataset, list).read([(index, index) for index in indices])


class ShuffledSampler:
    """Splits a random permutation of the examples into steps, wrapping around to fill the last.

    Args:
        num_examples: The size of the dataset.
        examples_per_step: The number of examples in a step, over all ranks and micro-batches.
    """

    def __init__(self, num_examples: int, examples_per_step: int) -> None:
        self._num_examples = num_examples
        self.examples_per_step = examples_per_step
        self.steps_per_epoch = math.ceil(num_examples / examples_per_step)

    def sample_epoch(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the example indices of each step of an epoch."""
        shape = (self.steps_per_epoch, self.examples_per_step)
        return list(np.resize(rng.permutation(self._num_examples), shape))


class BucketSampler:
    """Groups examples of similar length into steps.

    The examples are sorted by bucket, longest first, and split into steps at fixed boundaries, so
    every epoch has the same number of steps. The step with the shortest examples repeats some of
    them to reach its size.

    Args:
        lengths: The length of each example.
        batch_size: The maximum number of examples in a batch.
        batches_per_step: The number of ranks times the number of micro-batches. The batches of one
            step all have the same size.
        max_padded_length: If set, an upper limit on a batch's size times its longest length.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        batch_size: int,
        batches_per_step: int,
        max_padded_length: int | None,
    ) -> None:
        sizes = np.maximum(np.asarray(lengths), 1)
        buckets = np.floor(np.log(sizes) / math.log(_BUCKET_RATIO)).astype(int)
        longest_in_bucket = np.zeros(buckets.max() + 1, dtype=int)
        np.maximum.at(longest_in_bucket, buckets, sizes)
        # Each example is treated as if it were as long as the longest one in its bucket.
        self._padded_lengths = longest_in_bucket[buckets]

        descending_lengths = np.sort(self._padded_lengths)[::-1]
        self._boundaries = [0]
        while self._boundaries[-1] < len(sizes):
            start = self._boundaries[-1]
            size = batch_size
            if max_padded_length:
                size = min(batch_size, max(1, int(max_padded_length // descending_lengths[start])))
            self._boundaries.append(start + batches_per_step * size)
        self.steps_per_epoch = len(self._boundaries) - 1
        self.examples_per_step = self._boundaries[-1] // self.steps_per_epoch

    def sample_epoch(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the example indices of each step, shuffling both the buckets and the steps."""
        tie_breakers = rng.permutation(len(self._padded_lengths))
        order = np.lexsort((tie_breakers, -self._padded_lengths))
        steps = []
        for step in rng.permutation(self.steps_per_epoch):
            start, end = self._boundaries[step : step + 2]
            steps.append(np.resize(order[start:end], end - start))
        return steps


class Prefetcher:
    """An iterator over `dataset[key]` for a sequence of keys, optionally read by worker processes.

    Unlike a plain `DataLoader`, it restarts workers that hang on startup, and kills workers that
    hang on shutdown.

    Args:
        dataset: An object whose items are lists of batches.
        make_keys: A function that returns the keys. It is called again if the workers restart.
        num_workers: The number of worker processes. With 0, the main process reads the items.
        pin_memory: Whether to copy the batches to pinned memory.
    """

    def __init__(
        self,
        dataset: Any,
        make_keys: Callable[[], Iterable[Any]],
        num_workers: int,
        pin_memory: bool,
    ) -> None:
        self._num_workers = num_workers
        uses_fork = num_workers > 0 and multiprocessing.get_start_method() == "fork"
        for timeout in _WORKER_START_TIMEOUTS:
            started = multiprocessing.Semaphore(0) if uses_fork else None
            loader = DataLoader(
                dataset,
                batch_size=None,
                sampler=make_keys(),
                collate_fn=list,
                num_workers=num_workers,
                worker_init_fn=partial(_init_worker, started),
                pin_memory=pin_memory,
                generator=torch.Generator(),
            )
            self._iterator: Any = iter(loader)
            atexit.register(self.close)
            if started is None or all(started.acquire(timeout=timeout) for _ in range(num_workers)):
                return
            log.warning("A data worker did not start within %g seconds, and was stopped.", timeout)
            self.close()
        raise UserError(
            f"The data workers did not start in {len(_WORKER_START_TIMEOUTS)} tries. Check that "
            "the machine has enough free memory, or set num_workers to 0."
        )

    def __next__(self) -> list[Any]:
        return next(self._iterator)

    def close(self) -> None:
        """Shut down the worker processes."""
        atexit.unregister(self.close)
        if self._num_workers:
            self._iterator._shutdown_workers()
            # A stuck worker ignores torch's SIGTERM, and Python would wait for it at exit.
            for worker in self._iterator._workers:
                worker.kill()
                worker.join()


def _init_worker(started: Semaphore | None, _worker_id: int) -> None:
    # Ctrl-C and job schedulers signal every process. If a worker died from that, the run would end
    # before it could save a checkpoint.
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    if started is not None:
        started.release()


class StepLoader:
    """A shuffled training loader that resumes exactly and splits its batches evenly over the ranks.

    An epoch visits every example, and repeats a few to fill its last step. The examples of a step
    do not depend on how the step is divided into ranks and micro-batches. The global generators of
    torch, NumPy and Python are seeded for each example, based on its position in the epoch.

    Args:
        dataset: A map-style dataset.
        trainer: The Trainer that will use the loader.
        batch_size: The number of examples in a batch on one rank. With `max_padded_length`, this is
            an upper limit.
        seed: The seed for the order of the examples and for the dataset's random draws.
        num_workers: The number of worker processes.
        collate_fn: A function that combines examples into a batch.
        lengths: The length of each example. If given, the examples of a step have similar lengths.
        max_padded_length: An upper limit on a batch's size times its longest length. It requires
            `lengths`.
    """

    def __init__(
        self,
        dataset: Any,
        trainer: Trainer,
        *,
        batch_size: int,
        seed: int = 0,
        num_workers: int = 0,
        collate_fn: Collate = default_collate,
        lengths: Sequence[int] | None = None,
        max_padded_length: int | None = None,
    ) -> None:
        require_whole("batch_size", batch_size)
        require_whole("num_workers", num_workers, 0)
        if lengths is not None and len(lengths) != len(dataset):
            raise UserError(f"There are {len(lengths)} lengths for {len(dataset)} examples.")
        if max_padded_length is not None:
            require_whole("max_padded_length", max_padded_length)
            if lengths is None:
                raise UserError("max_padded_length needs the examples' lengths.")
        if not len(dataset):
            raise UserError("The training set is empty.")
        self.dataset = dataset
        self._reader = _BatchReader(dataset, collate_fn)
        self._trainer = trainer
        self._batch_size = batch_size
        self._seed = seed
        self._num_workers = num_workers
        self._lengths = lengths
        self._max_padded_length = max_padded_length
        self._samplers: dict[int, ShuffledSampler | BucketSampler] = {}
        self._fixed_accumulation: int | None = None
        self._prefetcher: Prefetcher | None = None
        # The epoch and the step that the prefetcher returns next.
        self._prefetcher_position: tuple[int, int] | None = None

    @property
    def examples_per_step(self) -> int:
        """The number of examples in a step on all ranks. With `max_padded_length`, the mean."""
        return self._sampler.examples_per_step

    def start_from(self, position: Position) -> None:
        """Convert `position`, in place, to this loader's batches, rounding down to a whole step.

        A run that resumes with another batch size or world size thus continues at the same example.
        """
        accumulation = self._trainer.accumulate_grad_batches
        self._fixed_accumulation = accumulation
        examples_done = round(position.items * (position.examples_per_item or 0))
        step = min(examples_done // self.examples_per_step, self._sampler.steps_per_epoch - 1)
        position.items = step * accumulation
        position.examples_per_item = self.examples_per_step / accumulation

    def __len__(self) -> int:
        return self._sampler.steps_per_epoch * self._accumulation

    def __iter__(self) -> Iterator[Any]:
        state: Any = self._trainer.lightning_module._engine_state
        epoch = state.position.epoch
        first_step = state.position.items // self._accumulation
        steps_per_epoch = self._sampler.steps_per_epoch
        # One prefetcher serves all epochs, so the workers read ahead even if an epoch is one step.
        if self._prefetcher is None or self._prefetcher_position != (epoch, first_step):
            self._prefetcher = self._start_prefetcher(epoch, first_step)
        for step in range(first_step, steps_per_epoch):
            batches = next(self._prefetcher)
            if step + 1 < steps_per_epoch:
                self._prefetcher_position = (epoch, step + 1)
            else:
                self._prefetcher_position = (epoch + 1, 0)
            yield from batches

    def close(self) -> None:
        """Shut down the worker processes."""
        if self._prefetcher is not None:
            self._prefetcher.close()
        self._prefetcher = None
        self._prefetcher_position = None
        self._fixed_accumulation = None

    def state_dict(self) -> dict[str, Any]:
        """Return an empty state, since the module saves the position.

        This method and `load_state_dict` only tell Lightning that the loader can resume.
        """
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Do nothing. The engine restores the position with `start_from`."""

    @property
    def _accumulation(self) -> int:
        # The value is fixed during a fit, so that a callback that changes the Trainer's setting
        # does not change the order of the examples.
        return self._fixed_accumulation or self._trainer.accumulate_grad_batches

    @property
    def _sampler(self) -> ShuffledSampler | BucketSampler:
        # The sampler is built lazily, because the Trainer's settings are final only once it starts.
        batches_per_step = self._accumulation * self._trainer.world_size
        if batches_per_step not in self._samplers:
            self._samplers[batches_per_step] = self._build_sampler(batches_per_step)
        return self._samplers[batches_per_step]

    def _build_sampler(self, batches_per_step: int) -> ShuffledSampler | BucketSampler:
        if self._lengths is None:
            return ShuffledSampler(len(self._reader.dataset), self._batch_size * batches_per_step)
        return BucketSampler(
            self._lengths, self._batch_size, batches_per_step, self._max_padded_length
        )

    def _start_prefetcher(self, epoch: int, first_step: int) -> Prefetcher:
        if self._prefetcher is not None:
            self._prefetcher.close()
        pin_memory = self._trainer.strategy.root_device.type == "cuda"
        make_keys = partial(self._generate_steps, epoch, first_step)
        return Prefetcher(self._reader, make_keys, self._num_workers, pin_memory)

    def _generate_steps(
        self, first_epoch: int, first_step: int
    ) -> Iterator[list[list[SeededIndex]]]:
        """Yield the micro-batches of this rank for each step, through all following epochs."""
        shape = (self._accumulation, self._trainer.world_size, -1)
        for epoch in itertools.count(first_epoch):
            # With `overfit_batches`, the first epoch is repeated, and Lightning truncates it.
            seed_epoch = 0 if getattr(self._trainer, "overfit_batches", 0) else epoch
            rng = np.random.default_rng(derive_seed(self._seed, seed_epoch))
            offset = 0  # The number of examples in the preceding steps of the epoch.
            for step, indices in enumerate(self._sampler.sample_epoch(rng)):
                if epoch > first_epoch or step >= first_step:
                    positions = np.arange(len(indices)).reshape(shape)
                    batches = []
                    for batch_positions in positions[:, self._trainer.global_rank].tolist():
                        batch = [
                            (int(indices[i]), derive_seed(self._seed, seed_epoch, offset + i))
                            for i in batch_positions
                        ]
                        batches.append(batch)
                    yield batches
                offset += len(indices)


class EvaluationLoader:
    """A loader that yields each example exactly once over all ranks, always with the same crops.

    Lightning's `DistributedSampler` repeats examples to give all ranks the same number, which
    biases the metrics. Here, a rank that runs out of examples gets None, which the engine skips.

    Args:
        dataset: A map-style dataset.
        trainer: The Trainer that will use the loader.
        batch_size: The number of examples in a batch on one rank.
        collate_fn: A function that combines examples into a batch.
    """

    def __init__(
        self,
        dataset: Any,
        trainer: Trainer,
        *,
        batch_size: int,
        collate_fn: Collate = default_collate,
    ) -> None:
        require_whole("batch_size", batch_size)
        self.dataset = dataset
        self._reader = _BatchReader(dataset, collate_fn)
        self._trainer = trainer
        self._batch_size = batch_size

    def __len__(self) -> int:
        return math.ceil(len(self._reader.dataset) / self._batch_size / self._trainer.world_size)

    def __iter__(self) -> Iterator[Any]:
        trainer = self._trainer
        indices = range(trainer.global_rank, len(self._reader.dataset), trainer.world_size)
        for start in range(0, len(self) * self._batch_size, self._batch_size):
            # Each example's index is also its seed.
            batch = [(index, index) for index in indices[start : start + self._batch_size]]
            yield self._reader.read(batch) if batch else None
