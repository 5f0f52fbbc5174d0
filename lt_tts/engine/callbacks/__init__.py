"""Writing and logging what a task's `sample` makes."""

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
from lt_tts.engine.media import publish_media
from lt_tts.engine.module import as_engine
from lt_tts.errors import require_whole
from lt_tts.runtime import STOP_SIGNALS


class Samples(StepObserver):
    """Runs `sample(batch)` at each validation, or at an interval of its own, and at the last step.

    Files go to `directory/step-<step>/`, and to wandb and TensorBoard if they are in use. Under
    `trainer.predict`, each batch's go to `directory/predictions/batch-<number>/`.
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
        self._directory, self._batch = Path(directory), batch
        self._intervals = every_n_steps, every_n_epochs
        self._logged_audio: dict[str, int] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._logged_audio.clear()

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = as_engine(pl_module)
        lifecycle = module._lifecycle
        due = (
            lifecycle.is_every(*self._intervals)
            if any(self._intervals)
            else lifecycle.validation_due
        )
        if not (due or (lifecycle.is_final and not lifecycle.interrupted)):
            return
        module._refresh_average()
        if trainer.is_global_zero:
            batch = trainer.precision_plugin.convert_input(self._batch)
            sample = module.predict_step(trainer.strategy.batch_to_device(batch), 0)
            media, step = module.postprocess(sample), trainer.global_step
            folder = self._directory / step_name(step)
            publish_media(media, folder, trainer.loggers, step, logged_audio=self._logged_audio)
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
        if outputs is None:
            return
        number = batch_idx * trainer.world_size + trainer.global_rank
        predictions = f"predictions-{dataloader_idx}" if dataloader_idx else "predictions"
        folder = self._directory / predictions / f"batch-{number:06d}"
        publish_media(as_engine(pl_module).postprocess(outputs), folder, [], trainer.global_step)


# Turning Ctrl-C and SIGTERM into an orderly stop.

# One Ctrl-C can arrive twice, from the terminal and from a parent process.
_ECHO_SECONDS = 1.0


class StopOnSignal(Callback):
    """Ends training after the current step, on all ranks, when any of them is signalled.

    `Checkpoints` then saves that step. A second Ctrl-C gives up waiting.
    """

    def __init__(self) -> None:
        #: The signal that stopped training, on every rank.
        self.received: int | None = None
        self._own = 0
        self._own_since = 0.0

    def on_sanity_check_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # This replaces Lightning's handler, which broadcasts from inside the signal and can hang.
        # Lightning puts the original handlers back when training ends.
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, self._handle)
            as_engine(pl_module)._lifecycle.patches.drop_sigterm_broadcast()

    on_train_start = on_sanity_check_start

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self.received, self._own = None, 0
            self._step_sync = as_engine(pl_module)._lifecycle.step_sync

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if not self._own:
            self._own, self._own_since = number, time.monotonic()
            self._step_sync.wants_to_stop = True
        elif number == signal.SIGINT and time.monotonic() - self._own_since > _ECHO_SECONDS:
            raise KeyboardInterrupt

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        number, lifecycle = self._own, as_engine(pl_module)._lifecycle
        if lifecycle.waiting:  # in the middle of a step
            return
        if lifecycle.ranks.count > 1:
            if not self._step_sync.any_wants_to_stop:
                return
            number = int(lifecycle.ranks.largest(torch.full((), number, device=pl_module.device)))
        if number:
            self.received = number
            lifecycle.interrupted = True
            trainer.should_stop = True
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = None
