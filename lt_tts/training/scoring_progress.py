"""Progress while a split is scored before or after training, when there is no training bar."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from lt_tts.heartbeat import steady_progress


class ScoringProgress(Callback):
    """Shows the progress of `Trainer.test` and `Trainer.validate` on rank 0."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._report: Callable[[float], None] | None = None
        self._batches = 0.0
        self._finished_batches = 0

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "validate":
            self._start(trainer, "Scoring the validation split", sum(trainer.num_val_batches))

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(trainer, "Scoring the test split", sum(trainer.num_test_batches))

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        self._advance()

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        self._advance()

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop()

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: Any) -> None:
        self._stop()

    def _start(self, trainer: Trainer, description: str, batches: float) -> None:
        if trainer.is_global_zero:
            self._batches = batches
            self._finished_batches = 0
            self._report = self._stack.enter_context(steady_progress(description))

    def _advance(self) -> None:
        if self._report:
            self._finished_batches += 1
            self._report(self._finished_batches / self._batches)

    def _stop(self) -> None:
        self._report = None
        self._stack.close()
