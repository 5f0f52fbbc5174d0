"""The optimizers and learning rate schedulers of one call to `fit`.

The engine uses Lightning's manual optimization. This module restores what automatic optimization
would provide: it parses the result of `configure_optimizers`, clips gradients and steps schedulers.
"""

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
    TensorRef,
    TrainingModes,
    get_tensors,
    named_parameters,
    warn_about_eval_mode,
)
from lt_tts.engine.update import LossScale, Update
from lt_tts.errors import UserError, suggest_choice

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule

log = logging.getLogger(__name__)


class Optimization:
    """Sets up each network's optimizer, and keeps it in step with the module during a fit.

    Args:
        module: The module that is being trained.
        trainer: Its Trainer.
        trainer_patches: The patches through which this object is hooked into the Trainer.
    """

    def __init__(
        self, module: "EngineModule", trainer: Trainer, trainer_patches: patches.TrainerPatches
    ) -> None:
        self._module = module
        self._trainer = trainer
        self._updates = module._updates
        self._ranks = Ranks(trainer.world_size)
        self._ddp_options = patches.get_ddp_options(trainer)
        self._modes = TrainingModes()
        self._parameter_signature: list[int] | None = None
        self.schedulers = SchedulerStepper(trainer, self._updates)

        scaler = trainer_patches.detach_scaler()
        for update in self._updates:
            update.scale = LossScale.from_scaler(scaler) if scaler and scaler.is_enabled() else None
        trainer_patches.override_optimizer_setup(self._setup_optimizers)
        trainer_patches.disable_step_counting()
        trainer_patches.override_gradient_clipping(self._clip_gradients)
        trainer_patches.override_scheduler_stepping(self.schedulers.step)

    def start(self, last_step: int | None, steps_per_epoch: float) -> None:
        """Prepare for the first step. Call this after any checkpoint has been loaded."""
        modules = self._module._trained_modules()
        self._statistics = RunningStatistics(modules.values())
        self._parameter_signature = None
        for update in self._updates:
            update.managed.apply_changed_settings(self._has_scheduler(update))
            update.resolve_schedule(last_step, steps_per_epoch)
        self._refresh_parameters(modules)
        warn_about_eval_mode(modules)

    def begin_step(self) -> list[TensorRef]:
        """Handle newly frozen or unfrozen parameters, and return the running statistics."""
        modules = self._module._trained_modules()
        self._refresh_parameters(modules)
        return self._statistics.find(modules.values())

    def end_step(self, statistics: list[TensorRef]) -> None:
        """Synchronize the running statistics that `begin_step` returned."""
        if not self._updates[0].consecutive_skips:
            self._statistics.end_step(self._ranks)
        self.broadcast_statistics(statistics)

    def broadcast_statistics(self, statistics: list[TensorRef]) -> None:
        """Copy rank 0's running statistics to all ranks, unless DDP's options disable that."""
        if self._ranks.world_size == 1:
            return
        options = self._ddp_options
        if False not in (options.get("broadcast_buffers"), options.get("forward_sync_buffers")):
            self._ranks.broadcast(get_tensors(statistics))

    def apply_schedules(self, epoch: int) -> None:
        """Set each network's learning rate from its `Schedule`.

        A torch scheduler, including one that a callback installs, replaces the `Schedule`.
        """
        for update in self._updates:
            if not self._has_scheduler(update):
                update.apply_schedule(self._trainer.global_step, epoch)

    def _setup_optimizers(self) -> None:
        """Call `configure_optimizers`, and assign one of its optimizers to each network."""
        module = self._module
        module._apply_train_only()
        patches.configure_optimizers(self._trainer)
        optimizers = self._trainer.optimizers
        if len(optimizers) != len(self._updates):
            expected = ", then ".join(f"one for the {update.role}" for update in self._updates)
            raise UserError(
                f"configure_optimizers returned {len(optimizers)} optimizers. Return {expected}. "
                "Use parameter groups to give parts of a network their own settings."
            )
        for update, optimizer in zip(self._updates, optimizers, strict=True):
            update.managed.attach(optimizer, module._owned_parameters(update.role))
            if self._has_scheduler(update) and not update.config.schedule.is_constant:
                raise UserError(
                    f"The {update.role} has both a scheduler from configure_optimizers and a "
                    "`schedule` in its update settings. Remove the scheduler, or make the schedule "
                    "constant, with no warm-up."
                )
        self._setup_modes()

    def _setup_modes(self) -> None:
        """Put pretrained networks in train mode, and frozen batch norms in eval mode."""
        networks = self._module._networks()
        for submodule in self._module._trained_modules().values():
            if submodule in networks.values() or hasattr(type(submodule), "from_pretrained"):
                self._modes.train_if_in_eval_mode(submodule)
        for update in self._updates:
            if update.config.train_only is not None:
                self._modes.eval_frozen_batch_norms(networks[update.role])

    def _refresh_parameters(self, modules: dict[str, nn.Module]) -> None:
        """Update the optimizers, DDP and the modes if the set of trained parameters has changed."""
        if self._compute_parameter_signature(modules) == self._parameter_signature:
            return
        self._modes.train_unfrozen_modules()
        named = named_parameters(modules)
        for update in self._updates:
            update.managed.add_unfrozen_parameters(self._module._owned_parameters(update.role))
            update.set_parameters(named, self._ranks, self._ddp_options)
        self._module._check_parameters(named)
        self._parameter_signature = self._compute_parameter_signature(modules)

    def _compute_parameter_signature(self, modules: dict[str, nn.Module]) -> list[int]:
        """Return a value that changes if a parameter is frozen, unfrozen or given an optimizer."""
        signature = []
        for module in modules.values():
            for parameter in module._parameters.values():
                if parameter is not None and parameter.requires_grad:
                    signature.append(id(parameter))
        signature.extend(len(update.managed.parameters) for update in self._updates)
        return signature

    def _has_scheduler(self, update: Update) -> bool:
        configs = self._trainer.lr_scheduler_configs
        return any(config.scheduler.optimizer is update.optimizer for config in configs)

    def _clip_gradients(self, optimizer: Optimizer) -> None:
        """Call `configure_gradient_clipping` with the settings of the optimizer's network."""
        trainer = self._trainer
        for update in self._updates:
            if update.optimizer is optimizer:
                value, algorithm = update.get_clipping(
                    trainer.gradient_clip_val, trainer.gradient_clip_algorithm
                )
                patches.call_module_hook(
                    trainer,
                    "configure_gradient_clipping",
                    optimizer,
                    gradient_clip_val=value,
                    gradient_clip_algorithm=algorithm,
                )


