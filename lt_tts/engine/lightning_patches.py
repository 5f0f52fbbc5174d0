"""All of the engine's access to the private state of Lightning's Trainer.

tests/engine/test_lightning_patches.py fails if Lightning changes a behavior that is patched here.
"""

import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from lightning.fabric.utilities.data import _set_sampler_epoch
from lightning.pytorch import Trainer
from lightning.pytorch.core import optimizer as lightning_optimizer
from lightning.pytorch.loops import fit_loop
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.trainer import call
from lightning.pytorch.utilities import CombinedLoader
from torch.amp import GradScaler
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from lt_tts.artifacts.checkpoint import Checkpoint, write_checkpoint
from lt_tts.engine.loaders import Position


class TrainerPatches:
    """Temporary changes to one Trainer, which last until `undo` is called.

    Args:
        trainer: The Trainer to patch.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer: Any = trainer
        self._epoch_loop: Any = trainer.fit_loop.epoch_loop
        self._undo_stack = ExitStack()

    def replace(self, owner: object, name: str, value: object) -> None:
        """Set the attribute `name` of `owner` to `value` until `undo` is called."""
        if name in vars(owner):
            self._undo_stack.callback(setattr, owner, name, getattr(owner, name))
        else:
            self._undo_stack.callback(delattr, owner, name)
        setattr(owner, name, value)

    def undo(self) -> None:
        """Revert all changes, in reverse order."""
        self._undo_stack.close()

    def allow_accumulation_and_clipping(self) -> None:
        """Allow `accumulate_grad_batches` and `gradient_clip_val` under manual optimization.

        Both are hidden from the check that rejects them. They are restored in `setup_environment`,
        which is the first call after that check and precedes all user hooks.
        """
        trainer = self._trainer
        accumulate_grad_batches = trainer.accumulate_grad_batches
        gradient_clip_val = trainer.gradient_clip_val
        setup_environment = trainer.strategy.setup_environment

        def restore_and_set_up() -> None:
            trainer.accumulate_grad_batches = accumulate_grad_batches
            trainer.gradient_clip_val = gradient_clip_val
            setup_environment()

        self.replace(trainer, "accumulate_grad_batches", 1)
        self.replace(trainer, "gradient_clip_val", None)
        self.replace(trainer.strategy, "setup_environment", restore_and_set_up)

    def detach_scaler(self) -> GradScaler | None:
        """Remove the `GradScaler` from the precision plugin, and return it if there is one.

        Lightning would share it between all networks. The engine only copies its settings into a
        separate loss scale for each network.
        """
        plugin = self._trainer.precision_plugin
        scaler = getattr(plugin, "scaler", None)
        if scaler is not None:
            self.replace(plugin, "scaler", None)
        return scaler

    def override_optimizer_setup(self, setup: Callable[[], None]) -> None:
        """Call `setup` instead of Lightning's optimizer setup, and remove Lightning's DDP wrapper.

        By that time, the wrapper has synchronized the initial weights. It cannot be used for
        training because it covers all networks, so the backward pass of one network would wait
        forever for the gradients of the other.
        """
        strategy = self._trainer.strategy

        def setup_optimizers(_trainer: Trainer) -> None:
            if isinstance(strategy.model, DistributedDataParallel):
                strategy.model._remove_autograd_hooks()
                strategy.model = strategy.lightning_module
            setup()

        self.replace(strategy, "setup_optimizers", setup_optimizers)

    def before_loading_weights(self, complete: Callable[[Checkpoint], None]) -> None:
        """Call `complete` on a checkpoint before its weights load. Callbacks come too late."""
        strategy = self._trainer.strategy
        load = strategy.load_model_state_dict

        def complete_and_load(checkpoint: Checkpoint, strict: bool = True) -> None:
            complete(checkpoint)
            load(checkpoint, strict=strict)

        self.replace(strategy, "load_model_state_dict", complete_and_load)

    def disable_step_counting(self) -> None:
        """Stop Lightning from adding one to `global_step` for each `optimizer.step`.

        A GAN's step would count twice. The engine calls `increment_global_step` instead.
        """
        loop = self._epoch_loop.manual_optimization
        profiler = self._trainer.profiler
        self.replace(loop, "_on_before_step", lambda: profiler.start("optimizer_step"))
        self.replace(loop, "_on_after_step", lambda: profiler.stop("optimizer_step"))

    def override_gradient_clipping(self, clip: Callable[[Optimizer], None]) -> None:
        """Call `clip` where automatic optimization clips: after `on_before_optimizer_step`."""
        self.replace(
            self._trainer.precision_plugin,
            "_clip_gradients",
            lambda _module, optimizer, *_, **__: clip(optimizer),
        )

    def override_scheduler_stepping(self, step: Callable[[str, bool], None]) -> None:
        """Call `step(interval, plateau)` wherever automatic optimization steps its schedulers."""

        def update_learning_rates(interval: str, update_plateau_schedulers: bool) -> None:
            # While this flag is set, Lightning skips the plateau schedulers when the epoch ends.
            self._trainer.fit_loop._restarting = False
            step(interval, update_plateau_schedulers)

        self.replace(self._epoch_loop, "_update_learning_rates", update_learning_rates)

    def override_validation_check(self, should_validate: Callable[[], bool]) -> None:
        """Call `should_validate` after each batch to decide whether to run a validation.

        Lightning's own check counts batches within an epoch instead of steps, and may not validate
        the last step.
        """
        trainer = self._trainer
        self.replace(self._epoch_loop, "_should_check_val_fx", lambda _fetcher: should_validate())
        # The attribute does not exist if the interval was given as a duration.
        interval = getattr(trainer, "val_check_interval", None)
        if isinstance(interval, int) and trainer.check_val_every_n_epoch == 1:
            # Lightning would otherwise reject an interval that is longer than an epoch.
            self.replace(trainer, "check_val_every_n_epoch", None)

    def log_once_per_step(self) -> None:
        """Make `LightningModule.log` write only after a step, with `global_step` as the x axis."""
        trainer = self._trainer
        connector = trainer._logger_connector
        log_metrics = connector.log_metrics
        update_train_step_metrics = connector.update_train_step_metrics

        def log_at_global_step(metrics: dict[str, Any], step: int | None = None) -> None:
            log_metrics(metrics, trainer.global_step if step is None else step)

        def log_unless_accumulating() -> None:
            if not is_accumulating(trainer):
                update_train_step_metrics()

        self.replace(connector, "log_metrics", log_at_global_step)
        self.replace(connector, "update_train_step_metrics", log_unless_accumulating)

    def wrap_training_batches(self, wrap: Callable[[CombinedLoader], Any]) -> None:
        """Read the training batches from `wrap(loaders)`, which must be able to resume.

        `trainer.train_dataloader` is still the user's own loader.
        """
        select_fetcher = fit_loop._select_data_fetcher
        reset_epoch_loop = self._epoch_loop.reset

        def select_wrapping_fetcher(trainer: Trainer, stage: Any) -> Any:
            fetcher: Any = select_fetcher(trainer, stage)
            if trainer is self._trainer:
                set_up = fetcher.setup
                fetcher.setup = lambda loaders: set_up(wrap(loaders))
            return fetcher

        def reset_without_warning() -> None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*your dataloader is not resumable")
                reset_epoch_loop()

        self.replace(fit_loop, "_select_data_fetcher", select_wrapping_fetcher)
        self.replace(self._epoch_loop, "reset", reset_without_warning)

    def disable_sigterm_broadcast(self) -> None:
        """Remove Lightning's SIGTERM broadcast, which synchronizes the device before each batch."""
        self.replace(self._epoch_loop, "_broadcast_sigterm_tensor", lambda: None)

    def time_data_loading(self, make_timer: Callable[[], AbstractContextManager]) -> None:
        """Fetch each batch inside the context `make_timer()`. No public hook precedes the fetch."""
        loop = self._epoch_loop
        timer_stack = ExitStack()

        def on_before_fetch() -> None:
            type(loop)._on_before_fetch(loop)
            timer_stack.enter_context(make_timer())

        def on_after_fetch() -> None:
            timer_stack.close()
            type(loop)._on_after_fetch(loop)

        self.replace(loop, "_on_before_fetch", on_before_fetch)
        self.replace(loop, "_on_after_fetch", on_after_fetch)


