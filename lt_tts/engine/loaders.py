"""Loaders whose batches depend only on the seed and the place in the run."""

from __future__ import annotations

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

from lt_tts.engine.seeding import derive_seed, preserved_random_state, reseed
from lt_tts.errors import UserError, require_whole
from lt_tts.runtime import STOP_SIGNALS

Collate = Callable[[list[Any]], Any]
Draw = tuple[int, int]  # an example's index, and the seed of its crop

_CPU = torch.device("cpu")


@dataclass
class Position:
    """How far the data has been read."""

    epoch: int = 0
    items: int = 0  # the batches of this epoch that finished steps have used
    examples_per_item: float | None = None  # over all ranks; known for a StepLoader


@dataclass(frozen=True)
class _Batches:
    """Reads whole steps, with every random generator seeded for each example."""

    dataset: Any
    collate: Collate

    def __getitem__(self, step: Sequence[Sequence[Draw]]) -> list[Any]:
        with preserved_random_state(_CPU):
            return [self.collate([self._example(*draw) for draw in draws]) for draws in step]

    def _example(self, index: int, seed: int) -> Any:
        reseed(seed, _CPU)
        return self.dataset[index]


def read_examples(dataset: Any, count: int) -> list[Any]:
    """The first `count`, as `EvaluationLoader` reads them."""
    return _Batches(dataset, list)[[[(at, at) for at in range(min(count, len(dataset)))]]][0]


class StepLoader:
    """Shuffled training batches that resume exactly and split evenly over ranks.

    An epoch visits every example, and wraps round to fill its last step. The examples of a step
    do not depend on how they are divided among ranks and micro-batches. Whatever the dataset draws
    from the global generators of torch, NumPy or Python is seeded by the example's place.

    With `lengths`, a step's examples are of similar length. `max_padded_length` then bounds the
    examples in a batch times the longest one's length, and `batch_size` is an upper limit.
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
        self.dataset, self._batches = dataset, _Batches(dataset, collate_fn)
        self._trainer, self._batch_size, self._seed = trainer, batch_size, seed
        self._lengths, self._max_padded_length = lengths, max_padded_length
        self._num_workers = num_workers
        self._orders: dict[int, ShuffledOrder | LengthOrder] = {}
        self._fixed_accumulation: int | None = None
        self._stream: ReadAhead | None = None
        self._stream_at: tuple[int, int] | None = None

    def start_from(self, position: Position) -> None:
        """Restate `position` in this loader's batches, at the start of a step.

        A resume with another batch size or number of ranks then goes on from the same example.
        """
        self._fixed_accumulation = accumulation = self._trainer.accumulate_grad_batches
        examples_per_step = self.examples_per_step
        examples = round(position.items * (position.examples_per_item or 0))
        position.items = min(examples // examples_per_step, self._order.steps - 1) * accumulation
        position.examples_per_item = examples_per_step / accumulation

    @property
    def examples_per_step(self) -> int:
        """Over all ranks and micro-batches. With `max_padded_length`, it is a mean."""
        return self._order.examples_per_step

    @property
    def _accumulation(self) -> int:
        """A callback that changes the Trainer's setting must not change the order of an epoch."""
        return self._fixed_accumulation or self._trainer.accumulate_grad_batches

    @property
    def _order(self) -> ShuffledOrder | LengthOrder:
        # Not made at once, since the Trainer's settings are final only when it starts.
        batches = self._accumulation * self._trainer.world_size
        if batches not in self._orders:
            self._orders[batches] = (
                ShuffledOrder(len(self._batches.dataset), self._batch_size * batches)
                if self._lengths is None
                else LengthOrder(self._lengths, self._batch_size, batches, self._max_padded_length)
            )
        return self._orders[batches]

    def __len__(self) -> int:
        return self._order.steps * self._accumulation

    def __iter__(self) -> Iterator[Any]:
        state: Any = self._trainer.lightning_module._engine_state
        epoch, first = state.position.epoch, state.position.items // self._accumulation
        steps = self._order.steps
        # One stream runs through all epochs, so workers read ahead even if an epoch is one step.
        if self._stream is None or self._stream_at != (epoch, first):
            self._stream = self._open(epoch, first)
        for step in range(first + 1, steps + 1):
            batches = next(self._stream)
            self._stream_at = (epoch, step) if step < steps else (epoch + 1, 0)
            yield from batches

    def close(self) -> None:
        """End the worker processes."""
        if self._stream is not None:
            self._stream.close()
        self._stream = self._stream_at = self._fixed_accumulation = None

    def _open(self, epoch: int, first: int) -> ReadAhead:
        if self._stream is not None:
            self._stream.close()
        pin_memory = self._trainer.strategy.root_device.type == "cuda"
        draws = partial(self._draws, epoch, first)
        return ReadAhead(self._batches, draws, self._num_workers, pin_memory)

    def _draws(self, first_epoch: int, first_step: int) -> Iterator[list[list[Draw]]]:
        shape = (self._accumulation, self._trainer.world_size, -1)
        for epoch in itertools.count(first_epoch):
            # `overfit_batches` repeats the first epoch, which Lightning cuts to that many batches.
            place, seeds = (
                0,
                (self._seed, 0 if getattr(self._trainer, "overfit_batches", 0) else epoch),
            )
            steps = self._order.epoch(np.random.default_rng(derive_seed(*seeds)))
            for number, examples in enumerate(steps):
                if epoch > first_epoch or number >= first_step:
                    own = np.arange(len(examples)).reshape(shape)[:, self._trainer.global_rank]
                    yield [
                        [(int(examples[at]), derive_seed(*seeds, place + at)) for at in batch]
                        for batch in own.tolist()
                    ]
                place += len(examples)

    # The module checkpoints the position. These two tell Lightning that the loader can resume.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        return


