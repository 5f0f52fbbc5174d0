"""One network, trained on the losses that a task returns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lt_tts.engine.module import EngineModule
from lt_tts.engine.module_state import named_parameters
from lt_tts.engine.optimizer import Named
from lt_tts.engine.seeding import reseed
from lt_tts.engine.step import GradientAccumulator, MicroBatch
from lt_tts.engine.terms import Losses, LossTable, check_weights
from lt_tts.engine.update import Update
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError

DEFAULT_OPTIMIZER = partial(torch.optim.Adam, lr=1e-3)


class Seq2SeqModule(EngineModule):
    """Subclass it and write `losses`. The network is `self.network`.

    Layers that a subclass adds beside the network are trained with it.

    Args:
        optimizer: Takes the parameter groups, as `partial(torch.optim.Adam, lr=1e-3)` does.
        update: The schedule, clipping and weight average.
        loss_weights: By loss name. A loss that is not named has weight 1.
        seed: For dropout and other draws in each step. None takes torch's initial seed.
    """

    #: The names that `losses` returns. If None, its first result declares them.
    loss_names: Sequence[str] | None = None
    #: If set, it replaces the learning rate of `optimizer`. `Tuner.lr_find` sets it.
    learning_rate: float | None = None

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
        self._set_updates(Update("network", optimizer, update or UpdateConfig(), table))

    def losses(self, batch: Any) -> Losses:
        """Each loss by name: one value per example, or (sum, count). None skips the update."""
        raise NotImplementedError(f"{type(self).__name__} must define losses(batch).")

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Tensor] | None:
        """Update the network once `accumulate_grad_batches` batches have arrived."""
        step = self._accumulate(batch, batch_idx)
        if step is None:
            return None
        optimizer = cast(Optimizer, self.optimizers())
        with step:
            gradients = GradientAccumulator(step, ["network"], self._training_losses)
            for micro_batch in gradients:  # they come again after an fp16 overflow
                losses = self._training_losses(micro_batch)
                with gradients.total_loss("network", losses) as loss:
                    self.manual_backward(loss)
            step.step_optimizer(optimizer, gradients)  # unscales, clips and steps, or skips
        return step.outputs

    def configure_optimizers(self) -> Any:
        optimizers = super().configure_optimizers()
        if self.learning_rate is not None:
            groups = optimizers[0].param_groups
            first_rate = groups[0]["lr"]
            for group in groups:  # groups with rates of their own keep their ratios
                ratio = group["lr"] / first_rate if first_rate else 1.0
                group["lr"] = self.learning_rate * ratio
        return optimizers

    def _training_losses(self, micro_batch: MicroBatch) -> dict[str, Losses]:
        reseed(micro_batch.seed, self.device)
        with (
            self._timed(self._updates[0], "loss"),
            self._stopwatch.calls_of(self.network, "forward"),
            self._precision_of(self._updates[0]),
        ):
            return {"network": self.losses(micro_batch.batch)}

    def _owned_parameters(self, role: str) -> Named:
        """The network's parameters come first, as in the optimizers of older checkpoints."""
        own = dict(self.network.named_parameters(prefix=role))
        held = set(own.values())
        others = named_parameters(self._trained_modules())
        return own | {
            name: parameter for name, parameter in others.items() if parameter not in held
        }

    def _check_parameters(self, named: Named) -> None:
        if not self._updates[0].parameters:
            raise UserError("Every parameter in the optimizer is frozen, so nothing would train.")

    def _evaluation_losses(self, batch: Any, seed: int) -> list[Losses]:
        return [self.losses(batch)]

    def _run_main_network(self, batch: Any) -> object:
        return self.losses(batch)