def configure_optimizers(trainer: Trainer) -> None:
    """Call `configure_optimizers`, and parse its result as automatic optimization does."""
    result = call_module_hook(trainer, "configure_optimizers")
    optimizers, schedulers, monitor = lightning_optimizer._configure_optimizers(result or [])
    configs = lightning_optimizer._configure_schedulers_automatic_opt(schedulers, monitor)
    lightning_optimizer._validate_optimizers_attached(optimizers, configs)
    lightning_optimizer._validate_scheduler_api(configs, trainer.lightning_module)
    trainer.strategy.optimizers = optimizers
    trainer.strategy.lr_scheduler_configs = configs


def call_module_hook(trainer: Trainer, name: str, *args: Any, **kwargs: Any) -> Any:
    """Call a hook of the module as Lightning does, so that it is profiled and can use `log`."""
    return call._call_lightning_module_hook(trainer, name, *args, **kwargs)


def call_callback_hooks(trainer: Trainer, name: str, *args: Any) -> None:
    """Call a hook on each of the Trainer's callbacks."""
    call._call_callback_hooks(trainer, name, *args)


def increment_global_step(trainer: Trainer) -> None:
    """Add one to the progress tracker from which Lightning computes `global_step`."""
    progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    progress.increment_ready()
    progress.increment_completed()


