"""Resuming the training loaders that cannot save their position, such as an ordinary DataLoader.

Lightning starts such a loader from its first batch, so a run over a long stream that is resumed
every few hours would only ever see the stream's beginning.
"""

import logging
from collections.abc import Iterator
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import CombinedLoader

from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.seeding import derive_seed, preserve_random_state, reseed
from lt_tts.terminal import progress

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")


def can_save_position(loaders: CombinedLoader) -> bool:
    """Return whether any loader has a `state_dict`, which Lightning saves and restores."""
    return any(hasattr(loader, "state_dict") for loader in loaders.flattened)


class ReplayedBatches:
    """The batches of some loaders, which continue after a resume by skipping those already used.

    The global generators are seeded before each batch is read, so a loader that shuffles with them
    gives the same order when its epoch is read again.

    Args:
        loaders: The training loaders, as Lightning has combined them.
        trainer: The Trainer that reads the batches.
        seed: The run's seed.
        epoch: The epoch in which the run starts or resumes.
        used_batches: The number of batches of that epoch that the run has already trained on.
    """

    def __init__(
        self, loaders: CombinedLoader, trainer: Trainer, seed: int, epoch: int, used_batches: int
    ) -> None:
        self._loaders = loaders
        self._trainer = trainer
        self._seed = seed
        self._first_epoch = epoch
        self._used_batches = used_batches
        self._epoch = epoch
        self._reads = 0

    def __len__(self) -> int:
        return len(self._loaders)

    def __iter__(self) -> Iterator[Any]:
        # Lightning starts the loaders of a resumed run before it has told them the epoch.
        self._epoch = max(self._first_epoch, self._trainer.current_epoch)
        patches.set_sampler_epochs(self._loaders, self._epoch)
        self._reads = 0
        with preserve_random_state(_CPU):
            self._reseed()
            iter(self._loaders)
        if self._used_batches:
            self._skip(self._used_batches)
            self._used_batches = 0
        return self

    def __next__(self) -> Any:
        with preserve_random_state(_CPU):
            self._reseed()
            return next(self._loaders)

    def reset(self) -> None:
        """Shut down the loaders' workers."""
        self._loaders.reset()

    def _reseed(self) -> None:
        rank = self._trainer.global_rank
        reseed(derive_seed(self._seed, "batches", self._epoch, rank, self._reads), _CPU)
        self._reads += 1

    def _skip(self, count: int) -> None:
        log.info("Reading past the %d batches of this epoch that were already used.", count)
        with progress("Finding the place in the data") as report_progress:
            for skipped in range(count):
                report_progress(skipped / count)
                if next(self, None) is None:
                    log.warning(
                        "The training data ended after %d batches, but the run had used %d. The "
                        "data or the batch size has changed, so a new epoch starts.",
                        skipped,
                        count,
                    )
                    return
