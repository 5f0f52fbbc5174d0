"""A callback that makes the real `train.py` work in rounds."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer

from benchmarks.speed.rounds import RoundTimer, read_settings
from lt_tts.engine.lifecycle import StepObserver


class RoundsCallback(StepObserver):
    """Times from the end of one step to the end of another, so loading and logging are included.

    For a voice, a round is an epoch and the unit is frames. For a vocoder, the unit is steps.
    """

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._timer = RoundTimer(pl_module.parameters()) if trainer.is_global_zero else None
        self._steps_per_round = read_settings().steps
        self._begin_round(trainer)

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._frames = batch.get("frames")

    def after_step(self, trainer: Trainer, pl_module: Any) -> None:
        if self._frames is None:
            self._amount += trainer.world_size
            is_finished = trainer.global_step % self._steps_per_round == 0
        else:
            self._amount += self._frames.sum()
            is_finished = pl_module._lifecycle.ended_epoch
        if not is_finished:
            return
        if any(update.skipped for update in pl_module._updates):
            raise RuntimeError("An update was skipped, so the measured time would be too short.")
        if self._timer:
            self._timer.end(float(self._amount), trainer.world_size)
        self._begin_round(trainer)

    def _begin_round(self, trainer: Trainer) -> None:
        self._amount = 0
        if self._timer:
            self._timer.begin()
        trainer.strategy.barrier()
