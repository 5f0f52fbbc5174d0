"""One network's update: its optimizer, schedule, loss scale and clipping, and when to skip."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from lt_tts.engine.distributed import GradientSync, Ranks
from lt_tts.engine.gradients import GradientStats, stored_gradients
from lt_tts.engine.optimizer import ManagedOptimizer, Named
from lt_tts.engine.terms import LossTable
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError, abridged

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    stats: GradientStats
    skipped_because: str | None


class Update:
    """The settings and state of one network's updates. `role` is the network's attribute name."""

    def __init__(
        self,
        role: str,
        optimizer: OptimizerFactory,
        config: UpdateConfig,
        table: LossTable,
        start_step: int = 0,
    ) -> None:
        self.role, self.config, self.table = role, config, table
        self.prefix = "" if role == "network" else f"{role}_"
        self.managed = ManagedOptimizer(role, optimizer, config)
        self.start_step = start_step
        self.start_epoch: int | None = None
        self.schedule = config.schedule
        self.scale: LossScale | None = None
        self.skipped = self.skips_in_a_row = self.redone = 0
        #: The rate of the first parameter group in the latest update.
        self.last_rate: float | None = None
        #: The optimizer's parameters that require a gradient, by name. Set while training.
        self.parameters: dict[str, nn.Parameter] = {}
        self.sync: GradientSync | None = None
        self._schedule_follows_run = True
        self._warned_of_unused = False

    @property
    def optimizer(self) -> Optimizer:
        return self.managed.optimizer

    def fit_schedule(self, last_step: int | None, steps_per_epoch: float) -> None:
        """Give a schedule that has no `length` the length of this network's part of the run."""
        schedule = self.config.schedule
        keeps_default = not self._schedule_follows_run and schedule.default_length is not None
        steps = None if last_step is None or keeps_default else last_step - self.start_step
        try:
            self.schedule = schedule.fitted(steps, steps_per_epoch)
        except UserError as error:
            raise UserError(f"The {self.role}'s schedule: {error}") from error

    def apply_schedule(self, step: int, epoch: int) -> None:
        """Set the learning rate of the update that follows `step` finished steps."""
        epochs = 0 if self.start_epoch is None else epoch - self.start_epoch
        factor = self.schedule.factor(max(0, step - self.start_step), epochs)
        self.managed.scale_learning_rate(factor)

    def set_parameters(self, named: Named, ranks: Ranks, ddp_options: Mapping[str, Any]) -> None:
        """Choose which of the module's parameters this update trains. Every rank must call this."""
        names = {parameter: name for name, parameter in named.items()}
        chosen = [p for p in self.managed.parameters if p.requires_grad and p in names]
        if list(map(id, chosen)) == list(map(id, self.parameters.values())):
            return
        self.finish()
        self.parameters = {names[parameter]: parameter for parameter in chosen}
        if self.config.unused_parameters:
            ddp_options = {**ddp_options, "find_unused_parameters": True}
        self.sync = GradientSync(chosen, ranks, **ddp_options) if chosen else None

    def finish(self) -> None:
        if self.sync:
            self.sync.close()
        self.sync, self.parameters = None, {}

    def check_all_parameters_used(self) -> None:
        finished = self.sync is None or self.sync.finished()
        if finished and (self.config.unused_parameters or self._warned_of_unused):
            return
        unused = [name for name, parameter in self.parameters.items() if parameter.grad is None]
        message = (
            f"Parameters of the {self.role} got no gradient: {abridged(unused) or 'various'}. "
            "Freeze those that should not train. If some batches do not use them, set "
            f"unused_parameters in the {self.role}'s update settings."
        )
        if not finished:
            raise UserError(message)
        if 0 < len(unused) < len(self.parameters):
            log.warning(message)
        self._warned_of_unused = len(unused) < len(self.parameters)

    def judge(self, stats: GradientStats, redos: int) -> Outcome | None:
        """Decide whether to apply or to skip a gradient. None asks for it to be computed again."""
        weighted = [name for name in self.table.names if self.table.weight(name)]
        broken = [name for name in weighted if not math.isfinite(stats.totals[name])]
        if stats.declined:
            return Outcome(stats, "the task returned no losses")
        if broken:
            return Outcome(stats, f"the loss {abridged(map(repr, broken))} is not finite")
        if not any(stats.counts[name] for name in weighted):
            return Outcome(stats, "no loss has both a weight and a count above 0")
        if not math.isfinite(stats.norm):
            if self.scale and self.scale.lower() and redos < self.config.max_redos:
                self.redone += 1
                return None
            return Outcome(stats, "the gradient is not finite, though the losses are")
        if stats.miscounted:
            return None if redos == 0 else Outcome(stats, "the losses' counts keep changing")
        if self.config.skip_above_norm and stats.norm > self.config.skip_above_norm:
            return Outcome(stats, f"the gradient's norm, {stats.norm:.3g}, is above the limit")
        return Outcome(stats, None)

    def prepare_gradients(self, outcome: Outcome) -> None:
        """Leave the true gradient on the parameters, or none if the update is skipped."""
        if outcome.skipped_because:
            self.skipped += 1
            self.skips_in_a_row += 1
            self.optimizer.zero_grad()
            return
        gradients = stored_gradients(self.parameters.values())
        if not gradients:
            raise UserError(
                f"No loss has a gradient for the {self.role}. Look for a detach() or a no_grad() "
                "between the network and its losses."
            )
        if outcome.stats.rescale != 1:
            torch._foreach_mul_(gradients, outcome.stats.rescale)
        self.skips_in_a_row = 0
        if self.scale:
            self.scale.record_clean_update()

    def clipping(self, trainer_value: float | None, trainer_algorithm: Any) -> tuple[Any, Any]:
        """`gradient_clip_val` and `gradient_clip_algorithm`: this network's, or the Trainer's."""
        if self.config.clip_value:
            return self.config.clip_value, "value"
        if self.config.clip_norm is not None or self.config.clip_value is not None:
            return self.config.clip_norm or 0, "norm"
        return trainer_value, trainer_algorithm

    def state(self) -> dict[str, Any]:
        return {
            "start_epoch": self.start_epoch,
            "skipped": self.skipped,
            "redone": self.redone,
            "scale": [self.scale.value, self.scale.clean_updates] if self.scale else None,
            "schedule_follows_run": self._schedule_follows_run,
            "optimizer": self.managed.state(),
        }

    def load_state(self, state: Mapping[str, Any], resuming: bool) -> None:
        self.start_epoch = state["start_epoch"]
        self.skipped, self.redone = state["skipped"], state["redone"]
        if self.scale and state["scale"]:
            self.scale.value, self.scale.clean_updates = state["scale"]
        if resuming:
            # A checkpoint without this key was trained on its recipe's own length.
            self._schedule_follows_run = state.get("schedule_follows_run", False)
            self.managed.load_state(state.get("optimizer", {}))


# The fp16 loss scale of one network.


@dataclass
class LossScale:
    """GradScaler's policy, without its one-unscale-per-step rule, which forbids a redo."""

    value: float
    growth: float
    backoff: float
    growth_interval: int
    clean_updates: int = 0

    @classmethod
    def like(cls, scaler: GradScaler) -> "LossScale":
        return cls(
            scaler.get_scale(),
            scaler.get_growth_factor(),
            scaler.get_backoff_factor(),
            scaler.get_growth_interval(),
        )

    def lower(self) -> bool:
        """False at the floor: a gradient that is not finite there is no overflow."""
        self.clean_updates = 0
        if self.value * self.backoff < 2**-14:
            return False
        self.value *= self.backoff
        return True

    def record_clean_update(self) -> None:
        self.clean_updates += 1
        if self.clean_updates >= self.growth_interval:
            self.clean_updates = 0
            self.value = min(self.value * self.growth, 2.0**60)