def is_accumulating(trainer: Trainer) -> bool:
    """Return whether more batches of the same step follow the current one."""
    return trainer.fit_loop._should_accumulate()


def is_forward_only(trainer: Trainer) -> bool:
    """Return whether `StochasticWeightAveraging` is in its extra epoch for batch norm updates."""
    return trainer.fit_loop._skip_backward


def is_stopping_early(trainer: Trainer) -> bool:
    """Return whether a stop was requested, and `min_steps` and `min_epochs` allow it."""
    return trainer.should_stop and trainer.fit_loop._can_stop_early


def get_ddp_options(trainer: Trainer) -> dict[str, Any]:
    """Return the `DistributedDataParallel` arguments that were passed to `DDPStrategy`."""
    return dict(getattr(trainer.strategy, "_ddp_kwargs", {}))


def has_ddp_comm_hook(trainer: Trainer) -> bool:
    """Return whether the strategy has a DDP communication hook."""
    return getattr(trainer.strategy, "_ddp_comm_hook", None) is not None


def has_validation_time_elapsed(trainer: Any) -> bool | None:
    """Return whether `val_check_interval` has elapsed, or None if it is not a duration."""
    seconds = trainer._val_check_time_interval
    if seconds is None:
        return None
    return time.monotonic() - trainer._last_val_time >= seconds


def get_validation_metric_names(trainer: Trainer) -> set[str]:
    """Return the names that have been logged in the current validation."""
    return set(trainer._logger_connector.metrics["callback"])


def rewrite_progress(checkpoint: Checkpoint, position: Position) -> None:
    """Overwrite the progress of the loops in `checkpoint`, so that they resume at `position`.

    The progress that Lightning saves depends on the hook in which the checkpoint was written. A
    resume from it could repeat a validation, skip one, or count a partial epoch as complete.
    """
    loop = checkpoint.get("loops", {}).get("fit_loop")
    if loop is None:
        return
    epochs_started = position.epoch + 1 if position.items > 0 else position.epoch
    for tracker in ("total", "current"):
        loop["epoch_progress"][tracker] = _make_progress(epochs_started, position.epoch)
        loop["epoch_loop.val_loop.batch_progress"][tracker] = _make_progress(0, 0)

    batch_progress = loop["epoch_loop.batch_progress"]
    total_batches = batch_progress["total"]["ready"]
    batch_progress["total"] = _make_progress(total_batches, total_batches)
    batch_progress["current"] = _make_progress(position.items, position.items)
    batch_progress["is_last_batch"] = False
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = checkpoint["global_step"]
    # Without the Timer's state, `max_time` counts from the start of the resumed run.
    checkpoint.get("callbacks", {}).pop("Timer", None)


def set_sampler_epochs(loaders: CombinedLoader, epoch: int) -> None:
    """Call `set_epoch` on each of the loaders' samplers that has it."""
    for loader in loaders.flattened:
        _set_sampler_epoch(loader, epoch)


def set_batch_progress(trainer: Trainer, num_batches: int) -> None:
    """Set the number of completed batches in the current epoch."""
    progress = trainer.fit_loop.epoch_loop.batch_progress.current
    progress.load_state_dict(_make_progress(num_batches, num_batches))


def _make_progress(started: int, completed: int) -> dict[str, int]:
    """Return the state dict of one of Lightning's progress trackers."""
    return {"ready": started, "started": started, "processed": completed, "completed": completed}


class AtomicCheckpointIO(TorchCheckpointIO):
    """A checkpoint plugin that replaces local files atomically.

    `TorchCheckpointIO` can replace a good file with a partial one, and it hides write errors.
    """

    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        """Write `checkpoint` to `path`. Remote URLs are handled by Lightning."""
        if "://" in str(path):
            super().save_checkpoint(checkpoint, path, storage_options)
        else:
            write_checkpoint(checkpoint, Path(path))


def enable_atomic_saving(trainer: Trainer) -> None:
    """Install `AtomicCheckpointIO`, unless the user has chosen another checkpoint plugin."""
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = AtomicCheckpointIO()
