"""One network, trained on the losses that a task returns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from lt_tts.engine.module import EngineModule
from lt_tts.engine.seeding import reseed
from lt_tts.engine.terms import Losses, LossTable, check_weights
from lt_tts.engine.update import Update
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig

DEFAULT_OPTIMIZER = partial(torch.optim.Adam, lr=1e-3)


class Seq2SeqModule(EngineModule):
    """Subclass it and write `losses`. The network is `self.network`.

    Args:
        optimizer: Takes the parameter groups, as `partial(torch.optim.Adam, lr=1e-3)` does.
        update: The schedule, clipping and weight average.
        loss_weights: By loss name. A loss that is not named has weight 1.
        seed: For dropout and other draws in each step. None takes torch's initial seed.
    """

    #: The names that `losses` returns. If None, its first result declares them.
    loss_names: Sequence[str] | None = None

    def __init__(
        self,
        network: nn.Module,
        optimizer: OptimizerFactory = DEFAULT_OPTIMIZER,
        *,
        update: UpdateConfig | None = None,
        loss_weights: Mapping[str, float] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self.network = network
        table = LossTable(self.loss_names, dict(loss_weights or {}))
        if table.names:
            check_weights(loss_weights or {}, table.names)
        self._set_updates(Update("network", network, optimizer, update or UpdateConfig(), table))

    def losses(self, batch: Any) -> Losses:
        """Each loss by name: one value per example, or (sum, count). None skips the update."""
        raise NotImplementedError(f"{type(self).__name__} must define losses(batch).")

    def _take_step(self, batches: Sequence[Any]) -> None:
        def losses_of(index: int) -> list[Losses]:
            reseed(self._micro_batch_seed(index), self.device)
            with (
                self._timed(self._updates[0], "loss"),
                self._stopwatch.calls_of(self.network, "forward"),
                self._precision_of(self._updates[0]),
            ):
                return [self.losses(batches[index])]

        self._run_updates(self._updates, losses_of)

    def _evaluation_losses(self, batch: Any, seed: int) -> list[Losses]:
        return [self.losses(batch)]

    def _run_main_network(self, batch: Any) -> object:
        return self.losses(batch)
