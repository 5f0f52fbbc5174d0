"""Every place where the engine reaches into the Trainer's private state.

tests/engine/test_lightning_patches.py fails if Lightning changes under one of them.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.core import optimizer as optimizer_parsing
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.trainer import call
from torch.amp import GradScaler
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from lt_tts.artifacts.checkpoint import Checkpoint, write_checkpoint
from lt_tts.engine.loaders import Position


class TrainerPatches:
    """Changes to one Trainer, which last until `undo` is called at the end of its `fit`."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer: Any = trainer
        self._epoch_loop: Any = trainer.fit_loop.epoch_loop
        self._undo = ExitStack()

    def replace(self, owner: object, name: str, value: object) -> None:
        if name in vars(owner):
            self._undo.callback(setattr, owner, name, getattr(owner, name))
        else:
            self._undo.callback(delattr, owner, name)
        setattr(owner, name, value)

    def undo(self) -> None:
        self._undo.close()

    def allow_accumulation_and_clipping(self) -> None:
        """Hide both settings from the check that refuses them with manual optimization.

        `setup_environment` is the first call after that check, and comes before any user's hook.
        """
        trainer = self._trainer
        accumulation, clipping = trainer.accumulate_grad_batches, trainer.gradient_clip_val
        setup_environment = trainer.strategy.setup_environment

        def restore_and_set_up() -> None:
            trainer.accumulate_grad_batches, trainer.gradient_clip_val = accumulation, clipping
            setup_environment()

        self.replace(trainer, "accumulate_grad_batches", 1)
        self.replace(trainer, "gradient_clip_val", None)
        self.replace(trainer.strategy, "setup_environment", restore_and_set_up)

    def take_scaler(self) -> GradScaler | None:
        """Lightning's one scaler would be shared by both networks. It becomes their template."""
        plugin = self._trainer.precision_plugin
        scaler = getattr(plugin, "scaler", None)
        if scaler is not None:
            self.replace(plugin, "scaler", None)
        return scaler

    def set_up_optimizers_with(self, set_up: Callable[[], None]) -> None:
        """Also remove Lightning's DDP wrapper, which by now has synchronized the initial weights.

        It spans both networks, so each backward would wait for gradients that never come.
        """
        strategy = self._trainer.strategy

        def setup_optimizers(_trainer: Trainer) -> None:
            if isinstance(strategy.model, DistributedDataParallel):
                strategy.model._remove_autograd_hooks()
                strategy.model = strategy.lightning_module
            set_up()

        self.replace(strategy, "setup_optimizers", setup_optimizers)

    def stop_counting_optimizer_steps(self) -> None:
        """`global_step` would count each network's step. The engine calls `count_step` instead."""
        loop, profiler = self._epoch_loop.manual_optimization, self._trainer.profiler
        self.replace(loop, "_on_before_step", lambda: profiler.start("optimizer_step"))
        self.replace(loop, "_on_after_step", lambda: profiler.stop("optimizer_step"))

    def clip_with(self, clip: Callable[[Optimizer], None]) -> None:
        """Call `clip` where automatic optimization clips: after `on_before_optimizer_step`."""
        self.replace(
            self._trainer.precision_plugin,
            "_clip_gradients",
            lambda _module, optimizer, *_, **__: clip(optimizer),
        )

    def step_schedulers_with(self, step: Callable[[str, bool], None]) -> None:
        """Call `step(interval, plateau)` wherever automatic optimization steps its schedulers."""

        def update_learning_rates(interval: str, update_plateau_schedulers: bool) -> None:
            # While this is set, Lightning skips the plateau schedulers at the end of the epoch.
            self._trainer.fit_loop._restarting = False
            step(interval, update_plateau_schedulers)

        self.replace(self._epoch_loop, "_update_learning_rates", update_learning_rates)

    def decide_validation_with(self, is_due: Callable[[], bool]) -> None:
        """Lightning counts batches within an epoch, and may leave the last step unvalidated."""
        trainer = self._trainer
        self.replace(self._epoch_loop, "_should_check_val_fx", lambda _fetcher: is_due())
        interval = getattr(trainer, "val_check_interval", None)  # absent if a duration was given
        if isinstance(interval, int) and trainer.check_val_every_n_epoch == 1:
            # Otherwise Lightning refuses an interval that is longer than an epoch.
            self.replace(trainer, "check_val_every_n_epoch", None)

    def log_once_per_step(self) -> None:
        """Make `self.log` write after each update only, with `global_step` as the x axis."""
        trainer, connector = self._trainer, self._trainer._logger_connector
        log_metrics, log_batch = connector.log_metrics, connector.update_train_step_metrics

        def log_at_global_step(metrics: dict[str, Any], step: int | None = None) -> None:
            log_metrics(metrics, trainer.global_step if step is None else step)

        def log_unless_accumulating() -> None:
            if not is_accumulating(trainer):
                log_batch()

        self.replace(connector, "log_metrics", log_at_global_step)
        self.replace(connector, "update_train_step_metrics", log_unless_accumulating)

    def drop_sigterm_broadcast(self) -> None:
        """The broadcast makes every rank wait for its device before each batch."""
        self.replace(self._epoch_loop, "_broadcast_sigterm_tensor", lambda: None)

    def time_the_loader(self, timed: Callable[[], AbstractContextManager]) -> None:
        """No public hook comes before the fetch."""
        loop, open_parts = self._epoch_loop, ExitStack()

        def before() -> None:
            type(loop)._on_before_fetch(loop)
            open_parts.enter_context(timed())

        def after() -> None:
            open_parts.close()
            type(loop)._on_after_fetch(loop)

        self.replace(loop, "_on_before_fetch", before)
        self.replace(loop, "_on_after_fetch", after)