class EvaluationLoader:
    """Every example exactly once over all ranks, with the same crops each time.

    Lightning's own sampler repeats examples to even the ranks out, which skews a score. Here a
    rank that runs short gets None, which the engine passes over.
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
        self.dataset, self._batches = dataset, _Batches(dataset, collate_fn)
        self._trainer, self._batch_size = trainer, batch_size

    def __len__(self) -> int:
        return math.ceil(len(self._batches.dataset) / self._batch_size / self._trainer.world_size)

    def __iter__(self) -> Iterator[Any]:
        own = range(len(self._batches.dataset))[
            self._trainer.global_rank :: self._trainer.world_size
        ]
        for start in range(0, len(self) * self._batch_size, self._batch_size):
            draws = [(index, index) for index in own[start : start + self._batch_size]]
            yield self._batches[[draws]][0] if draws else None


# Which examples make up each step of an epoch. Every epoch has the same number of steps.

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


# A loader's worker processes: making sure that they start, and that they end.

# A forked worker inherits the locks that other threads held at that moment, and may then never
# start. Python 3.11.7 does this with one of its own, when gloo's threads are ending a collective.
_SECONDS_FOR_EACH_START = (10, 30, 90)

log = logging.getLogger(__name__)


class ReadAhead:
    """`dataset[key]` for each of `keys()`, in order, from worker processes if there are any."""

    def __init__(
        self, dataset: Any, keys: Callable[[], Iterable[Any]], num_workers: int, pin_memory: bool
    ) -> None:
        self._num_workers = num_workers
        forks = num_workers > 0 and multiprocessing.get_start_method() == "fork"
        for seconds in _SECONDS_FOR_EACH_START:
            started = multiprocessing.Semaphore(0) if forks else None
            loader = DataLoader(
                dataset,
                batch_size=None,
                sampler=keys(),
                collate_fn=list,
                num_workers=num_workers,
                worker_init_fn=partial(_begin_work, started),
                pin_memory=pin_memory,
                generator=torch.Generator(),
            )
            self._items: Any = iter(loader)
            atexit.register(self.close)
            if started is None or all(started.acquire(timeout=seconds) for _ in range(num_workers)):
                return
            log.warning("A data worker did not start within %g seconds, and is ended.", seconds)
            self.close()
        raise UserError(
            f"The data workers did not start in {len(_SECONDS_FOR_EACH_START)} tries. Check that "
            "the machine has memory to spare, or set num_workers to 0."
        )

    def __next__(self) -> list[Any]:
        return next(self._items)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._num_workers:
            self._items._shutdown_workers()
            # A stuck worker ignores torch's SIGTERM, and Python would wait for it at exit.
            for worker in self._items._workers:
                worker.kill()
                worker.join()


def _begin_work(started: Semaphore | None, _worker: int) -> None:
    # Ctrl-C and schedulers signal every process, and a dead worker would end the run unsaved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if started is not None:
        started.release()
