"""Callbacks that log samples, and that stop training cleanly on a signal."""

import signal
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from lt_tts.artifacts.checkpoint import step_name
from lt_tts.engine.lifecycle import StepObserver
from lt_tts.engine.media import log_media
from lt_tts.engine.module import as_engine
from lt_tts.errors import require_whole
from lt_tts.runtime import STOP_SIGNALS

# One Ctrl-C can arrive twice, from the terminal and from a parent process. A second signal within
# this time is ignored.
_DUPLICATE_SIGNAL_SECONDS = 1.0


class Samples(StepObserver):
    """Runs the module's `sample` on a fixed batch, and saves and logs the result.

    By default, it runs at every validation. It always runs at the last step. The files are written
    to `directory/step-<step>/`, and are also logged to wandb and TensorBoard if those are in use.
    Under `trainer.predict`, the files of each batch go to `directory/predictions/batch-<number>/`.

    Args:
        directory: The folder for the files.
        batch: The batch to pass to `sample`.
        every_n_steps: If set, samples are logged at this interval instead of at each validation.
        every_n_epochs: Like `every_n_steps`, but in epochs. The two can be combined.
    """

    def __init__(
        self,
        directory: str | Path,
        batch: Any,
        *,
        every_n_steps: int | None = None,
        every_n_epochs: int | None = None,
    ) -> None:
        require_whole("every_n_steps", every_n_steps or 0, 0)
        require_whole("every_n_epochs", every_n_epochs or 0, 0)
        self._directory = Path(directory)
        self._batch = batch
        self._every_n_steps = every_n_steps
        self._every_n_epochs = every_n_epochs
        self._logged_audio: dict[str, int] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Forget which clips have been logged, so that a new fit logs all of them again."""
        self._logged_audio.clear()

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Generate and log the samples on rank 0, if they are due."""
        module = as_engine(pl_module)
        lifecycle = module._lifecycle
        if self._every_n_steps or self._every_n_epochs:
            is_due = lifecycle.ended_interval(self._every_n_steps, self._every_n_epochs)
        else:
            is_due = lifecycle.validation_due
        is_last_step = lifecycle.is_final and not lifecycle.interrupted
        if not (is_due or is_last_step):
            return

        module._refresh_average()
        if trainer.is_global_zero:
            batch = trainer.precision_plugin.convert_input(self._batch)
            sample = module.predict_step(trainer.strategy.batch_to_device(batch), 0)
            media = module.postprocess(sample)
            step = trainer.global_step
            folder = self._directory / step_name(step)
            log_media(media, folder, trainer.loggers, step, logged_audio=self._logged_audio)
        lifecycle.report.restart_clock()

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        """Write the predictions of one batch to files."""
        if outputs is None:
            return
        number = batch_idx * trainer.world_size + trainer.global_rank
        subfolder = f"predictions-{dataloader_idx}" if dataloader_idx else "predictions"
        folder = self._directory / subfolder / f"batch-{number:06d}"
        log_media(as_engine(pl_module).postprocess(outputs), folder, [], trainer.global_step)


class StopOnSignal(Callback):
    """Stops training on all ranks after the current step when any rank gets Ctrl-C or SIGTERM.

    `Checkpoints` then saves that step. A second Ctrl-C interrupts training immediately.
    """

    def __init__(self) -> None:
        #: The number of the signal that stopped training, or None. It is the same on all ranks.
        self.received: int | None = None
        self._local_signal = 0
        self._local_signal_time = 0.0

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Reset the state at the start of a fit."""
        if stage == "fit":
            self.received = None
            self._local_signal = 0
            self._step_sync = as_engine(pl_module)._lifecycle.step_sync

    def on_sanity_check_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Install the signal handlers. Lightning restores the original ones when training ends."""
        # This replaces Lightning's handler, which can hang because it runs a broadcast.
        if threading.current_thread() is threading.main_thread():
            for signal_number in STOP_SIGNALS:
                signal.signal(signal_number, self._handle_signal)
            as_engine(pl_module)._lifecycle.patches.disable_sigterm_broadcast()

    on_train_start = on_sanity_check_start

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        """Stop the Trainer if a step has just ended and any rank has received a signal."""
        lifecycle = as_engine(pl_module)._lifecycle
        if lifecycle.pending_batches:
            return
        signal_number = self._local_signal
        if lifecycle.ranks.world_size > 1:
            if not self._step_sync.stop_requested_on_any_rank:
                return
            local_value = torch.full((), signal_number, device=pl_module.device)
            signal_number = int(lifecycle.ranks.max(local_value))
        if signal_number:
            self.received = signal_number
            lifecycle.interrupt()

    def _handle_signal(self, signal_number: int, _frame: FrameType | None) -> None:
        if not self._local_signal:
            self._local_signal = signal_number
            self._local_signal_time = time.monotonic()
            self._step_sync.stop_requested = True
            return
        elapsed = time.monotonic() - self._local_signal_time
        if signal_number == signal.SIGINT and elapsed > _DUPLICATE_SIGNAL_SECONDS:
            raise KeyboardInterrupt
