"""Data loaders whose batches depend only on the seed and the position in the run."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch.utils.data import default_collate

from lt_tts.engine.bad_samples import BadSamples, Problems, Substitutes
from lt_tts.engine.corpora import Corpora
from lt_tts.engine.prefetcher import Prefetcher
from lt_tts.engine.samplers import (
    BucketSampler,
    Lengths,
    Sampler,
    ShuffledSampler,
    WeightedSampler,
)
from lt_tts.engine.seeding import derive_seed, preserve_random_state, reseed
from lt_tts.errors import BadSampleError, UserError, require_number, require_whole
from lt_tts.terminal import format_table

log = logging.getLogger(__name__)

#: A function that combines examples into a batch.
Collate = Callable[[list[Any]], Any]
#: The index of an example, and the seed with which it is read, which determines its random crop.
SeededIndex = tuple[int, int]

_CPU = torch.device("cpu")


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
    """Reads batches from a dataset, and seeds the global generators before each example.

    A bad sample is replaced if there are `substitutes`, and skipped otherwise.
    """

    dataset: Any
    collate: Collate
    substitutes: Substitutes | None = None

    def read(self, batch: Sequence[SeededIndex], problems: Problems) -> Any:
        """Return one collated batch, or None if it is empty. Add any bad samples to `problems`."""
        examples = []
        with preserve_random_state(_CPU):
            for index, seed in batch:
                examples += self._read_example(index, seed, problems)
            return self.collate(examples) if examples else None

    def __getitem__(self, step: Sequence[Sequence[SeededIndex]]) -> list[Any]:
        """Return the micro-batches of a step, and its bad samples.

        This lets a `DataLoader` use the reader as its dataset.
        """
        problems: Problems = {}
        return [[self.read(batch, problems) for batch in step], problems]

    def _read_example(self, index: int, seed: int, problems: Problems) -> list[Any]:
        """Return a list of the example or its substitute, or an empty list to skip it."""
        others = self.substitutes.propose(index, seed) if self.substitutes else ()
        for candidate in itertools.chain([index], others):
            reseed(seed, _CPU)
            try:
                return [self.dataset[candidate]]
            except BadSampleError as error:
                problems[candidate] = str(error)
        if self.substitutes:
            raise UserError(
                f"{problems[index]}\nNo other example of its corpus can be read either. Saved "
                "checkpoints are intact. Restore the corpus, and resume."
            )
        return []


def read_examples(dataset: Any, count: int) -> list[Any]:
    """Return the first `count` readable examples, with the same seeds as in `EvaluationLoader`."""
    reader = _BatchReader(dataset, list)
    examples: list[Any] = []
    for index in range(len(dataset)):
        if len(examples) == count:
            break
        examples += reader.read([(index, index)], {}) or []
    return examples


class StepLoader:
    """A shuffled training loader that resumes exactly and splits its batches evenly over the ranks.

    An epoch visits every example, and repeats a few to fill its last step. The examples of a step
    do not depend on how the step is divided into ranks and micro-batches. The global generators of
    torch, NumPy and Python are seeded for each example, based on its position in the epoch.

    If the dataset raises `BadSampleError`, another example of the same corpus and of a similar
    length takes the place of the bad one.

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
        corpora: The corpus of each example, if the dataset combines several.
        weights: The relative number of examples to draw from each of `corpora`. An epoch then has
            as many draws as the dataset has examples, and each corpus continues across epochs.
        max_left_out: Training stops once a larger share of any corpus has been found to be bad.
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
        lengths: Lengths | None = None,
        max_padded_length: int | None = None,
        corpora: Corpora | None = None,
        weights: Sequence[float] | None = None,
        max_left_out: float = 0.1,
    ) -> None:
        require_whole("batch_size", batch_size)
        require_whole("num_workers", num_workers, 0)
        require_number("max_left_out", max_left_out, 0, 1)
        if lengths is not None and len(lengths) != len(dataset):
            raise UserError(f"There are {len(lengths)} lengths for {len(dataset)} examples.")
        if max_padded_length is not None:
            require_whole("max_padded_length", max_padded_length)
            if lengths is None:
                raise UserError("max_padded_length needs the examples' lengths.")
        if not len(dataset):
            raise UserError("The training set is empty.")
        self._corpora = Corpora.for_dataset(corpora, len(dataset))
        if weights is not None:
            check_weights(weights, self._corpora)
        self.dataset = dataset
        #: The bad samples that have been found. The engine shares them among the ranks.
        self.bad_samples = BadSamples(self._corpora, max_left_out)
        self._reader = _BatchReader(dataset, collate_fn, Substitutes(self._corpora, lengths))
        self._weights = weights
        self._trainer = trainer
        self._batch_size = batch_size
        self._seed = seed
        self._num_workers = num_workers
        self._lengths = lengths
        self._max_padded_length = max_padded_length
        self._samplers: dict[int, Sampler] = {}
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

    def log_mixture(self) -> None:
        """Log each corpus's size, its share of the draws, and its passes per epoch."""
        corpora = self._corpora
        if len(corpora.names) < 2:
            return
        sampler = self._sampler
        draws = sampler.draws if isinstance(sampler, WeightedSampler) else corpora.sizes
        rows = [
            [name, f"{size:,}", f"{count / sum(draws):.1%}", f"{count / max(size, 1):,.2f}"]
            for name, size, count in zip(corpora.names, corpora.sizes, draws, strict=True)
        ]
        table = format_table(["corpus", "examples", "share", "passes per epoch"], rows)
        log.info("An epoch has %s steps:\n%s", f"{sampler.steps_per_epoch:,}", table)

    def is_readable(self, index: int) -> bool:
        """Return whether the example at `index` can be read."""
        return _BatchReader(self.dataset, list).read([(index, index)], {}) is not None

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
            batches, problems = next(self._prefetcher)
            self.bad_samples.add(problems)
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
    def _sampler(self) -> Sampler:
        # The sampler is built lazily, because the Trainer's settings are final only once it starts.
        batches_per_step = self._accumulation * self._trainer.world_size
        if batches_per_step not in self._samplers:
            self._samplers[batches_per_step] = self._build_sampler(batches_per_step)
        return self._samplers[batches_per_step]

    def _build_sampler(self, batches_per_step: int) -> Sampler:
        if self._weights is not None:
            return WeightedSampler(
                self._corpora,
                self._weights,
                self._lengths,
                self._batch_size,
                batches_per_step,
                self._max_padded_length,
            )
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
        for epoch in itertools.count(first_epoch):
            # With `overfit_batches`, the first epoch is repeated, and Lightning truncates it.
            seed_epoch = 0 if getattr(self._trainer, "overfit_batches", 0) else epoch
            yield from self._generate_epoch(seed_epoch, first_step if epoch == first_epoch else 0)

    def _generate_epoch(self, epoch: int, first_step: int) -> Iterator[list[list[SeededIndex]]]:
        shape = (self._accumulation, self._trainer.world_size, -1)
        sampled = self._sampler.sample_epoch(self._seed, epoch)
        offset = sampled.count_examples_before(first_step)
        for indices in sampled.steps(first_step):
            positions = np.arange(len(indices)).reshape(shape)
            yield [
                [(int(indices[i]), derive_seed(self._seed, epoch, offset + i)) for i in batch]
                for batch in positions[:, self._trainer.global_rank].tolist()
            ]
            offset += len(indices)


