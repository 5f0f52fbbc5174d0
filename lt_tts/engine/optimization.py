"""The optimizers of one `fit`: which parameters each trains, its rate and its clipping."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lightning.pytorch import Trainer
from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch import nn
from torch.optim import Optimizer

from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.distributed import Ranks
from lt_tts.engine.module_state import (
    RunningStatistics,
    Slot,
    TrainingModes,
    named_parameters,
    tensors_of,
    warn_of_eval_mode,
)
from lt_tts.engine.update import LossScale, Update
from lt_tts.errors import UserError, suggestion

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule


class Optimization:
    """Does for each network what automatic optimization does for a module's one optimizer."""

    def __init__(
        self, module: "EngineModule", trainer: Trainer, patched: patches.TrainerPatches
    ) -> None:
        self._module, self._trainer, self._updates = module, trainer, module._updates
        self._ranks = Ranks(trainer.world_size)
        self._ddp_options = patches.ddp_options(trainer)
        self._modes = TrainingModes()
        self._trained: list[int] | None = None
        self.schedulers = SchedulerStepper(trainer, self._updates)
        scaler = patched.take_scaler()
        for update in self._updates:
            update.scale = LossScale.like(scaler) if scaler and scaler.is_enabled() else None
        patched.set_up_optimizers_with(self._set_up)
        patched.stop_counting_optimizer_steps()
        patched.clip_with(self._clip)
        patched.step_schedulers_with(self.schedulers)

    def start(self, last_step: int | None, steps_per_epoch: float) -> None:
        """Called once any checkpoint has been loaded."""
        modules = self._module._trained_modules()
        self._statistics = RunningStatistics(modules.values())
        self._trained = None
        for update in self._updates:
            update.managed.start(self._has_scheduler(update))
            update.fit_schedule(last_step, steps_per_epoch)
        self._follow_parameters(modules)
        warn_of_eval_mode(modules)

    def begin_step(self) -> list[Slot]:
        """Follow any freezing or unfreezing, and return the module's running statistics."""
        modules = self._module._trained_modules()
        self._follow_parameters(modules)
        return self._statistics.slots(modules.values())

    def end_step(self, statistics: list[Slot]) -> None:
        if not self._updates[0].skips_in_a_row:
            self._statistics.end_step(self._ranks)
        self.share(statistics)

    def share(self, statistics: list[Slot]) -> None:
        """Give every rank the first rank's statistics, as DDP does unless it is told not to."""
        options = self._ddp_options
        if self._ranks.count == 1:
            return
        if False not in (options.get("broadcast_buffers"), options.get("forward_sync_buffers")):
            self._ranks.broadcast(tensors_of(statistics))

    def apply_schedules(self, epoch: int) -> None:
        """A torch scheduler that a callback installs takes the place of a `Schedule`."""
        for update in self._updates:
            if not self._has_scheduler(update):
                update.apply_schedule(self._trainer.global_step, epoch)

    def _set_up(self) -> None:
        module = self._module
        module._apply_train_only()
        patches.configure_optimizers(self._trainer)
        optimizers = self._trainer.optimizers
        if len(optimizers) != len(self._updates):
            expected = ", then ".join(f"one for the {update.role}" for update in self._updates)
            raise UserError(
                f"configure_optimizers returned {len(optimizers)} optimizers. Return {expected}. "
                "Parameter groups give parts of a network settings of their own."
            )
        for update, optimizer in zip(self._updates, optimizers, strict=True):
            update.managed.attach(optimizer, module._owned_parameters(update.role))
            if self._has_scheduler(update) and not update.config.schedule.is_constant:
                raise UserError(
                    f"The {update.role} has both a scheduler from configure_optimizers and a "
                    "`schedule` in its update settings. Remove the scheduler, or make the schedule "
                    "constant, with no warm-up."
                )
        networks = module._networks()
        for part in module._trained_modules().values():
            if part in networks.values() or hasattr(type(part), "from_pretrained"):
                self._modes.train_if_in_eval_mode(part)
        for update in self._updates:
            if update.config.train_only is not None:
                self._modes.hold_frozen_batch_norms(networks[update.role])

    def _follow_parameters(self, modules: dict[str, nn.Module]) -> None:
        if self._describe_trained(modules) == self._trained:
            return
        self._modes.release_unfrozen()
        named = named_parameters(modules)
        for update in self._updates:
            update.managed.take_in_unfrozen(self._module._owned_parameters(update.role))
            update.set_parameters(named, self._ranks, self._ddp_options)
        self._module._check_parameters(named)
        self._trained = self._describe_trained(modules)

    def _describe_trained(self, modules: dict[str, nn.Module]) -> list[int]:
        """A value that changes when a parameter is frozen, unfrozen or added to an optimizer."""
        trained = [
            id(parameter)
            for module in modules.values()
            for parameter in module._parameters.values()
            if parameter is not None and parameter.requires_grad
        ]
        return [*trained, *(len(update.managed.parameters) for update in self._updates)]

    def _has_scheduler(self, update: Update) -> bool:
        configs = self._trainer.lr_scheduler_configs
        return any(config.scheduler.optimizer is update.optimizer for config in configs)

    def _clip(self, optimizer: Optimizer) -> None:
        trainer = self._trainer
        for update in self._updates:
            if update.optimizer is optimizer:
                value, algorithm = update.clipping(
                    trainer.gradient_clip_val, trainer.gradient_clip_algorithm
                )
                patches.call_module_hook(
                    trainer,
                    "configure_gradient_clipping",
                    optimizer,
                    gradient_clip_val=value,
                    gradient_clip_algorithm=algorithm,
                )


