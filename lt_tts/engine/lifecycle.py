"""Fits an engine module into Lightning's loops, and decides what is due after each step.

This is a callback so that a task can override Lightning's hooks without calling super().
"""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from lt_tts.artifacts.checkpoint import HEADER, Checkpoint
from lt_tts.engine import compatibility as unsupported
from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.compatibility import StockCheckpoints
from lt_tts.engine.distributed import Ranks, StepSync
from lt_tts.engine.loaders import Position, StepLoader
from lt_tts.engine.module_state import buffer_slots, tensors_of
from lt_tts.engine.optimization import Optimization
from lt_tts.engine.report import Scoring, TrainingReport, loss_figures, publish
from lt_tts.errors import UserError, require_whole

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule


class StepObserver(Callback):
    """Lightning runs the Trainer's callbacks before the module's; this hook follows them both."""

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Called once the engine has logged the step and decided what is due."""


@dataclass
class EngineState:
    """What a module keeps from one call of the Trainer to the next."""

    seed: int
    position: Position = field(default_factory=Position)


class Lifecycle(Callback):
    """Prepares the Trainer, tracks the place in the data, and schedules logging and validation."""

    def __init__(self, module: "EngineModule") -> None:
        self._module, self._state, self._trainer = module, module._engine_state, module.trainer
        self.patches = patches.TrainerPatches(self._trainer)
        self.patches.allow_accumulation_and_clipping()
        self.ranks = Ranks(1)
        self.report, self.step_sync = TrainingReport(), StepSync()
        self.evaluation = Scoring(module.score_metrics)
        self.evaluated_losses: dict[str, None] = {}  # names, in case no step has declared them yet
        self.interrupted = False  # by a signal: save at once, and leave the rest for the resume
        #: The batches that have arrived, until they make up a step.
        self.waiting: list[Any] = []
        # About the batch that has just been handled:
        self.reached_engine = self.stepped = self.ended_epoch = False
        self.is_final = self.validation_due = False
        self._validated_step = self._epoch_first_item = 0
        self._stock_checkpoints: StockCheckpoints | None = None
        self._resumed: dict[str, Any] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        require_whole("score_every_n_steps", self._module.score_every_n_steps or 0, 0)
        self.ranks = Ranks(trainer.world_size)
        unsupported.check_trainer(trainer)
        patches.save_atomically(trainer)
        self.patches.log_once_per_step()
        if stage != "fit":
            return
        unsupported.check_fit(trainer, self._module)
        self.patches.decide_validation_with(self._take_validation)
        self.optimization = Optimization(self._module, trainer, self.patches)
        self._stock_checkpoints = StockCheckpoints(trainer, self)
        self._state.position = Position(epoch=trainer.current_epoch)

    def join_tuner(self) -> None:
        """Lightning's Tuner replaces all callbacks while it trains, so this one adds itself."""
        callbacks = self._trainer.callbacks  # type: ignore[attr-defined]
        if self not in callbacks:
            callbacks.append(self)
            self.on_train_start(self._trainer, self._module)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if len(steps := set(self.ranks.gathered(trainer.global_step))) > 1:
            raise UserError(
                f"The ranks are at different steps ({sorted(steps)}). Keep the run folder on a "
                "file system that all machines share."
            )
        self._state.seed = self.ranks.gathered(self._state.seed)[0]  # the one that is saved
        position, resumed, self._resumed = self._state.position, self._resumed, {}
        if not trainer.fit_loop.restarting:
            position.epoch, position.items = trainer.current_epoch, 0
        if isinstance(trainer.train_dataloader, StepLoader):
            trainer.train_dataloader.start_from(position)
            if trainer.fit_loop.restarting:
                patches.set_batches_done(trainer, position.items)
        self.optimization.start(self.last_step(), self._steps_in(trainer.num_training_batches))
        self.optimization.schedulers.start(resumed.get("schedulers"))
        self.optimization.apply_schedules(position.epoch)
        self.report = TrainingReport()
        if resumed.get("interval"):
            self.report.load_state(resumed["interval"])
        self._validated_step, self._epoch_first_item = trainer.global_step, position.items
        self.is_final = self.validation_due = False
        if self._module.log_time_parts:
            self.report.stopwatch.start(pl_module.device)
            self.patches.time_the_loader(lambda: self.report.stopwatch.part("data_wait"))

    def last_step(self) -> int | None:
        """The step at which `max_steps` or `max_epochs` ends the run, if either does."""
        trainer, position = self._trainer, self._state.position
        limits = [trainer.max_steps if trainer.max_steps > 0 else math.inf]
        if trainer.max_epochs and trainer.max_epochs > 0:
            epochs_left = trainer.max_epochs - position.epoch
            steps_left = epochs_left * self._steps_in(trainer.num_training_batches)
            limits.append(trainer.global_step + steps_left - self._steps_in(position.items))
        return None if math.isinf(min(limits)) else int(min(limits))

    def _steps_in(self, batches: float) -> float:
        steps = batches / self._trainer.accumulate_grad_batches
        return steps if math.isinf(steps) else math.ceil(steps)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # The epoch before may have been cut short, by `on_train_batch_start` returning -1.
        self._state.position.epoch, self._state.position.items = trainer.current_epoch, 0
        self.waiting = []
        self.optimization.apply_schedules(trainer.current_epoch)
        self.optimization.share(self.optimization.begin_step())  # a callback may have set some

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch is None:  # Lightning skips training_step for it
            self.stepped = False
        elif not self.reached_engine:
            raise UserError(
                f"{type(pl_module).__name__}.training_step must return super().training_step(), "
                "which takes care of accumulation, precision and DDP. Compute your own losses in "
                "losses(), or for a GAN in generate() and generator_losses()."
            )
        self.reached_engine = False
        self._advance_position(batch_idx)
        step, epochs = trainer.global_step, self._state.position.epoch
        finished = step == trainer.max_steps or epochs == trainer.max_epochs
        stopping = patches.is_stopping_early(trainer)
        self.is_final = finished or stopping
        ends_with_validation = finished or (stopping and not self.interrupted)
        self.validation_due = (
            trainer.enable_validation
            and step > self._validated_step
            and (ends_with_validation or self._validation_scheduled(batch_idx))
        )
        log_steps = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (is_due := self.is_every(log_steps, self._module.log_every_n_epochs)) or self.is_final:
            self._publish_training(trainer, is_due)
        self._set_callback_metrics(self.report.take_step_losses(self._module._updates))
        if self.stepped:
            self.optimization.apply_schedules(epochs)
        if self.stepped or self.ended_epoch or self.is_final:
            for callback in trainer.callbacks:  # type: ignore[attr-defined]
                if isinstance(callback, StepObserver):
                    callback.after_step(trainer, pl_module)

    def _advance_position(self, batch_idx: int) -> None:
        trainer, position = self._trainer, self._state.position
        self.ended_epoch = trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches
        if self.ended_epoch:
            position.epoch, position.items = position.epoch + 1, 0
            self.report.end_epoch(whole=self._epoch_first_item == 0)
            self._epoch_first_item = 0
        elif not self.waiting:
            position.items = batch_idx + 1

    def is_every(self, n_steps: int | None, n_epochs: int | None) -> bool:
        """Whether the batch just handled completed a multiple of `n_steps` or of `n_epochs`."""
        step, epochs = self._trainer.global_step, self._state.position.epoch
        on_step = bool(n_steps and self.stepped and step % n_steps == 0)
        return on_step or bool(n_epochs and self.ended_epoch and epochs % n_epochs == 0)

    def _validation_scheduled(self, batch_idx: int) -> bool:
        trainer = self._trainer
        if (trainer.current_epoch + 1) % (trainer.check_val_every_n_epoch or 1) or self.waiting:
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
        return (batch_idx + 1) % stride < trainer.accumulate_grad_batches

    def _take_validation(self) -> bool:
        due, self.validation_due = self.validation_due, False
        if due:
            self._validated_step = self._trainer.global_step
        return due

    def _publish_training(self, trainer: Trainer, ends_interval: bool = False) -> None:
        if self.report.steps:
            figures = self.report.take(self._module._updates, ends_interval)
            self._set_callback_metrics(figures)
            publish(trainer, figures | {"epoch": trainer.current_epoch})

    def _set_callback_metrics(self, metrics: dict[str, float]) -> None:
        values = torch.tensor(list(metrics.values()), dtype=torch.float32)
        self._trainer.callback_metrics.update(zip(metrics, values.unbind(), strict=True))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._publish_training(trainer)
        self._release(trainer)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: Any) -> None:
        self._release(trainer)
        self.teardown(trainer, pl_module, "")

    def _release(self, trainer: Trainer) -> None:
        self.waiting = []
        for update in self._module._updates:
            update.finish()
        if isinstance(trainer.train_dataloader, StepLoader):
            trainer.train_dataloader.close()

    def teardown(self, trainer: Any, pl_module: LightningModule, stage: str) -> None:
        """Leave the Trainer as it was, for whichever module it is given next."""
        self.patches.undo()
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not self]

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.evaluation = Scoring(self._module.score_metrics)
        self._module._refresh_average()
        if average := self._module._average:  # each rank has measured them on its own batches
            self.ranks.broadcast(tensors_of(buffer_slots(average.ema.modules())))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        updates = self._module._updates
        updates[0].table.learn_names(self.evaluated_losses, self.ranks)
        means = self.evaluation.figures(self.ranks)
        figures = loss_figures("test" if trainer.testing else "val", means, updates)
        # The figures are already the same on all ranks; "max" keeps Lightning from changing them.
        pl_module.log_dict(figures, sync_dist=True, reduce_fx="max")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._stock_checkpoints:
            self._stock_checkpoints.after_validation()
        self.report.restart_clock()

    on_test_start = on_validation_start
    on_test_epoch_end = on_validation_epoch_end

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: Checkpoint
    ) -> None:
        self._module._save_engine_state(checkpoint)

    def training_state(self) -> dict[str, Any]:
        """The part of a checkpoint that only a resumed `fit` reads."""
        state: dict[str, Any] = {"interval": self.report.state()}
        if hasattr(self, "optimization"):
            state["schedulers"] = self.optimization.schedulers.state()
        return state

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: Checkpoint
    ) -> None:
        is_fitting = trainer.state.fn == "fit"
        if is_fitting and not trainer.optimizers:  # and not the Tuner, which restores later
            unsupported.check_resume(trainer)
        self._module._load_engine_state(checkpoint, resuming=is_fitting)
        if is_fitting:
            self._resumed = checkpoint[HEADER]["engine"]
            self._state.position = Position(**self._resumed["position"])
            patches.rewrite_progress(checkpoint, self._state.position)
