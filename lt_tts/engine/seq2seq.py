"""`Seq2SeqModule`, which trains one network on the losses that a task defines."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lt_tts.engine.module import EngineModule
from lt_tts.engine.module_state import NamedParameters, named_parameters
from lt_tts.engine.seeding import reseed
from lt_tts.engine.step import GradientAccumulator, MicroBatch
from lt_tts.engine.terms import Losses, LossTable, check_weights
from lt_tts.engine.update import Update
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError

DEFAULT_OPTIMIZER = partial(torch.optim.Adam, lr=1e-3)


class Seq2SeqModule(EngineModule):
    """A LightningModule that trains one network. Subclass it and implement `losses`.

    Any layers that the subclass adds next to the network are trained with it.

    Args:
        network: The network to train. It is available as `self.network`.
        optimizer: A function that builds an optimizer from parameter groups, such as
            `partial(torch.optim.Adam, lr=1e-3)`.
        update: The learning rate schedule, gradient clipping, weight averaging and related
            settings.
        loss_weights: The weight of each loss, by name. The default weight is 1, and a loss with
            weight 0 is only logged.
        seed: The seed for dropout and the other random draws of each step. If None, torch's
            initial seed is used.

    Example::

        class Denoiser(Seq2SeqModule):
            def losses(self, batch):
                predicted = self.network(batch["noisy"])  # (batch, samples)
                return {"l1": (predicted - batch["clean"]).abs().mean(dim=1)}
    """

    #: The names that `losses` returns. If None, they are taken from its first result.
    loss_names: Sequence[str] | None = None
    #: If set, this replaces the learning rate of `optimizer`. `Tuner.lr_find` sets it.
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
        weights = dict(loss_weights or {})
        table = LossTable(self.loss_names, weights)
        if table.names:
            check_weights(weights, table.names)
        self._set_updates(Update("network", optimizer, update or UpdateConfig(), table))

    def losses(self, batch: Any) -> Losses:
        """Compute the losses of a batch.

        Returns:
            A dict that maps the name of each loss to a tensor of shape (batch,), or to a
            `(sum, count)` pair of scalars. Return None to skip the update on all ranks.
        """
        raise NotImplementedError(f"{type(self).__name__} must define losses(batch).")

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Tensor] | None:
        """Update the network once `accumulate_grad_batches` batches have arrived."""
        step = self._accumulate(batch, batch_idx)
        if step is None:
            return None

        optimizer = cast(Optimizer, self.optimizers())
        with step:
            gradients = GradientAccumulator(step, ["network"], self._training_losses)
            # After an fp16 overflow, this loop repeats the micro-batches at a lower loss scale.
            for micro_batch in gradients:
                losses = self._training_losses(micro_batch)
                with gradients.total_loss("network", losses) as loss:
                    self.manual_backward(loss)
            # Unscale and clip the gradients, and then step the optimizer or skip the update.
            step.step_optimizer(optimizer, gradients)
        return step.outputs

    def configure_optimizers(self) -> Any:
        """Build the optimizer, and apply `learning_rate` to it if that is set."""
        optimizers = super().configure_optimizers()
        if self.learning_rate is not None:
            groups = optimizers[0].param_groups
            first_lr = optimizers[0].defaults.get("lr") or groups[0]["lr"]
            for group in groups:
                # Keep the ratios between the learning rates of the groups.
                ratio = group["lr"] / first_lr if first_lr else 1.0
                group["lr"] = self.learning_rate * ratio
        return optimizers

    def _training_losses(self, micro_batch: MicroBatch) -> dict[str, Losses]:
        """Call `losses` under autocast, with the seed of the micro-batch."""
        reseed(micro_batch.seed, self.device)
        with (
            self._timed(self._updates[0], "loss"),
            self._stopwatch.measure_forward(self.network, "forward"),
            self._autocast_for(self._updates[0]),
        ):
            return {"network": self.losses(micro_batch.batch)}

    def _owned_parameters(self, role: str) -> NamedParameters:
        # The network's parameters must come first, because saved optimizer states use that order.
        parameters = dict(self.network.named_parameters(prefix=role))
        in_network = set(parameters.values())
        for name, parameter in named_parameters(self._trained_modules()).items():
            if parameter not in in_network:
                parameters[name] = parameter
        return parameters

    def _check_parameters(self, named: NamedParameters) -> None:
        if not self._updates[0].parameters:
            raise UserError("Every parameter in the optimizer is frozen, so nothing would train.")

    def _evaluation_losses(self, batch: Any, seed: int) -> list[Losses]:
        return [self.losses(batch)]

    def _run_main_network(self, batch: Any) -> object:
        return self.losses(batch)