# Stepping the torch schedulers from `configure_optimizers`, as automatic optimization does.

log = logging.getLogger(__name__)


class SchedulerStepper:
    """Follows each scheduler's `interval`, `frequency`, `monitor` and `strict`.

    Lightning saves a checkpoint before it steps the plateau schedulers. The checkpoint therefore
    records the steps that are still due, and a resume takes them.
    """

    def __init__(self, trainer: Trainer, updates: Sequence[Update]) -> None:
        self._trainer, self._updates = trainer, updates
        self._due: dict[str, int] = {}  # by interval: the batch or epoch that has just ended
        self._monitored: dict[str, float] = {}
        self._step_counts: dict[int, object] = {}

    def start(self, saved: Mapping[str, Any] | None) -> None:
        self._step_counts.clear()
        self._due.clear()
        if saved:
            self._monitored = dict(saved["monitored"])
            for interval, number in saved["due"].items():
                for config in self._configs(interval, number, plateau=True):
                    if config.monitor in self._monitored:
                        self._step(config)

    def __call__(self, interval: str, plateau: bool) -> None:
        trainer = self._trainer
        number = 1 + (trainer.fit_loop.batch_idx if interval == "step" else trainer.current_epoch)
        if plateau:
            self._due.pop(interval, None)
            self._read_monitored()
        else:
            self._due[interval] = number
        for config in self._configs(interval, number, plateau):
            if not plateau or self._has_monitored(config):
                self._step(config)

    def state(self) -> dict[str, Any]:
        self._read_monitored()
        return {"due": dict(self._due), "monitored": dict(self._monitored)}

    def _configs(self, interval: str, number: int, plateau: bool) -> list[LRSchedulerConfig]:
        """A discriminator's scheduler waits for the discriminator's first update."""
        waiting = [update.optimizer for update in self._updates if update.start_epoch is None]
        return [
            config
            for config in self._trainer.lr_scheduler_configs
            if (config.interval, config.reduce_on_plateau) == (interval, plateau)
            and number % config.frequency == 0
            and config.scheduler.optimizer not in waiting
        ]

    def _read_monitored(self) -> None:
        for config in self._trainer.lr_scheduler_configs:
            if config.monitor and config.monitor in self._trainer.callback_metrics:
                self._monitored[config.monitor] = float(
                    self._trainer.callback_metrics[config.monitor]
                )

    def _has_monitored(self, config: LRSchedulerConfig) -> bool:
        if config.monitor in self._monitored:
            return True
        problem = f"{type(config.scheduler).__name__} monitors {config.monitor}, which"
        if config.strict:
            raise UserError(
                f"{problem} has not been logged. "
                f"{suggestion(config.monitor, self._trainer.callback_metrics)} To skip the "
                'scheduler until it has been, add "strict": False to its dict.'
            )
        log.warning("%s has not been logged yet, so it is skipped.", problem)
        return False

    def _step(self, config: LRSchedulerConfig) -> None:
        scheduler = config.scheduler
        count = getattr(scheduler, "last_epoch", None)
        if self._step_counts.get(id(scheduler), count) != count:
            raise UserError(
                f"{type(scheduler).__name__} is stepped twice: the engine steps the schedulers "
                "that configure_optimizers returns. Remove your own call of its step()."
            )
        metric = self._monitored[str(config.monitor)] if config.reduce_on_plateau else None
        patches.call_module_hook(self._trainer, "lr_scheduler_step", scheduler, metric)
        self._step_counts[id(scheduler)] = getattr(scheduler, "last_epoch", None)
