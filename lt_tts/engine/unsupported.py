"""The Trainer settings and callbacks that the engine cannot honor, refused before step 1."""

from typing import TYPE_CHECKING

from lightning.pytorch import Trainer, callbacks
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
