"""Every place where the engine reaches into Lightning's private state.

tests/engine/test_lightning_patches.py fails if Lightning changes under one of them.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, cast

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch.amp import GradScaler
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from lt_tts.artifacts.checkpoint import Checkpoint, write_checkpoint
from lt_tts.engine.loaders import Position
from lt_tts.errors import UserError


def hide_refused_settings(trainer: Trainer) -> Callable[[], None]:
    """Lightning refuses these with manual optimization. Returns the call that puts them back."""
    accumulation, clipping = trainer.accumulate_grad_batches, trainer.gradient_clip_val
    trainer.accumulate_grad_batches, trainer.gradient_clip_val = 1, None

    def restore() -> None:
        trainer.accumulate_grad_batches, trainer.gradient_clip_val = accumulation, clipping

    return restore


def take_scaler(trainer: Trainer) -> GradScaler | None:
    """Lightning's one scaler would be shared by both networks; it becomes their template."""
    plugin: Any = trainer.precision_plugin
    if getattr(plugin, "scaler", None) is not None:
        plugin.lt_tts_template, plugin.scaler = plugin.scaler, None
    return getattr(plugin, "lt_tts_template", None)


def counted_optimizer(trainer: Trainer) -> Optimizer:
    """The first optimizer, wrapped so that each of its steps adds one to `global_step`."""
    return cast(Optimizer, trainer.strategy._lightning_optimizers[0])


def require_supported_strategy(trainer: Trainer) -> None:
    strategy = trainer.strategy
    sharded = type(strategy).__name__ == "DeepSpeedStrategy"  # a subclass of DDPStrategy
    if sharded or not isinstance(strategy, SingleDeviceStrategy | DDPStrategy):
        raise UserError(
            f"{type(strategy).__name__} is not supported. Use one device, or strategy=ddp."
        )


def remove_stock_ddp(trainer: Trainer, module: LightningModule) -> None:
    """It spans both networks, so each backward would wait for gradients that never come."""
    if isinstance(trainer.strategy.model, DistributedDataParallel):
        trainer.strategy.model._remove_autograd_hooks()
        trainer.strategy.model = module


def ddp_options(trainer: Trainer) -> dict[str, Any]:
    options = dict(getattr(trainer.strategy, "_ddp_kwargs", {}))
    if options.get("static_graph") or getattr(trainer.strategy, "_ddp_comm_hook", None):
        raise UserError("DDPStrategy's static_graph and ddp_comm_hook are not supported.")
    return options


def decide_validation_with(trainer: Trainer, is_due: Callable[[], bool]) -> None:
    """Lightning counts loader items within an epoch, and may leave the last step unvalidated."""
    loop: Any = trainer.fit_loop.epoch_loop
    loop._should_check_val_fx = lambda _fetcher: is_due()
    interval = getattr(trainer, "val_check_interval", None)  # absent if a duration was given
    if isinstance(interval, int) and trainer.check_val_every_n_epoch == 1:
        trainer.check_val_every_n_epoch = None  # or an interval above an epoch is refused


def validation_time_elapsed(trainer: Any) -> bool | None:
    """None unless `val_check_interval` is a duration."""
    seconds = trainer._val_check_time_interval
    return None if seconds is None else time.monotonic() - trainer._last_val_time >= seconds


def drop_sigterm_broadcast(trainer: Trainer) -> None:
    """It makes every rank wait for its device before each step, to learn of Lightning's handler."""
    loop: Any = trainer.fit_loop.epoch_loop
    loop._broadcast_sigterm_tensor = lambda: None


def time_the_loader(trainer: Trainer, timed: Callable[[], AbstractContextManager]) -> None:
    """No hook comes before the fetch."""
    open_parts = ExitStack()
    loop: Any = trainer.fit_loop.epoch_loop

    def before() -> None:
        type(loop)._on_before_fetch(loop)
        open_parts.enter_context(timed())

    def after() -> None:
        open_parts.close()
        type(loop)._on_after_fetch(loop)

    loop._on_before_fetch, loop._on_after_fetch = before, after


def log_at_global_step(trainer: Trainer) -> None:
    """`self.log` would use a private counter of loader items as the x axis."""
    connector: Any = trainer._logger_connector

    def log_metrics(metrics: dict[str, Any], step: int | None = None) -> None:
        step = trainer.global_step if step is None else step
        type(connector).log_metrics(connector, metrics, step)

    connector.log_metrics = log_metrics


def align_logging_interval(trainer: Trainer) -> None:
    trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step - 1


def is_stopping_early(trainer: Trainer) -> bool:
    return trainer.should_stop and trainer.fit_loop._can_stop_early


def rewrite_progress(checkpoint: Checkpoint, position: Position) -> None:
    """Restate the loops' progress from `position`.

    What Lightning resumes from depends on the hook that saved: it may repeat a validation, skip
    one, or count part of an epoch as whole.
    """
    loop = checkpoint.get("loops", {}).get("fit_loop")
    if loop is None:
        return
    for tracker in ("total", "current"):
        begun, ended = position.epoch + (position.items > 0), position.epoch
        loop["epoch_progress"][tracker] = _progress(begun, ended)
        loop["epoch_loop.val_loop.batch_progress"][tracker] = _progress(0, 0)
    batches = loop["epoch_loop.batch_progress"]
    batches["total"] = _progress(batches["total"]["ready"], batches["total"]["ready"])
    batches["current"] = _progress(position.items, position.items)
    batches["is_last_batch"] = False
    checkpoint.get("callbacks", {}).pop("Timer", None)  # max_time counts from each start


def set_items_done(trainer: Trainer, items: int) -> None:
    trainer.fit_loop.epoch_loop.batch_progress.current.load_state_dict(_progress(items, items))


def _progress(begun: int, ended: int) -> dict[str, int]:
    return {"ready": begun, "started": begun, "processed": ended, "completed": ended}


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own can leave half a file in place of a good one, and hides write errors."""

    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        if "://" in str(path):
            super().save_checkpoint(checkpoint, path, storage_options)
        else:
            write_checkpoint(checkpoint, Path(path))


def save_atomically(trainer: Trainer) -> None:
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = AtomicCheckpointIO()
