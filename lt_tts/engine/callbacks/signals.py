"""Turning Ctrl-C and SIGTERM into an orderly stop."""

import signal
import threading
import time
from types import FrameType
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from lt_tts.engine.callbacks.base import as_engine
from lt_tts.runtime import STOP_SIGNALS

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
