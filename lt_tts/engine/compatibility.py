"""The Trainer settings and callbacks that the engine cannot honor, refused before step 1."""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from lightning.pytorch import Trainer, callbacks
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy

from lt_tts.engine import lightning_patches as patches
from lt_tts.errors import UserError

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule

_REWRITE_WEIGHTS = (
    callbacks.StochasticWeightAveraging,
    callbacks.WeightAveraging,
    callbacks.ModelPruning,
)


def check_trainer(trainer: Trainer) -> None:
    strategy = trainer.strategy
    is_sharded = isinstance(strategy, DeepSpeedStrategy)  # a subclass of DDPStrategy
    if is_sharded or not isinstance(strategy, SingleDeviceStrategy | DDPStrategy):
        raise UserError(
            f"{type(strategy).__name__} is not supported. Use one device, or strategy=ddp."
        )
    if trainer.precision in ("16-true", "bf16-true"):
        raise UserError(
            f"precision={trainer.precision} would round the data, and lose small updates of "
            f"the weights. Use {trainer.precision.replace('true', 'mixed')}."
        )


def check_fit(trainer: Trainer, module: "EngineModule") -> None:
    if module.automatic_optimization:
        raise UserError(
            f"{type(module).__name__} steps its own optimizers. Leave automatic_optimization False."
        )
    if patches.ddp_options(trainer).get("static_graph") or patches.has_ddp_comm_hook(trainer):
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
        if isinstance(callback, _REWRITE_WEIGHTS) and module._average:
            raise UserError(
                f"{name} cannot be combined with average_decay: checkpoints and validation would "
                "use the engine's average and ignore the callback. Remove one of the two."
            )


def check_resume(trainer: Trainer) -> None:
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, callbacks.LearningRateFinder | callbacks.BatchSizeFinder):
            raise UserError(
                f"{type(callback).__name__} cannot run in a resumed fit: Lightning would drop the "
                "checkpoint's optimizer state. Remove it, and set the value that it found."
            )


# Making Lightning's own ModelCheckpoint save by steps and by time under manual optimization.
#
# On its own it ignores `train_time_interval` there, and with `every_n_train_steps` it ranks a step
# by the score of the validation before it.
#

if TYPE_CHECKING:
    from lt_tts.engine.lifecycle import Lifecycle


def interval_has_passed(callback: ModelCheckpoint, trainer: Trainer) -> bool:
    """Whether `every_n_train_steps` or `train_time_interval` asks to save the step just taken."""
    steps, duration = callback._every_n_train_steps, callback._train_time_interval
    is_due = bool(steps) and trainer.global_step % steps == 0
    if duration is not None:
        now = time.monotonic()
        elapsed = now - (callback._last_time_checked or now)
        is_due = trainer.strategy.broadcast(elapsed >= duration.total_seconds()) or is_due
        if is_due:
            callback._last_time_checked = now
    return is_due


class StockCheckpoints:
    """Replaces `on_train_batch_end` of each ModelCheckpoint that has not overridden it."""

    def __init__(self, trainer: Trainer, lifecycle: "Lifecycle") -> None:
        self._trainer, self._lifecycle = trainer, lifecycle
        self._validation_metrics: set[str] = set()
        self._waiting: list[ModelCheckpoint] = []
        for callback in trainer.checkpoint_callbacks:
            if type(callback).on_train_batch_end is ModelCheckpoint.on_train_batch_end:
                hook = partial(self._on_train_batch_end, callback)
                lifecycle.patches.replace(callback, "on_train_batch_end", hook)

    def _on_train_batch_end(self, callback: Any, trainer: Trainer, *_: Any) -> None:
        if not self._lifecycle.stepped or not interval_has_passed(callback, trainer):
            return
        monitor = callback.monitor
        has_score = monitor in trainer.callback_metrics and monitor not in self._validation_metrics
        if not self._lifecycle.validation_due and (monitor is None or has_score):
            self._save(callback)
            return
        if callback not in self._waiting:
            self._waiting.append(callback)
        if not self._lifecycle.validation_due:
            self._save(callback, ranked=False)

    def after_validation(self) -> None:
        """Save the steps that were waiting for a score of their own."""
        self._validation_metrics |= patches.validation_metric_names(self._trainer)
        waiting, self._waiting = self._waiting, []
        for callback in waiting:
            self._save(callback)

    def _save(self, callback: ModelCheckpoint, ranked: bool = True) -> None:
        if callback._should_skip_saving_checkpoint(self._trainer):
            return
        metrics = callback._monitor_candidates(self._trainer)
        if ranked:
            callback._save_topk_checkpoint(self._trainer, metrics)
        callback._save_last_checkpoint(self._trainer, metrics)
