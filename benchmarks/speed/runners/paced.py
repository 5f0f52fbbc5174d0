"""Runs train.py in rounds. A round runs from one step's end to another's, so it includes loading
and logging."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer

from benchmarks.speed.rounds import Rounds, given_settings
from lt_tts.engine.lifecycle import StepObserver


class Paced(StepObserver):
    """A voice's round is an epoch, and its work is frames. A vocoder's work is steps."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._rounds = Rounds(pl_module.parameters()) if trainer.is_global_zero else None
        self._steps = given_settings().steps
        self._begin(trainer)

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._frames = batch.get("frames")

    def after_step(self, trainer: Trainer, pl_module: Any) -> None:
        if self._frames is None:
            self._done += trainer.world_size
            finished = trainer.global_step % self._steps == 0
        else:
            self._done += self._frames.sum()
            finished = pl_module._lifecycle.ended_epoch
        if finished:
            if any(update.skipped for update in pl_module._updates):
                raise RuntimeError("A skipped update would flatter the time.")
            if self._rounds:
                self._rounds.end(float(self._done), trainer.world_size)
            self._begin(trainer)

    def _begin(self, trainer: Trainer) -> None:
        self._done = 0
        if self._rounds:
            self._rounds.begin()
        trainer.strategy.barrier()
