"""The state of one network's updates, and the rules for when to apply, repeat or skip one."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from lt_tts.engine.distributed import GradientSync, Ranks
from lt_tts.engine.gradients import GradientStats, scale_gradients
from lt_tts.engine.module_state import NamedParameters
from lt_tts.engine.optimizer import ManagedOptimizer
from lt_tts.engine.terms import LossTable
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError, format_list

log = logging.getLogger(__name__)

_MIN_LOSS_SCALE = 2.0**-14
_MAX_LOSS_SCALE = 2.0**60


@dataclass
class LossScale:
    """The fp16 loss scale of one network.

    It follows the policy of `GradScaler`. That class cannot be used directly, because it allows
    only one unscale per step, so an update that overflowed could not be repeated.

    Args:
        value: The current scale.
        growth_factor: The factor by which the scale grows.
        backoff_factor: The factor by which the scale shrinks after an overflow.
        growth_interval: The number of updates without an overflow after which the scale grows.
        clean_updates: The number of updates since the last overflow or growth.
    """

    value: float
    growth_factor: float
    backoff_factor: float
    growth_interval: int
    clean_updates: int = 0

    @classmethod
    def from_scaler(cls, scaler: GradScaler) -> "LossScale":
        """Create a loss scale with the settings of `scaler`."""
        return cls(
            scaler.get_scale(),
            scaler.get_growth_factor(),
            scaler.get_backoff_factor(),
            scaler.get_growth_interval(),
        )

    def back_off(self) -> bool:
        """Reduce the scale after an overflow, and return False if it is already at its minimum.

        At the minimum, a gradient that is not finite must have a cause other than the scale.
        """
        self.clean_updates = 0
        if self.value * self.backoff_factor < _MIN_LOSS_SCALE:
            return False
        self.value *= self.backoff_factor
        return True

    def record_clean_update(self) -> None:
        """Count an update without an overflow, and grow the scale when that is due."""
        self.clean_updates += 1
        if self.clean_updates >= self.growth_interval:
            self.clean_updates = 0
            self.value = min(self.value * self.growth_factor, _MAX_LOSS_SCALE)


@dataclass(frozen=True)
class Outcome:
    """The final result of computing a network's gradient.

    Args:
        stats: The losses and the gradient norm.
        skip_reason: Why the update is skipped, or None if it is applied.
    """

    stats: GradientStats
    skip_reason: str | None


class Update:
    """The settings and the state of one network's updates.

    Args:
        role: The name of the module's attribute that holds the network.
        optimizer: A function that builds the optimizer from parameter groups.
        config: The schedule, clipping and related settings.
        table: The names and weights of the network's losses.
        start_step: The number of steps before the network's first update.
    """

    def __init__(
        self,
        role: str,
        optimizer: OptimizerFactory,
        config: UpdateConfig,
        table: LossTable,
        start_step: int = 0,
    ) -> None:
        self.role = role
        self.config = config
        self.table = table
        self.start_step = start_step
        #: The prefix of the network's logged names, as in `optim/generator_lr`.
        self.prefix = "" if role == "network" else f"{role}_"
        self.managed = ManagedOptimizer(role, optimizer, config)
        #: The epoch of the network's first update, or None before that update.
        self.start_epoch: int | None = None
        self.schedule = config.schedule
        #: The loss scale. It is None unless the run uses fp16.
        self.scale: LossScale | None = None
        #: The total numbers of skipped updates, and of updates repeated after an overflow.
        self.skipped = 0
        self.redone = 0
        self.consecutive_skips = 0
        #: The learning rate of the first parameter group in the latest update.
        self.last_lr: float | None = None
        #: The optimizer's parameters that require a gradient, by name. Empty outside training.
        self.parameters: dict[str, nn.Parameter] = {}
        self.sync: GradientSync | None = None
        self._schedule_follows_run = True
        self._warned_about_unused = False

    @property
    def optimizer(self) -> Optimizer:
        """The network's optimizer, without Lightning's wrapper."""
        return self.managed.optimizer

    def resolve_schedule(self, last_step: int | None, steps_per_epoch: float) -> None:
        """Make a schedule without a `length` last from `start_step` to the end of the run."""
        schedule = self.config.schedule
        use_default_length = not self._schedule_follows_run and schedule.default_length is not None
        num_steps = None
        if last_step is not None and not use_default_length:
            num_steps = last_step - self.start_step
        try:
            self.schedule = schedule.resolve_length(num_steps, steps_per_epoch)
        except UserError as error:
            raise UserError(f"The {self.role}'s schedule: {error}") from error

    def apply_schedule(self, step: int, epoch: int) -> None:
        """Set the learning rate for the update that follows `step` completed steps."""
        steps_since_start = max(0, step - self.start_step)
        epochs_since_start = 0 if self.start_epoch is None else epoch - self.start_epoch
        factor = self.schedule.factor(steps_since_start, epochs_since_start)
        self.managed.scale_learning_rate(factor)

    def set_parameters(
        self, named: NamedParameters, ranks: Ranks, ddp_options: Mapping[str, Any]
    ) -> None:
        """Find the parameters to train, and rebuild DDP if they changed. Call this on all ranks."""
        names = {parameter: name for name, parameter in named.items()}
        trainable = [p for p in self.managed.parameters if p.requires_grad and p in names]
        if [id(p) for p in trainable] == [id(p) for p in self.parameters.values()]:
            return
        self.release_parameters()
        self.parameters = {names[parameter]: parameter for parameter in trainable}
        if self.config.unused_parameters:
            ddp_options = {**ddp_options, "find_unused_parameters": True}
        if trainable:
            self.sync = GradientSync(trainable, ranks, **ddp_options)

    def release_parameters(self) -> None:
        """Detach DDP from the parameters, and forget them."""
        if self.sync:
            self.sync.close()
        self.sync = None
        self.parameters = {}

    def check_all_parameters_used(self) -> None:
        """Report parameters that got no gradient: an error under DDP, and otherwise one warning."""
        ddp_finished = self.sync is None or self.sync.is_finished()
        if ddp_finished and (self.config.unused_parameters or self._warned_about_unused):
            return
        unused = [name for name, parameter in self.parameters.items() if parameter.grad is None]
        message = (
            f"Parameters of the {self.role} got no gradient: {format_list(unused) or 'various'}. "
            "Freeze those that should not train. If some batches do not use them, set "
            f"unused_parameters in the {self.role}'s update settings."
        )
        if not ddp_finished:
            raise UserError(message)
        # If no parameter at all has a gradient, the update is skipped or fails with another error.
        has_any_gradient = len(unused) < len(self.parameters)
        if unused and has_any_gradient:
            log.warning(message)
        self._warned_about_unused = has_any_gradient

    def check_gradient(self, stats: GradientStats, num_redos: int) -> Outcome | None:
        """Decide whether to apply a gradient, skip the update, or compute the gradient again.

        Args:
            stats: The statistics of the gradient.
            num_redos: How many times this update has already been repeated.

        Returns:
            The outcome, or None if the gradient must be computed again.
        """
        weighted = [name for name in self.table.names if self.table.weight(name)]
        non_finite = [name for name in weighted if not math.isfinite(stats.totals[name])]
        if stats.skip_requested:
            return Outcome(stats, "the task returned no losses")
        if non_finite:
            return Outcome(stats, f"the loss {format_list(map(repr, non_finite))} is not finite")
        if not any(stats.counts[name] for name in weighted):
            return Outcome(stats, "no loss has both a weight and a count above 0")
        if not math.isfinite(stats.norm):
            if self.scale and self.scale.back_off() and num_redos < self.config.max_redos:
                self.redone += 1
                return None
            return Outcome(stats, "the gradient is not finite, though the losses are")
        if stats.miscounted:
            if num_redos == 0:
                return None  # The next attempt uses the true counts.
            return Outcome(stats, "the losses' counts keep changing")
        if self.config.skip_above_norm and stats.norm > self.config.skip_above_norm:
            return Outcome(stats, f"the gradient's norm, {stats.norm:.3g}, is above the limit")
        return Outcome(stats, None)

    def prepare_gradients(self, outcome: Outcome) -> None:
        """Unscale the gradients for the optimizer, or clear them if the update is skipped."""
        if outcome.skip_reason:
            self.skipped += 1
            self.consecutive_skips += 1
            self.optimizer.zero_grad()
            return
        if all(parameter.grad is None for parameter in self.parameters.values()):
            raise UserError(
                f"No loss has a gradient for the {self.role}. Look for a detach() or a no_grad() "
                "between the network and its losses."
            )
        scale_gradients(self.parameters.values(), outcome.stats.rescale)
        self.consecutive_skips = 0
        if self.scale:
            self.scale.record_clean_update()

    def get_clipping(self, trainer_value: float | None, trainer_algorithm: Any) -> tuple[Any, Any]:
        """Return the clipping value and algorithm. The network's own override the Trainer's."""
        if self.config.clip_value:
            return self.config.clip_value, "value"
        if self.config.clip_norm is not None or self.config.clip_value is not None:
            return self.config.clip_norm or 0, "norm"  # A value of 0 disables clipping.
        return trainer_value, trainer_algorithm

    def state_dict(self) -> dict[str, Any]:
        """Return the state to save in a checkpoint."""
        return {
            "start_epoch": self.start_epoch,
            "skipped": self.skipped,
            "redone": self.redone,
            "scale": [self.scale.value, self.scale.clean_updates] if self.scale else None,
            "schedule_follows_run": self._schedule_follows_run,
            "optimizer": self.managed.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], resuming: bool) -> None:
        """Restore a saved state. The optimizer's part is used only when training is `resuming`."""
        self.start_epoch = state["start_epoch"]
        self.skipped = state["skipped"]
        self.redone = state["redone"]
        if self.scale and state["scale"]:
            self.scale.value, self.scale.clean_updates = state["scale"]
        if resuming:
            # A checkpoint without this key was trained with the schedule's `default_length`.
            self._schedule_follows_run = state.get("schedule_follows_run", False)
            self.managed.load_state_dict(state.get("optimizer", {}))
