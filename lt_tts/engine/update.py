"""One network's update: its optimizer, schedule, loss scale and clipping, and when to skip."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from lt_tts.engine.buffers import BufferSnapshot
from lt_tts.engine.gradients import Gradients, GradientStats, stored_gradients
from lt_tts.engine.loss_scale import LossScale
from lt_tts.engine.parameters import parameter_groups
from lt_tts.engine.ranks import GradientSync, Ranks
from lt_tts.engine.step_sync import StepSync
from lt_tts.engine.stopwatch import Stopwatch
from lt_tts.engine.terms import Losses, LossTable
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError, abridged

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    stats: GradientStats
    skipped_because: str | None


class Update:
    """Owns one network's optimizer. For each step, `attempt` gathers the gradients, `judge` decides
    whether to apply, redo or skip them, and `apply` steps. `role` is the network's name."""

    def __init__(
        self,
        role: str,
        network: nn.Module,
        optimizer: OptimizerFactory,
        config: UpdateConfig,
        table: LossTable,
        start_step: int = 0,
    ) -> None:
        if not callable(optimizer):
            raise UserError(
                f"The {role}'s optimizer must be a function of the parameters, such as "
                "functools.partial(torch.optim.Adam, lr=1e-4)."
            )
        self.role, self.network, self.config, self.table = role, network, config, table
        self.prefix = "" if role == "network" else f"{role}_"
        self.start_step = start_step
        self.start_epoch: int | None = None
        self.scale: LossScale | None = None
        self.skipped = self.skips_in_a_row = self.redone = 0
        self._make_optimizer = optimizer
        self._warned_of_unused = False
        parameter_groups(role, network, config)  # a bad pattern fails before anything else starts

    def build_optimizer(self) -> torch.optim.Optimizer:
        groups = parameter_groups(self.role, self.network, self.config)
        self.parameters = [p for p in self.network.parameters() if p.requires_grad]
        self.optimizer = self._make_optimizer(groups)
        if isinstance(self.optimizer, torch.optim.LBFGS):
            raise UserError("LBFGS evaluates the loss itself, which the engine cannot share out.")
        # Optimizers from outside torch may keep state among their settings.
        from_torch = type(self.optimizer).__module__.startswith("torch.optim")
        keys = self.optimizer.defaults if from_torch else ["lr"]
        self._configured = [{k: group[k] for k in keys} for group in self.optimizer.param_groups]
        return self.optimizer

    def start(
        self, ranks: Ranks, ddp_options: dict[str, Any], clip_norm: float, clip_value: float
    ) -> None:
        """Called once any checkpoint is loaded, with the Trainer's options."""
        for group, configured in zip(self.optimizer.param_groups, self._configured, strict=True):
            group.update(configured)  # today's settings outrank the checkpoint's
            for parameter in group["params"] if group.get("fused") else ():
                if "step" in (state := self.optimizer.state.get(parameter, {})):
                    state["step"] = state["step"].to(parameter.device)  # if it was saved unfused
        if self.config.clip_norm is not None or self.config.clip_value is not None:
            clip_norm, clip_value = self.config.clip_norm or 0, self.config.clip_value or 0
        self._clip_norm, self._clip_value = clip_norm, clip_value
        if self.config.unused_parameters:
            ddp_options = ddp_options | {"find_unused_parameters": True}
        self.sync = GradientSync(self.parameters, ranks, **ddp_options)

    def finish(self) -> None:
        self.__dict__.pop("sync", None)

    def attempt(self, micro_batches: int, previous: GradientStats | None) -> Gradients:
        scale = self.scale.value if self.scale else 1.0
        counts = previous.counts if previous else None
        return Gradients(self.table, self.sync, self.parameters, micro_batches, scale, counts)

    def check_all_parameters_used(self) -> None:
        finished = self.sync.finished()
        if finished and (self.config.unused_parameters or self._warned_of_unused):
            return
        named = self.network.named_parameters()
        unused = [name for name, p in named if p.requires_grad and p.grad is None]
        message = (
            f"Parameters of the {self.role} got no gradient: {abridged(unused) or 'various'}. "
            f"If that is meant, set unused_parameters in the {self.role}'s update settings."
        )
        if not finished:
            raise UserError(message)
        if 0 < len(unused) < len(self.parameters):
            log.warning(message)
        self._warned_of_unused = len(unused) < len(self.parameters)

    def judge(self, stats: GradientStats, redos: int) -> Outcome | None:
        """None asks for the update to be redone."""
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

    def apply(self, outcome: Outcome, step: int, epoch: int, step_optimizer: Callable) -> None:
        """`step_optimizer` runs even for a skipped update, with no gradients, to count the step."""
        if self.start_epoch is None:
            self.start_epoch = epoch
        factor = self.config.schedule.factor(step - self.start_step, epoch - self.start_epoch)
        for group, configured in zip(self.optimizer.param_groups, self._configured, strict=True):
            group["lr"] = configured["lr"] * factor
        if outcome.skipped_because:
            self.skipped += 1
            self.skips_in_a_row += 1
            self.optimizer.zero_grad()
        else:
            self.skips_in_a_row = 0
            self._unscale_and_clip(outcome.stats)
            if self.scale:
                self.scale.record_clean_update()
        step_optimizer()
        self.optimizer.zero_grad()

    def _unscale_and_clip(self, stats: GradientStats) -> None:
        gradients, factor = stored_gradients(self.parameters), stats.rescale
        if not gradients:
            raise UserError(
                f"No loss has a gradient for the {self.role}. Look for a detach() or a no_grad() "
                "between the network and its losses."
            )
        if self._clip_norm:
            factor *= min(1.0, self._clip_norm / (stats.norm + 1e-6))
        if factor != 1:
            torch._foreach_mul_(gradients, factor)
        if self._clip_value:
            torch._foreach_clamp_min_(gradients, -self._clip_value)
            torch._foreach_clamp_max_(gradients, self._clip_value)

    def state(self) -> dict[str, Any]:
        return {
            "start_epoch": self.start_epoch,
            "skipped": self.skipped,
            "redone": self.redone,
            "scale": [self.scale.value, self.scale.clean_updates] if self.scale else None,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.start_epoch = state["start_epoch"]
        self.skipped, self.redone = state["skipped"], state["redone"]
        if self.scale and state["scale"]:
            self.scale.value, self.scale.clean_updates = state["scale"]


def compute_gradients(
    updates: Sequence[Update],
    losses_of: Callable[[int], Sequence[Losses]],
    micro_batches: int,
    owner: nn.Module,
    step_sync: StepSync,
    stopwatch: Stopwatch,
) -> list[Outcome]:
    """Leave each network's gradient on its parameters, redoing those that overflow.

    `losses_of(i)` is one forward pass over micro-batch i, giving the losses of each update.
    """
    buffers = BufferSnapshot(owner)
    outcomes: dict[int, Outcome] = {}
    stats_by_update: dict[int, GradientStats] = {}

    def count_later(which: int) -> Iterator[Losses]:
        untouched = BufferSnapshot(owner)
        for index in range(1, micro_batches):
            with torch.no_grad():
                losses = losses_of(index)[which]
            yield losses
        untouched.restore()

    redos = 0
    while pending := [which for which in range(len(updates)) if which not in outcomes]:
        if redos:
            buffers.restore()
        attempts = {w: updates[w].attempt(micro_batches, stats_by_update.get(w)) for w in pending}
        for index in range(micro_batches):
            losses = losses_of(index)
            for which, attempt in attempts.items():
                later = partial(count_later, which)
                with stopwatch.part(f"{updates[which].prefix}backward"):
                    attempt.add(losses[which], later, keep_graph=which != pending[-1])
                if index == micro_batches - 1:
                    updates[which].check_all_parameters_used()
            del losses  # frees the graph before the next one is built
        for which, attempt in attempts.items():
            with stopwatch.part(f"{updates[which].prefix}optimizer"):
                stats_by_update[which] = attempt.read(step_sync)
            if outcome := updates[which].judge(stats_by_update[which], redos):
                outcomes[which] = outcome
        redos += 1
    if any(outcome.skipped_because for outcome in outcomes.values()):
        buffers.restore()
    return [outcomes[which] for which in range(len(updates))]