def configure_optimizers(trainer: Trainer) -> None:
    """Call the module's hook, and read its result as automatic optimization does."""
    result = call_module_hook(trainer, "configure_optimizers")
    optimizers, schedulers, monitor = optimizer_parsing._configure_optimizers(result or [])
    configs = optimizer_parsing._configure_schedulers_automatic_opt(schedulers, monitor)
    optimizer_parsing._validate_optimizers_attached(optimizers, configs)
    optimizer_parsing._validate_scheduler_api(configs, trainer.lightning_module)
    trainer.strategy.optimizers, trainer.strategy.lr_scheduler_configs = optimizers, configs


def call_module_hook(trainer: Trainer, name: str, *arguments: Any, **options: Any) -> Any:
    return call._call_lightning_module_hook(trainer, name, *arguments, **options)


def call_callback_hooks(trainer: Trainer, name: str, *arguments: Any) -> None:
    call._call_callback_hooks(trainer, name, *arguments)


def count_step(trainer: Trainer) -> None:
    """Add one to `global_step`."""
    progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    progress.increment_ready()
    progress.increment_completed()


def is_accumulating(trainer: Trainer) -> bool:
    """Whether the current batch is not the last of its step."""
    return trainer.fit_loop._should_accumulate()


def is_forward_only(trainer: Trainer) -> bool:
    """Whether `StochasticWeightAveraging` is in its last epoch, which measures batch norms."""
    return trainer.fit_loop._skip_backward


def is_stopping_early(trainer: Trainer) -> bool:
    return trainer.should_stop and trainer.fit_loop._can_stop_early


def ddp_options(trainer: Trainer) -> dict[str, Any]:
    return dict(getattr(trainer.strategy, "_ddp_kwargs", {}))


def has_ddp_comm_hook(trainer: Trainer) -> bool:
    return getattr(trainer.strategy, "_ddp_comm_hook", None) is not None


def validation_time_elapsed(trainer: Any) -> bool | None:
    """None unless `val_check_interval` is a duration."""
    seconds = trainer._val_check_time_interval
    return None if seconds is None else time.monotonic() - trainer._last_val_time >= seconds


def validation_metric_names(trainer: Trainer) -> set[str]:
    """The names logged in the current validation."""
    return set(trainer._logger_connector.metrics["callback"])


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
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = checkpoint["global_step"]
    checkpoint.get("callbacks", {}).pop("Timer", None)  # max_time counts from each start


def set_batches_done(trainer: Trainer, batches: int) -> None:
    trainer.fit_loop.epoch_loop.batch_progress.current.load_state_dict(_progress(batches, batches))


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
