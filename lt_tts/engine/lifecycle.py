"""The callback that connects an engine module to Lightning's loops.

This logic is in a callback, and not in the module's hooks, so that a task can override those hooks
without calling super().
"""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import CombinedLoader

from lt_tts.artifacts.checkpoint import HEADER, Checkpoint
from lt_tts.engine import compatibility
from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.bad_samples import BadSamples, BadSampleSync
from lt_tts.engine.corpus_evaluation import CorpusEvaluation
from lt_tts.engine.distributed import Ranks
from lt_tts.engine.loaders import Position, StepLoader
from lt_tts.engine.module_state import find_buffers, get_tensors
from lt_tts.engine.optimization import Optimization
from lt_tts.engine.replay import ReplayedBatches, can_save_position
from lt_tts.engine.report import EvaluationReport, TrainingReport, format_losses, log_metrics
from lt_tts.errors import UserError, require_whole

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule


class StepObserver(Callback):
    """A callback with an extra hook, `after_step`.

    Lightning calls the Trainer's callbacks before `Lifecycle`, so in their `on_train_batch_end` the
    step has not been logged yet, and it is not known whether a validation follows.
    """

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Called after the engine has logged a step and decided whether to validate."""


@dataclass
class EngineState:
    """The state that a module keeps between calls to the Trainer.

    Args:
        seed: The seed from which the seed of every step is derived.
        position: The position in the training data.
    """

    seed: int
    position: Position = field(default_factory=Position)


class Lifecycle(Callback):
    """Patches the Trainer, tracks the position in the data, and schedules logging and validation.

    A new instance is created for every call to `fit`, `validate`, `test` or `predict`.

    Args:
        module: The module, which must be attached to a Trainer.
    """

    def __init__(self, module: "EngineModule") -> None:
        self._module = module
        self._state = module._engine_state
        self._trainer = module.trainer
        self.patches = patches.TrainerPatches(self._trainer)
        self.patches.allow_accumulation_and_clipping()
        self.ranks = Ranks(1)
        self.step_sync = BadSampleSync()
        self.report = TrainingReport()
        self.evaluation = EvaluationReport(module.score_metrics)
        self.corpus_evaluation = CorpusEvaluation(module)
        #: The loss names seen in evaluation, as an ordered set. They are needed if a task declares
        #: no names and is evaluated before its first training step.
        self.evaluation_loss_names: dict[str, None] = {}
        #: The batches that have arrived for the next step.
        self.pending_batches: list[Any] = []
        #: Whether a signal or an error is stopping the run, which then saves without validating.
        self.interrupted = False

        # These attributes describe the most recent training batch.
        #: Whether the engine's `training_step` received the batch.
        self.training_step_called = False
        #: Whether the batch completed a step.
        self.stepped = False
        #: Whether the batch was the last of its epoch.
        self.ended_epoch = False
        #: Whether the batch was the last of the run.
        self.is_final = False
        #: Whether a validation follows the batch.
        self.validation_due = False

        self._last_validated_step = 0
        self._first_batch_of_epoch = 0  # This is above 0 after resuming in the middle of an epoch.
        self._checkpoint_adapter: compatibility.ModelCheckpointAdapter | None = None
        self._resumed_state: dict[str, Any] = {}
        self._bad_samples: BadSamples | None = None
        self._final_error: UserError | None = None

    # Setup and teardown

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Check the Trainer's settings, and install the patches that `stage` needs."""
        require_whole("score_every_n_steps", self._module.score_every_n_steps or 0, 0)
        self.ranks = Ranks(trainer.world_size)
        compatibility.check_trainer(trainer)
        patches.enable_atomic_saving(trainer)
        self.patches.log_once_per_step()
        self.patches.before_loading_weights(self._module._restore_base_weights)
        if stage != "fit":
            return
        compatibility.check_fit(trainer, self._module)
        self.patches.override_validation_check(self._consume_validation_due)
        self.patches.wrap_training_batches(self._make_resumable)
        self.optimization = Optimization(self._module, trainer, self.patches)
        self._checkpoint_adapter = compatibility.ModelCheckpointAdapter(trainer, self)
        self._state.position = Position(epoch=trainer.current_epoch)

    def reattach(self) -> None:
        """Add this callback to the Trainer again, if Lightning's Tuner has replaced it."""
        callbacks = self._trainer.callbacks  # type: ignore[attr-defined]
        if self not in callbacks:
            callbacks.append(self)
            self.on_train_start(self._trainer, self._module)

    def teardown(self, trainer: Any, pl_module: LightningModule, stage: str) -> None:
        """Undo all changes to the Trainer, so that it can be used with another module."""
        self.patches.undo()
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not self]

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: Any) -> None:
        """Clean up, since Lightning calls neither `on_train_end` nor `teardown` after an error."""
        self._release_resources(trainer)
        self.teardown(trainer, pl_module, "")

    def _release_resources(self, trainer: Trainer) -> None:
        self.pending_batches = []
        for update in self._module._updates:
            update.release_parameters()
        if isinstance(trainer.train_dataloader, StepLoader):
            trainer.train_dataloader.close()

    # Training

    def _make_resumable(self, loaders: CombinedLoader) -> Any:
        if can_save_position(loaders):
            return loaders
        trainer = self._trainer
        position = self._state.position
        has_steps_left = not 0 <= trainer.max_steps <= trainer.global_step
        is_resuming = trainer.fit_loop.restarting and has_steps_left
        used_batches = position.items if is_resuming else 0
        seed = self.ranks.all_gather(self._state.seed)[0]
        return ReplayedBatches(loaders, trainer, seed, position.epoch, used_batches)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Position the loader and start the optimizers, from a checkpoint if one was loaded."""
        steps = set(self.ranks.all_gather(trainer.global_step))
        if len(steps) > 1:
            raise UserError(
                f"The ranks are at different steps ({sorted(steps)}). Keep the run folder on a "
                "file system that all machines share."
            )
        # All ranks use the seed of rank 0, because that is the one saved in checkpoints.
        self._state.seed = self.ranks.all_gather(self._state.seed)[0]
        resumed_state = self._resumed_state
        self._resumed_state = {}

        position = self._state.position
        if not trainer.fit_loop.restarting:
            position.start_epoch(trainer.current_epoch)
        loader = trainer.train_dataloader
        if isinstance(loader, StepLoader):
            loader.start_from(position)
            if trainer.fit_loop.restarting:
                patches.set_batch_progress(trainer, position.items)
            if trainer.is_global_zero:
                loader.log_mixture()
            self._bad_samples = loader.bad_samples
            if "bad_samples" in resumed_state:
                self._bad_samples.restore(
                    resumed_state["bad_samples"], self.ranks, loader.is_readable
                )

        self.optimization.start(self.last_step(), self._count_steps(trainer.num_training_batches))
        self.optimization.schedulers.start(resumed_state.get("schedulers"))
        self.optimization.apply_schedules(position.epoch)

        self.report = TrainingReport()
        if resumed_state.get("interval"):
            self.report.load_state_dict(resumed_state["interval"])
        self._last_validated_step = trainer.global_step
        self._first_batch_of_epoch = position.items
        self.is_final = False
        self.validation_due = False
        if self._module.log_time_parts:
            self.report.stopwatch.start(pl_module.device)
            self.patches.time_data_loading(lambda: self.report.stopwatch.measure("data_wait"))

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Reset the position, and apply the learning rate schedules for the new epoch."""
        # The previous epoch may have been cut short, by `on_train_batch_start` returning -1.
        self._state.position.start_epoch(trainer.current_epoch)
        self.pending_batches = []
        self.optimization.apply_schedules(trainer.current_epoch)
        # A callback may have changed the running statistics since the last step.
        self.optimization.broadcast_statistics(self.optimization.begin_step())

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        """Let the step tell the other ranks if the loader has found a new bad sample."""
        self.step_sync.found_here = bool(self._bad_samples and self._bad_samples.unshared)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Advance the position, decide whether to validate, log, and set the next learning rate."""
        if batch is None:  # Lightning does not call `training_step` for such a batch.
            self.stepped = False
        elif not self.training_step_called:
            raise UserError(
                f"{type(pl_module).__name__}.training_step must return super().training_step(), "
                "which takes care of accumulation, precision and DDP. Compute your own losses in "
                "losses(), or for a GAN in generate() and generator_losses()."
            )
        self.training_step_called = False
        self._advance_position(batch_idx)
        if self._bad_samples and self.stepped and self.step_sync.found_on_any_rank:
            self._bad_samples.share(self.ranks, is_logging=trainer.is_global_zero)
            self._final_error = self._bad_samples.find_error()
            if self._final_error:
                self.interrupt()

        step = trainer.global_step
        epoch = self._state.position.epoch
        reached_limit = step == trainer.max_steps or epoch == trainer.max_epochs
        stopping_early = patches.is_stopping_early(trainer)
        self.is_final = reached_limit or stopping_early
        needs_final_validation = reached_limit or (stopping_early and not self.interrupted)
        self.validation_due = (
            trainer.enable_validation
            and step > self._last_validated_step
            and (needs_final_validation or self._is_validation_scheduled(batch_idx))
        )

        log_every_n_steps = trainer.log_every_n_steps  # type: ignore[attr-defined]
        logging_due = self.ended_interval(log_every_n_steps, self._module.log_every_n_epochs)
        if logging_due or self.is_final:
            self._log_training_metrics(trainer, end_interval=logging_due)
        self._set_callback_metrics(self.report.pop_step_losses(self._module._updates))

        if self.stepped:
            self.optimization.apply_schedules(epoch)
        if self.stepped or self.ended_epoch or self.is_final:
            for callback in trainer.callbacks:  # type: ignore[attr-defined]
                if isinstance(callback, StepObserver):
                    callback.after_step(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Log the steps that have not been logged, and release DDP and the loader's workers."""
        self._log_training_metrics(trainer, end_interval=False)
        self._release_resources(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Raise the error that stopped the run, now that its last step is saved."""
        if self._final_error:
            raise self._final_error

    def interrupt(self) -> None:
        """Stop after the step that has just ended, whatever the Trainer's minimum length is."""
        self.interrupted = True
        self._trainer.should_stop = True
        self._trainer.fit_loop.min_epochs = None
        self._trainer.fit_loop.epoch_loop.min_steps = None

    def last_step(self) -> int | None:
        """Return the step at which `max_steps` or `max_epochs` ends the run, or None."""
        trainer = self._trainer
        position = self._state.position
        limit = trainer.max_steps if trainer.max_steps > 0 else math.inf
        if trainer.max_epochs and trainer.max_epochs > 0:
            epochs_left = trainer.max_epochs - position.epoch
            steps_per_epoch = self._count_steps(trainer.num_training_batches)
            steps_left = epochs_left * steps_per_epoch - self._count_steps(position.items)
            limit = min(limit, trainer.global_step + steps_left)
        return None if math.isinf(limit) else int(limit)

    def ended_interval(self, every_n_steps: int | None, every_n_epochs: int | None) -> bool:
        """Return whether the most recent batch completed a multiple of either interval."""
        if every_n_steps and self.stepped and self._trainer.global_step % every_n_steps == 0:
            return True
        if every_n_epochs and self.ended_epoch:
            return self._state.position.epoch % every_n_epochs == 0
        return False

    def _count_steps(self, num_batches: float) -> float:
        """Return the number of steps in `num_batches` batches, which may be infinite."""
        steps = num_batches / self._trainer.accumulate_grad_batches
        return steps if math.isinf(steps) else math.ceil(steps)

    def _advance_position(self, batch_idx: int) -> None:
        trainer = self._trainer
        position = self._state.position
        self.ended_epoch = trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches
        if self.ended_epoch:
            position.start_epoch(position.epoch + 1)
            self.report.end_epoch(is_complete=self._first_batch_of_epoch == 0)
            self._first_batch_of_epoch = 0
        elif not self.pending_batches:
            position.items = batch_idx + 1

    def _log_training_metrics(self, trainer: Trainer, end_interval: bool) -> None:
        if self.report.num_steps:
            metrics = self.report.compute(self._module._updates, end_interval)
            if self._bad_samples and self._bad_samples.count:
                metrics["data/bad_samples"] = self._bad_samples.count
            self._set_callback_metrics(metrics)
            log_metrics(trainer, metrics | {"epoch": trainer.current_epoch})

    def _set_callback_metrics(self, metrics: dict[str, float]) -> None:
        """Make `metrics` available to callbacks such as `EarlyStopping`."""
        values = torch.tensor(list(metrics.values()), dtype=torch.float32)
        self._trainer.callback_metrics.update(zip(metrics, values.unbind(), strict=True))

    # Validation and test

    def _is_validation_scheduled(self, batch_idx: int) -> bool:
        """Apply `check_val_every_n_epoch` and `val_check_interval`, counting steps."""
        trainer = self._trainer
        every_n_epochs = trainer.check_val_every_n_epoch or 1
        is_validation_epoch = (trainer.current_epoch + 1) % every_n_epochs == 0
        if not is_validation_epoch or self.pending_batches:
            return False

        time_elapsed = patches.has_validation_time_elapsed(trainer)
        if time_elapsed is not None:
            return trainer.strategy.broadcast(time_elapsed)
        interval: Any = trainer.val_check_interval
        if isinstance(interval, int):
            return self.ended_interval(interval, None)
        if interval == 1 or self.ended_epoch:
            return self.ended_epoch
        # The interval is a fraction of an epoch. Validate at the first step that reaches each
        # multiple of it.
        num_batches = max(1, int(trainer.num_training_batches * interval))
        return (batch_idx + 1) % num_batches < trainer.accumulate_grad_batches

    def _consume_validation_due(self) -> bool:
        """Tell Lightning whether to validate now. It is told so at most once per step."""
        if not self.validation_due:
            return False
        self.validation_due = False
        self._last_validated_step = self._trainer.global_step
        return True

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Reset the metrics, and bring the weight average up to date."""
        self.evaluation = EvaluationReport(self._module.score_metrics)
        self._module._refresh_average()
        average = self._module._average
        if average:
            # Each rank has computed the average's batch norm statistics on its own batches.
            self.ranks.broadcast(get_tensors(find_buffers(average.ema.modules())))

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Evaluate each corpus. This comes first, so that the metrics end in the overall state."""
        self.corpus_evaluation.run(_get_stage(trainer))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Combine the losses and metrics of all ranks, and log them."""
        updates = self._module._updates
        updates[0].table.infer_names(self.evaluation_loss_names, self.ranks)
        stage = _get_stage(trainer)
        corpus_metrics = self.corpus_evaluation.finish(stage)
        metrics = format_losses(stage, self.evaluation.compute(self.ranks), updates)
        metrics |= corpus_metrics
        # The values are already equal on all ranks, and "max" is a reduction that keeps them exact.
        pl_module.log_dict(metrics, sync_dist=True, reduce_fx="max")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save the checkpoints that waited for this validation, and resume timing the steps."""
        if self._checkpoint_adapter:
            self._checkpoint_adapter.after_validation()
        self.report.restart_clock()

    on_test_start = on_validation_start
    on_test_epoch_start = on_validation_epoch_start
    on_test_epoch_end = on_validation_epoch_end

    # Checkpoints

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: Checkpoint
    ) -> None:
        """Add the engine's state to `checkpoint`."""
        self._module._save_engine_state(checkpoint)

    def get_training_state(self) -> dict[str, Any]:
        """Return the part of the engine's state that only a resumed `fit` needs."""
        state: dict[str, Any] = {"interval": self.report.state_dict()}
        if hasattr(self, "optimization"):
            state["schedulers"] = self.optimization.schedulers.state_dict()
        if self._bad_samples and self._bad_samples.count:
            state["bad_samples"] = self._bad_samples.state_dict()
        return state

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: Checkpoint
    ) -> None:
        """Restore the engine's state, and in `fit` also the position in the data."""
        is_fitting = trainer.state.fn == "fit"
        # If optimizers exist already, this is the Tuner restoring its own temporary checkpoint.
        if is_fitting and not trainer.optimizers:
            compatibility.check_resume(trainer)
        self._module._load_engine_state(checkpoint, resuming=is_fitting)
        if is_fitting:
            self._resumed_state = checkpoint[HEADER]["engine"]
            self._state.position = Position(**self._resumed_state["position"])
            patches.rewrite_progress(checkpoint, self._state.position)


def _get_stage(trainer: Trainer) -> str:
    """Return the prefix of the running evaluation's metrics."""
    return "test" if trainer.testing else "val"
