"""Compatibility with Lightning's own strategies, precision modes and callbacks.

Most of them work unchanged. This module rejects those that cannot work, before the first step, and
adapts `ModelCheckpoint`, which behaves differently under manual optimization.
"""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from lightning.pytorch import Trainer, callbacks
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy

from lt_tts.engine import lightning_patches as patches
from lt_tts.errors import UserError

if TYPE_CHECKING:
    from lt_tts.engine.lifecycle import Lifecycle
    from lt_tts.engine.module import EngineModule

_CALLBACKS_THAT_REPLACE_WEIGHTS = (
    callbacks.StochasticWeightAveraging,
    callbacks.WeightAveraging,
    callbacks.ModelPruning,
)


def check_trainer(trainer: Trainer) -> None:
    """Reject the strategies and precision modes that the engine does not support."""
    strategy = trainer.strategy
    is_deepspeed = isinstance(strategy, DeepSpeedStrategy)  # It is a subclass of DDPStrategy.
    if is_deepspeed or not isinstance(strategy, SingleDeviceStrategy | DDPStrategy):
        raise UserError(
            f"{type(strategy).__name__} is not supported. Use one device, or strategy=ddp."
        )
    if trainer.precision in ("16-true", "bf16-true"):
        raise UserError(
            f"precision={trainer.precision} would round the data, and lose small updates of "
            f"the weights. Use {trainer.precision.replace('true', 'mixed')}."
        )


def check_fit(trainer: Trainer, module: "EngineModule") -> None:
    """Reject the DDP options and callbacks with which `module` cannot be trained correctly."""
    if module.automatic_optimization:
        raise UserError(
            f"{type(module).__name__} steps its own optimizers. Leave automatic_optimization False."
        )
    if patches.get_ddp_options(trainer).get("static_graph") or patches.has_ddp_comm_hook(trainer):
        raise UserError("DDPStrategy's static_graph and ddp_comm_hook are not supported.")
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        name = type(callback).__name__
        if isinstance(callback, callbacks.GradientAccumulationScheduler):
            raise UserError(
                f"{name} is not supported: Lightning allows it only with automatic optimization. "
                "Set accumulate_grad_batches, which may change when a run is resumed."
            )
        if isinstance(callback, callbacks.BackboneFinetuning) and len(module._updates) > 1:
            raise UserError(
                f"{name} would give the backbone to both optimizers. Subclass BaseFinetuning, and "
                "unfreeze it for one of them."
            )
        if isinstance(callback, callbacks.SpikeDetection) and trainer.accumulate_grad_batches > 1:
            raise UserError(
                f"{name} needs a loss for each batch, and with accumulate_grad_batches there is "
                "one for each step. Use skip_above_norm in the update settings instead."
            )
        if isinstance(callback, _CALLBACKS_THAT_REPLACE_WEIGHTS) and module._average:
            raise UserError(
                f"{name} cannot be combined with average_decay: checkpoints and validation would "
                "use the engine's average and ignore the callback. Remove one of the two."
            )


def check_resume(trainer: Trainer) -> None:
    """Reject the callbacks that would discard the state of a resumed run."""
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, callbacks.LearningRateFinder | callbacks.BatchSizeFinder):
            raise UserError(
                f"{type(callback).__name__} cannot run in a resumed fit: Lightning would drop the "
                "checkpoint's optimizer state. Remove it, and set the value that it found."
            )


def is_checkpoint_due(callback: ModelCheckpoint, trainer: Trainer) -> bool:
    """Return whether `every_n_train_steps` or `train_time_interval` selects the latest step.

    If so, this also restarts the callback's timer.
    """
    every_n_steps = callback._every_n_train_steps
    time_interval = callback._train_time_interval
    is_due = bool(every_n_steps) and trainer.global_step % every_n_steps == 0
    if time_interval is not None:
        now = time.monotonic()
        elapsed = now - (callback._last_time_checked or now)
        is_due = trainer.strategy.broadcast(elapsed >= time_interval.total_seconds()) or is_due
        if is_due:
            callback._last_time_checked = now
    return is_due


class ModelCheckpointAdapter:
    """Makes Lightning's `ModelCheckpoint` save by steps and by time under manual optimization.

    Without this, it ignores `train_time_interval`, and with `every_n_train_steps` it ranks a step
    by the result of the previous validation. The adapter replaces `on_train_batch_end` of every
    `ModelCheckpoint` whose class has not overridden that hook.

    Args:
        trainer: The Trainer whose callbacks are adapted.
        lifecycle: The engine's callback, which undoes the change when the fit ends.
    """

    def __init__(self, trainer: Trainer, lifecycle: "Lifecycle") -> None:
        self._trainer = trainer
        self._lifecycle = lifecycle
        self._validation_metric_names: set[str] = set()
        self._waiting_for_validation: list[ModelCheckpoint] = []
        for callback in trainer.checkpoint_callbacks:
            if type(callback).on_train_batch_end is ModelCheckpoint.on_train_batch_end:
                hook = partial(self._on_train_batch_end, callback)
                lifecycle.patches.replace(callback, "on_train_batch_end", hook)

    def after_validation(self) -> None:
        """Save a checkpoint for each callback that was waiting for fresh validation metrics."""
        self._validation_metric_names |= patches.get_validation_metric_names(self._trainer)
        waiting = self._waiting_for_validation
        self._waiting_for_validation = []
        for callback in waiting:
            self._save(callback)

    def _on_train_batch_end(self, callback: Any, trainer: Trainer, *_: Any) -> None:
        if not self._lifecycle.stepped or not is_checkpoint_due(callback, trainer):
            return
        monitor = callback.monitor
        monitors_training_metric = (
            monitor in trainer.callback_metrics and monitor not in self._validation_metric_names
        )
        if not self._lifecycle.validation_due and (monitor is None or monitors_training_metric):
            self._save(callback)
            return
        if callback not in self._waiting_for_validation:
            self._waiting_for_validation.append(callback)
        if not self._lifecycle.validation_due:
            self._save(callback, last_only=True)

    def _save(self, callback: ModelCheckpoint, last_only: bool = False) -> None:
        """Update the top-k checkpoints and `last.ckpt`, or with `last_only` only the latter."""
        if callback._should_skip_saving_checkpoint(self._trainer):
            return
        metrics = callback._monitor_candidates(self._trainer)
        if not last_only:
            callback._save_topk_checkpoint(self._trainer, metrics)
        callback._save_last_checkpoint(self._trainer, metrics)