class SchedulerStepper:
    """Steps the torch schedulers from `configure_optimizers`, as automatic optimization does.

    It respects each scheduler's `interval`, `frequency`, `monitor` and `strict`.

    Lightning saves a checkpoint before it steps `ReduceLROnPlateau` schedulers. The checkpoint
    therefore records the scheduler steps that are still due, and a resumed run takes them first.

    Args:
        trainer: The Trainer that holds the schedulers.
        updates: The update of each network.
    """

    def __init__(self, trainer: Trainer, updates: Sequence[Update]) -> None:
        self._trainer = trainer
        self._updates = updates
        # Maps "step" or "epoch" to the number of the batch or epoch whose plateau step is due.
        self._due: dict[str, int] = {}
        # The latest value of each monitored metric.
        self._monitored: dict[str, float] = {}
        # The `last_epoch` of each scheduler, by id, after this object last stepped it.
        self._step_counts: dict[int, object] = {}

    def start(self, saved_state: Mapping[str, Any] | None) -> None:
        """Reset for a new fit, and take the steps that were due when `saved_state` was saved."""
        self._step_counts.clear()
        self._due.clear()
        if not saved_state:
            return
        self._monitored = dict(saved_state["monitored"])
        for interval, number in saved_state["due"].items():
            for config in self._find_due_schedulers(interval, number, plateau=True):
                if config.monitor in self._monitored:
                    self._step_scheduler(config)

    def step(self, interval: str, plateau: bool) -> None:
        """Step the schedulers that are due.

        Args:
            interval: "step" or "epoch", depending on which has just ended.
            plateau: Whether to step the `ReduceLROnPlateau` schedulers instead of the others.
        """
        if interval == "step":
            number = self._trainer.fit_loop.batch_idx + 1
        else:
            number = self._trainer.current_epoch + 1
        if plateau:
            self._due.pop(interval, None)
            self._read_monitored_metrics()
        else:
            self._due[interval] = number
        for config in self._find_due_schedulers(interval, number, plateau):
            if not plateau or self._check_monitor(config):
                self._step_scheduler(config)

    def state_dict(self) -> dict[str, Any]:
        """Return the state that `start` needs to resume."""
        self._read_monitored_metrics()
        return {"due": dict(self._due), "monitored": dict(self._monitored)}

    def _find_due_schedulers(
        self, interval: str, number: int, plateau: bool
    ) -> list[LRSchedulerConfig]:
        # The scheduler of a discriminator that starts late waits for its first update.
        not_started = [update.optimizer for update in self._updates if update.start_epoch is None]
        return [
            config
            for config in self._trainer.lr_scheduler_configs
            if config.interval == interval
            and config.reduce_on_plateau == plateau
            and number % config.frequency == 0
            and config.scheduler.optimizer not in not_started
        ]

    def _read_monitored_metrics(self) -> None:
        metrics = self._trainer.callback_metrics
        for config in self._trainer.lr_scheduler_configs:
            if config.monitor and config.monitor in metrics:
                self._monitored[config.monitor] = float(metrics[config.monitor])

    def _check_monitor(self, config: LRSchedulerConfig) -> bool:
        """Return whether the monitored metric is available. If not, raise an error or warn."""
        if config.monitor in self._monitored:
            return True
        subject = f"{type(config.scheduler).__name__} monitors {config.monitor}, which"
        if config.strict:
            raise UserError(
                f"{subject} has not been logged. "
                f"{suggest_choice(config.monitor, self._trainer.callback_metrics)} To skip the "
                'scheduler until it has been, add "strict": False to its dict.'
            )
        log.warning("%s has not been logged yet, so it is skipped.", subject)
        return False

    def _step_scheduler(self, config: LRSchedulerConfig) -> None:
        scheduler = config.scheduler
        step_count = getattr(scheduler, "last_epoch", None)
        if self._step_counts.get(id(scheduler), step_count) != step_count:
            raise UserError(
                f"{type(scheduler).__name__} is stepped twice: the engine steps the schedulers "
                "that configure_optimizers returns. Remove your own call of its step()."
            )
        metric = self._monitored[str(config.monitor)] if config.reduce_on_plateau else None
        patches.call_module_hook(self._trainer, "lr_scheduler_step", scheduler, metric)
        self._step_counts[id(scheduler)] = getattr(scheduler, "last_epoch", None)
