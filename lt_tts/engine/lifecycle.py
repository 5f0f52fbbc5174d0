"""Fits an engine module into Lightning's loops, and decides what is due after each step.

This is a callback so that a task can override Lightning's loop hooks without calling super().
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.loaders import Position, StepLoader
from lt_tts.engine.loss_scale import LossScale
from lt_tts.engine.parameters import hold_frozen_statistics
from lt_tts.engine.ranks import Ranks
from lt_tts.engine.report import TrainingReport, loss_figures, publish
from lt_tts.engine.scoring import Scoring
from lt_tts.engine.step_sync import StepSync
from lt_tts.engine.update import Update
from lt_tts.errors import UserError, require_whole


class StepObserver(Callback):
    """Lightning runs the Trainer's callbacks before the module's; this hook follows them both."""

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Called once the engine has logged the step and decided what is due."""


@dataclass
class EngineState:
    """What a module and its `Lifecycle` both read and change."""

    seed: int
    updates: list[Update]  # the first is the one whose steps are counted
    position: Position = field(default_factory=Position)
    waiting: list[Any] = field(default_factory=list)  # loader items, until they make up a step
    interval: dict | None = None  # the logging interval that a checkpoint was saved in


class Lifecycle(Callback):
    """Prepares the Trainer, tracks the place in the data, and schedules logging and validation."""

    def __init__(self, module: Any, state: EngineState, refresh_average: Callable) -> None:
        self._module, self._state, self._refresh_average = module, state, refresh_average
        self._restore_settings = patches.hide_refused_settings(module.trainer)
        self.ranks = Ranks(1)
        self.report, self.step_sync = TrainingReport(), StepSync()
        self.evaluation = Scoring(module.score_metrics)
        self.evaluated_losses: dict[str, None] = {}  # names, in case no step has declared them yet
        self.interrupted = False  # by a signal: save at once, and leave the rest for the resume
        # About the loader item that has just been handled:
        self.stepped = self.ended_epoch = self.is_final = self.validation_due = False
        self._validated_step = self._epoch_first_item = 0

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._restore_settings()
        require_whole("score_every_n_steps", self._module.score_every_n_steps or 0, 0)
        self.ranks = Ranks(trainer.world_size)
        patches.require_supported_strategy(trainer)
        if trainer.precision in ("16-true", "bf16-true"):
            raise UserError(
                f"precision={trainer.precision} would round the data, and lose small updates of "
                f"the weights. Use {trainer.precision.replace('true', 'mixed')}."
            )
        patches.save_atomically(trainer)
        patches.log_at_global_step(trainer)
        if stage != "fit":
            return
        patches.decide_validation_with(trainer, self._take_validation)
        scaler = patches.take_scaler(trainer)
        for update in self._state.updates:
            update.scale = LossScale.like(scaler) if scaler and scaler.is_enabled() else None
        if trainer.global_step == 0:
            self._state.position = Position()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        patches.remove_stock_ddp(trainer, pl_module)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if len(steps := set(self.ranks.gathered(trainer.global_step))) > 1:
            raise UserError(
                f"The ranks are at different steps ({sorted(steps)}). Keep the run folder on a "
                "file system that all machines share."
            )
        self._state.seed = self.ranks.gathered(self._state.seed)[0]  # the one that is saved
        clipping = trainer.gradient_clip_val or 0
        by_value = trainer.gradient_clip_algorithm == "value"
        for update in self._state.updates:
            norm, value = (0, clipping) if by_value else (clipping, 0)
            update.start(self.ranks, patches.ddp_options(trainer), clip_norm=norm, clip_value=value)
            hold_frozen_statistics(update.network)
        position = self._state.position
        if isinstance(loader := trainer.train_dataloader, StepLoader):
            # A resume with another batch size or number of ranks goes on from the same example.
            examples = position.items * (position.examples_per_item or 0)
            position.examples_per_item = loader.examples_per_step
            position.items = min(examples // loader.examples_per_step, len(loader) - 1)
            patches.set_items_done(trainer, position.items)
        self._state.waiting.clear()
        if self._state.interval:
            self.report.load_state(self._state.interval)
            self._state.interval = None
        self._validated_step, self._epoch_first_item = trainer.global_step, position.items
        if self._module.log_time_parts:
            self.report.stopwatch.start(pl_module.device)
            patches.time_the_loader(trainer, lambda: self.report.stopwatch.part("data_wait"))
        self.report.restart_clock()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        position, step = self._state.position, trainer.global_step
        self.stepped = not self._state.waiting
        self.ended_epoch = trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches
        if self.ended_epoch:
            position.epoch, position.items = position.epoch + 1, 0
            self.report.end_epoch(whole=self._epoch_first_item == 0)
            self._epoch_first_item = 0
        elif self.stepped:
            position.items = batch_idx + 1
        finished = step == trainer.max_steps or position.epoch == trainer.max_epochs
        stopping = patches.is_stopping_early(trainer)
        self.is_final = finished or stopping
        self.validation_due = (
            trainer.enable_validation
            and step > self._validated_step
            and (
                finished
                or (stopping and not self.interrupted)
                or self._validation_scheduled(batch_idx)
            )
        )
        patches.align_logging_interval(trainer)
        log_steps = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (is_due := self.is_every(log_steps, self._module.log_every_n_epochs)) or self.is_final:
            self._publish_training(trainer, is_due)
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, StepObserver):
                callback.after_step(trainer, pl_module)

    def is_every(self, n_steps: int | None, n_epochs: int | None) -> bool:
        """Whether the item just handled completed a multiple of `n_steps` or of `n_epochs`."""
        step, epochs = self._module.trainer.global_step, self._state.position.epoch
        on_step = bool(n_steps and self.stepped and step % n_steps == 0)
        return on_step or bool(n_epochs and self.ended_epoch and epochs % n_epochs == 0)

    def _validation_scheduled(self, batch_idx: int) -> bool:
        trainer = self._module.trainer
        if (trainer.current_epoch + 1) % (trainer.check_val_every_n_epoch or 1) or not self.stepped:
            return False
        if (elapsed := patches.validation_time_elapsed(trainer)) is not None:
            return trainer.strategy.broadcast(elapsed)
        interval: Any = trainer.val_check_interval
        if isinstance(interval, int):
            return self.is_every(interval, None)
        if interval == 1 or self.ended_epoch:
            return self.ended_epoch
        # A share of the epoch: due at the first step that reaches each multiple of it.
        stride = max(1, int(trainer.num_training_batches * interval))
        grouped = isinstance(trainer.train_dataloader, StepLoader)
        return (batch_idx + 1) % stride < (1 if grouped else trainer.accumulate_grad_batches)

    def _take_validation(self) -> bool:
        due, self.validation_due = self.validation_due, False
        if due:
            self._validated_step = self._module.trainer.global_step
        return due

    def _publish_training(self, trainer: Trainer, ends_interval: bool = False) -> None:
        if self.report.steps:
            figures = self.report.take(self._state.updates, ends_interval)
            trainer.callback_metrics.update({k: torch.tensor(float(v)) for k, v in figures.items()})
            publish(trainer, figures | {"epoch": trainer.current_epoch})

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._publish_training(trainer)
        self._release(trainer)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: Any) -> None:
        self._restore_settings()
        self._release(trainer)

    def _release(self, trainer: Trainer) -> None:
        for update in self._state.updates:
            update.finish()
        if isinstance(trainer.train_dataloader, StepLoader):
            trainer.train_dataloader.close()

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.evaluation = Scoring(self._module.score_metrics)
        self._refresh_average()
        self.ranks.share_buffers(pl_module)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._state.updates[0].table.learn_names(self.evaluated_losses, self.ranks)
        means = self.evaluation.figures(self.ranks)
        figures = loss_figures("test" if trainer.testing else "val", means, self._state.updates)
        # The figures are already the same on all ranks; "max" keeps Lightning from changing them.
        pl_module.log_dict(figures, sync_dist=True, reduce_fx="max")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.report.restart_clock()

    on_test_start = on_validation_start
    on_test_epoch_end = on_validation_epoch_end