def check_weights(weights: Sequence[float], corpora: Corpora) -> None:
    """Raise a `UserError` unless each corpus has a positive weight, and examples to draw."""
    if len(weights) != len(corpora.names):
        raise UserError(
            f"There are {len(weights)} weights for {len(corpora.names)} corpora. Give one for each."
        )
    for weight, name, size in zip(weights, corpora.names, corpora.sizes, strict=True):
        if not 0 < weight < math.inf:
            raise UserError(f"The weight of {name} must be a positive number; it is {weight}.")
        if not size:
            raise UserError(
                f"{name} has a weight, but no training examples. Leave it out, or hold out less "
                "of it for validation and test."
            )


class EvaluationLoader:
    """A loader that yields each example exactly once over all ranks, always with the same crops.

    Lightning's `DistributedSampler` repeats examples to give all ranks the same number, which
    biases the metrics. Here, a rank that runs out of examples gets None, which the engine skips.
    An example for which the dataset raises `BadSampleError` is skipped too.

    Args:
        dataset: A map-style dataset.
        trainer: The Trainer that will use the loader.
        batch_size: The number of examples in a batch on one rank.
        collate_fn: A function that combines examples into a batch.
        corpora: The corpus of each example. If there are several, the engine also logs the losses
            and metrics of each, as in `val/<corpus>/loss`.
    """

    def __init__(
        self,
        dataset: Any,
        trainer: Trainer,
        *,
        batch_size: int,
        collate_fn: Collate = default_collate,
        corpora: Corpora | None = None,
    ) -> None:
        require_whole("batch_size", batch_size)
        self.dataset = dataset
        #: The bad samples that this rank skipped in its latest pass.
        self.skipped: Problems = {}
        self.corpora = Corpora.for_dataset(corpora, len(dataset))
        self._indices = np.arange(len(dataset))
        self._reader = _BatchReader(dataset, collate_fn)
        self._trainer = trainer
        self._batch_size = batch_size

    def split_by_corpus(self) -> dict[str, "EvaluationLoader"]:
        """Return a loader for each corpus, by name, or none if there is only one corpus."""
        if len(self.corpora.names) < 2:
            return {}
        loaders = {}
        for corpus, name in enumerate(self.corpora.names):
            loaders[name] = copy(self)
            loaders[name]._indices = self.corpora.find_examples(corpus)
        return loaders

    def __len__(self) -> int:
        return math.ceil(len(self._indices) / self._batch_size / self._trainer.world_size)

    def __iter__(self) -> Iterator[Any]:
        self.skipped = {}
        trainer = self._trainer
        positions = range(trainer.global_rank, len(self._indices), trainer.world_size)
        for start in range(0, len(self) * self._batch_size, self._batch_size):
            # Each example's position is also its seed.
            batch = [
                (int(self._indices[i]), i) for i in positions[start : start + self._batch_size]
            ]
            yield self._reader.read(batch, self.skipped)
