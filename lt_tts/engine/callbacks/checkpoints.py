"""Saving on time, and keeping the last few and the best few."""

import logging
import math
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from lt_tts.artifacts.checkpoint import HEADER, checkpoint_name, list_checkpoints
from lt_tts.engine.callbacks.base import as_engine
from lt_tts.engine.report import publish
from lt_tts.errors import UserError, require_choice, require_whole, suggestion

log = logging.getLogger(__name__)


class Checkpoints(Checkpoint):
    """Saves at intervals from `start_step` on, at each new best score, and at the last step.

    A step that is validated is saved after its validation, so a name carries that step's own
    score. `keep_last=-1` keeps every checkpoint.
    """

    def __init__(
        self,
        directory: str | Path,
        *,
        every_n_steps: int | None = None,
        every_n_epochs: int | None = None,
        start_step: int = 0,
        keep_last: int = 2,
        keep_best: int = 1,
        monitor: str | None = None,
        mode: str = "min",
    ) -> None:
        require_whole("every_n_steps", every_n_steps or 0, 0)
        require_whole("every_n_epochs", every_n_epochs or 0, 0)
        require_whole("start_step", start_step, 0)
        require_whole("keep_best", keep_best, 0)
        if keep_last != -1:
            require_whole("keep_last (or -1, for all)", keep_last)
        require_choice("mode", mode, ("min", "max"))
        self.directory = Path(directory)
        self.monitor, self.mode = monitor, mode
        #: The best score among the steps that compete, and the latest score of any step.
        self.best_score: float | None = None
        self.last_score: float | None = None
        self._intervals = every_n_steps, every_n_epochs
        self._start_step, self._keep_last, self._keep_best = start_step, keep_last, keep_best
        self._best: dict[str, float] = {}  # file name to score, best first
        self._owed = False
        self._saved_step = 0

    def _recommended(self, pl_module: LightningModule) -> str | None:
        return next(iter(self._best), None) if as_engine(pl_module).recommends_best else None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_step = trainer.global_step
        later = [path for step, path in list_checkpoints(self.directory) if step > self._saved_step]
        if trainer.strategy.broadcast(bool(later)):
            raise UserError(
                f"{self.directory} holds checkpoints from after step {self._saved_step}. Resume "
                "from the newest with ckpt_path, or choose another folder."
            )
        present = {name: s for name, s in self._best.items() if (self.directory / name).exists()}
        self._best = dict(list(trainer.strategy.broadcast(present).items())[: self._keep_best])

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        lifecycle = as_engine(pl_module)._lifecycle
        if trainer.global_step >= self._start_step and lifecycle.is_every(*self._intervals):
            self._owed = True
        if lifecycle.interrupted:  # whoever sent the signal may not wait for a validation
            self._save(trainer)
        elif not lifecycle.validation_due:
            self._save_if_owed(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            self._score(trainer)
        elif trainer.state.fn == "fit":
            self.last_score = self._score(trainer)
            if self.last_score is not None:
                self._rank(trainer, self.last_score)
            self._save_if_owed(trainer, self.last_score)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step > self._saved_step:  # another callback ended the run
            self._save(trainer)

    def _score(self, trainer: Trainer) -> float | None:
        if self.monitor is None:
            return None
        if self.monitor in trainer.callback_metrics:
            score = float(trainer.callback_metrics[self.monitor])
            if math.isfinite(score):
                return score
            if not trainer.sanity_checking:
                log.warning("%s is not a number, so this step cannot be the best.", self.monitor)
            return None
        for update in as_engine(trainer.lightning_module)._updates:
            if self.monitor.removeprefix("val/") in (*update.table.names, f"{update.prefix}loss"):
                return None  # a loss that waits for the discriminator's start
        if not trainer.sanity_checking:
            self._save(trainer)
        logged = (name for name in trainer.callback_metrics if name.startswith("val/"))
        raise UserError(
            f"Checkpoints are ranked by {self.monitor}, which is not logged. "
            + suggestion(self.monitor, logged)
        )

    def _rank(self, trainer: Trainer, score: float) -> None:
        step, sign = trainer.global_step, 1 if self.mode == "min" else -1
        if step < as_engine(trainer.lightning_module)._first_ranked_step():
            return
        if self.best_score is None or sign * score < sign * self.best_score:
            self.best_score = score
        publish(trainer, {f"{self.monitor}_best": self.best_score})
        if step >= self._start_step:
            name = checkpoint_name(step, self.monitor, score)
            # The later step wins a tie, as an error rate of 0 is often reached long before the end.
            ranked = sorted(({name: score} | self._best).items(), key=lambda entry: sign * entry[1])
            self._best = dict(ranked[: self._keep_best])

    def _save_if_owed(self, trainer: Trainer, score: float | None = None) -> None:
        module = as_engine(trainer.lightning_module)
        is_best = checkpoint_name(trainer.global_step, self.monitor, score) in self._best
        if is_best or module._lifecycle.is_final or (self._owed and not self._failing(trainer)):
            self._save(trainer, score)

    @staticmethod
    def _failing(trainer: Trainer) -> bool:
        """Weights that give no usable update must not push the last good ones out."""
        return any(update.skips_in_a_row for update in as_engine(trainer.lightning_module)._updates)

    def _save(self, trainer: Trainer, score: float | None = None) -> None:
        step = trainer.global_step
        newest = self.directory / checkpoint_name(step, self.monitor, score)
        trainer.save_checkpoint(newest, weights_only=False)
        self._saved_step, self._owed = step, False
        if trainer.is_global_zero and not self._failing(trainer):
            saved = list_checkpoints(self.directory)
            older = [path for at, path in saved if at < step]
            spare = len(older) if self._keep_last == -1 else self._keep_last - 1
            kept = {newest.name, *self._best, *(path.name for path in older[::-1][:spare])}
            for _, path in saved:
                if path.name not in kept:
                    path.unlink(missing_ok=True)
        as_engine(trainer.lightning_module)._lifecycle.report.restart_clock()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.setdefault(HEADER, {})["recommended"] = self._recommended(pl_module)

    def state_dict(self) -> dict[str, Any]:
        return {
            "ranked_by": [self.monitor, self.mode],
            "best": dict(self._best),
            "best_score": self.best_score,
            "last_score": self.last_score,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["ranked_by"] == [self.monitor, self.mode]:
            self._best = dict(state_dict["best"])
            self.best_score, self.last_score = state_dict["best_score"], state_dict["last_score"]
