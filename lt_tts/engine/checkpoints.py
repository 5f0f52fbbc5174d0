"""A `ModelCheckpoint` that keeps both the newest and the best checkpoints."""

import logging
import math
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, StochasticWeightAveraging
from torch import Tensor

from lt_tts.artifacts.checkpoint import HEADER, checkpoint_name, list_checkpoints
from lt_tts.engine.compatibility import is_checkpoint_due
from lt_tts.engine.module import as_engine
from lt_tts.engine.report import log_metrics
from lt_tts.errors import UserError, require_choice, require_whole, suggest_choice

log = logging.getLogger(__name__)


class Checkpoints(ModelCheckpoint):
    """A `ModelCheckpoint` for a run that must both be resumable and keep its best weights.

    Every validated step is a candidate for `save_top_k`. The three intervals, which can be
    combined, add checkpoints to resume from. The last step is always saved. Each file is named
    after its step and, if that step was validated, its score: the value of `monitor`.

    Args:
        dirpath: The folder for the checkpoints.
        monitor: The metric by which checkpoints are ranked, such as "val/loss". If None, only the
            newest checkpoints are kept.
        mode: "min" or "max". If None, it follows the module's `higher_is_better`.
        save_top_k: The number of best checkpoints to keep, or -1 for all.
        save_last: Whether to also write `last.ckpt`, as in `ModelCheckpoint`.
        every_n_train_steps: The number of steps between checkpoints.
        every_n_epochs: The number of epochs between checkpoints.
        train_time_interval: The training time between checkpoints.
        save_on_exception: Whether to save a checkpoint when an exception is raised.
        verbose: Whether to log a message for each ranked checkpoint.
        keep_last: The number of newest checkpoints to keep in addition to the best, or -1 for all.
        start_step: No checkpoint is saved before this step, unless the run ends or is stopped.
    """

    def __init__(
        self,
        dirpath: str | Path,
        *,
        monitor: str | None = None,
        mode: str | None = None,
        save_top_k: int = 1,
        save_last: Any = None,
        every_n_train_steps: int | None = None,
        every_n_epochs: int | None = None,
        train_time_interval: timedelta | None = None,
        save_on_exception: bool = False,
        verbose: bool = False,
        keep_last: int = 2,
        start_step: int = 0,
    ) -> None:
        require_whole("every_n_train_steps", every_n_train_steps or 0, 0)
        require_whole("every_n_epochs", every_n_epochs or 0, 0)
        require_whole("start_step", start_step, 0)
        require_whole("save_top_k", save_top_k, -1)
        if keep_last != -1:
            require_whole("keep_last (or -1, for all)", keep_last)
        if mode is not None:
            require_choice("mode", mode, ("min", "max"))
        super().__init__(
            dirpath,
            monitor=monitor,
            mode=mode or "min",
            save_top_k=save_top_k if monitor else 0,
            save_last=save_last,
            save_on_exception=save_on_exception,
            verbose=verbose,
            enable_version_counter=False,
        )
        # The intervals are set here because `ModelCheckpoint.__init__` allows only one of them.
        self._every_n_train_steps = every_n_train_steps or 0
        self._every_n_epochs = every_n_epochs or 0
        self._train_time_interval = train_time_interval
        self.directory = Path(dirpath)
        #: The best score among the steps that can be chosen as the best.
        self.best_score: float | None = None
        #: The score of the latest validation.
        self.last_score: float | None = None
        self._keep_last = keep_last
        self._start_step = start_step
        self._mode_is_known = mode is not None
        self._save_is_due = False
        self._recommends_newest = False
        self._pending_score: float | None = None

    @property
    def state_key(self) -> str:
        """A constant key. Lightning's contains the intervals, which may change on a resume."""
        return "Checkpoints"

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Determine `mode` before a saved state, which depends on it, is loaded."""
        self.choose_mode(pl_module)

    def choose_mode(self, module: LightningModule) -> None:
        """Ask the module whether the monitored metric should be high or low, unless known."""
        if self.monitor and not self._mode_is_known:
            higher_is_better = as_engine(module).higher_is_better(_strip_stage(self.monitor))
            self._mode_is_known = higher_is_better is not None
            self.mode = "max" if higher_is_better else "min"

    def get_recommended_name(self, module: LightningModule) -> str | None:
        """Return the file name of the checkpoint that a run folder loads. None means the newest."""
        if self.best_k_models and as_engine(module).recommends_best and not self._recommends_newest:
            return Path(self.best_model_path).name
        return None

    # Deciding when to save

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Refuse to overwrite later checkpoints, and forget best checkpoints that were deleted."""
        super().on_train_start(trainer, pl_module)
        step = trainer.global_step
        self._last_global_step_saved = step
        saved_steps = [saved_step for saved_step, _ in list_checkpoints(self.directory)]
        if trainer.strategy.broadcast(any(saved_step > step for saved_step in saved_steps)):
            raise UserError(
                f"{self.directory} holds checkpoints from after step {step}. Resume "
                "from the newest with ckpt_path, or choose another folder."
            )
        existing = [path for path in self.best_k_models if Path(path).exists()]
        existing = trainer.strategy.broadcast(existing)
        self.best_k_models = {path: self.best_k_models[path] for path in existing}
        self._sort_best_models()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        """Save a step that is due, unless a validation or the end of the epoch follows it."""
        lifecycle = as_engine(pl_module)._lifecycle
        due_by_step_or_time = lifecycle.stepped and is_checkpoint_due(self, trainer)
        due_by_epoch = lifecycle.ended_interval(None, self._every_n_epochs)
        if (due_by_step_or_time or due_by_epoch) and trainer.global_step >= self._start_step:
            self._save_is_due = True

        if lifecycle.interrupted:
            # Save at once, since the sender of the signal may kill the process soon.
            self._save(trainer)
            self._save_is_due = lifecycle.ended_epoch
        elif not (lifecycle.validation_due or lifecycle.ended_epoch or lifecycle.pending_batches):
            self._save_if_due(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Read the step's score, and save the step unless the end of the epoch follows it."""
        if trainer.state.fn != "fit":
            return
        score = self._read_score(trainer)  # In a sanity check, this only validates `monitor`.
        if trainer.sanity_checking:
            return
        self.last_score = score
        self._pending_score = score
        if not as_engine(pl_module)._lifecycle.ended_epoch:
            self._save_if_due(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save the last step of an epoch, including the changes that other hooks made after it."""
        self._save_if_due(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save the final weights, if they have not been saved yet."""
        used_swa = any(
            isinstance(callback, StochasticWeightAveraging) and callback.n_averaged
            for callback in trainer.callbacks  # type: ignore[attr-defined]
        )
        if used_swa and not as_engine(pl_module)._lifecycle.interrupted:
            # That callback has just copied its average into the module. These weights have no
            # score, and they replace the checkpoint of the last step.
            self._recommends_newest = True
            self.best_k_models.pop(self._last_checkpoint_saved, None)
            self._save(trainer)
        elif trainer.global_step > self._last_global_step_saved:  # Another callback ended the run.
            self._save(trainer)

    def _read_score(self, trainer: Trainer) -> float | None:
        """Return the monitored metric, or None if this step cannot be ranked."""
        if self.monitor is None:
            return None
        module = as_engine(trainer.lightning_module)
        self.choose_mode(module)

        if self.monitor not in trainer.callback_metrics:
            if module._is_loss(_strip_stage(self.monitor)):
                return None  # This loss is not computed until the discriminator starts.
            logged = [name for name in trainer.callback_metrics if name.startswith("val/")]
            problem = f"which is not logged. {suggest_choice(self.monitor, logged)}"
        elif not self._mode_is_known:
            problem = "which does not say whether higher is better. Set checkpoint.mode=min or max."
        else:
            score = float(trainer.callback_metrics[self.monitor])
            if math.isfinite(score):
                return score
            if not trainer.sanity_checking:
                log.warning("%s is not a number, so this step cannot be the best.", self.monitor)
            return None

        if not trainer.sanity_checking:
            self._save(trainer)  # The error must not lose the training so far.
        raise UserError(f"Checkpoints are ranked by {self.monitor}, {problem}")

    def _save_if_due(self, trainer: Trainer) -> None:
        """Save the current step if it is among the best, is the last, or ends an interval."""
        module = as_engine(trainer.lightning_module)
        step = trainer.global_step
        score = self._pending_score
        self._pending_score = None

        if score is not None and step >= module._first_ranked_step():
            self._update_best_score(trainer, score)
            if step >= self._start_step and not _is_fast_dev_run(trainer):
                metrics = self._build_metrics(trainer, score)
                self._save_topk_checkpoint(trainer, metrics)
                if self.format_checkpoint_name(metrics) in self.best_k_models:
                    self._finish_saving(trainer)
                    return

        is_unsaved = step > self._last_global_step_saved or score is not None
        is_unsaved_last_step = module._lifecycle.is_final and is_unsaved
        if is_unsaved_last_step or (self._save_is_due and not _is_skipping_updates(trainer)):
            self._save(trainer, score)

    def _update_best_score(self, trainer: Trainer, score: float) -> None:
        if self.best_score is None:
            self.best_score = score
        elif self.mode == "min":
            self.best_score = min(score, self.best_score)
        else:
            self.best_score = max(score, self.best_score)
        log_metrics(trainer, {f"{self.monitor}_best": self.best_score})

    def _save(self, trainer: Trainer, score: float | None = None) -> None:
        """Save the current step without ranking it."""
        if _is_fast_dev_run(trainer):
            return
        path = self.format_checkpoint_name(self._build_metrics(trainer, score))
        if not self.best_k_models:
            # Lightning does the same when there is no `monitor`. Loggers upload this file.
            self.best_model_path = path
        self._save_checkpoint(trainer, path)
        self._finish_saving(trainer)

    # Deciding what to keep

    def _finish_saving(self, trainer: Trainer) -> None:
        """Update `last.ckpt`, and delete the checkpoints that are no longer needed."""
        self._save_is_due = False
        newest = Path(self._last_checkpoint_saved)
        self._save_last_checkpoint(trainer, {})
        self._last_checkpoint_saved = str(newest)  # The line above sets this to `last.ckpt`.
        if trainer.is_global_zero and not _is_skipping_updates(trainer):
            self._delete_old_checkpoints(newest, trainer.global_step)
        as_engine(trainer.lightning_module)._lifecycle.report.restart_clock()

    def _delete_old_checkpoints(self, newest: Path, current_step: int) -> None:
        """Delete all checkpoints except for the best and the `keep_last` newest."""
        checkpoints = list_checkpoints(self.directory)
        recent = [path for step, path in reversed(checkpoints) if step < current_step]
        if self._keep_last != -1:
            recent = recent[: self._keep_last - 1]
        best = [Path(path) for path in self.best_k_models]
        names_to_keep = {path.name for path in (newest, *recent, *best)}
        for _, path in checkpoints:
            if path.name not in names_to_keep:
                path.unlink(missing_ok=True)

    def _should_remove_checkpoint(self, trainer: Trainer, previous: str, current: str) -> bool:
        # A checkpoint that is no longer among the best may still be among the newest.
        return False

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        """Return whether the score `current` is among the best.

        The later step wins a tie, because an error rate often reaches 0 long before training ends.
        """
        is_tie = bool(current == self.best_k_models.get(self.kth_best_model_path))
        return super().check_monitor_top_k(trainer, current) or is_tie

    def _save_checkpoint(self, trainer: Trainer, filepath: str) -> None:
        self._sort_best_models()
        super()._save_checkpoint(trainer, filepath)

    def _sort_best_models(self) -> None:
        """Keep the `save_top_k` best entries of `best_k_models`, and update related attributes."""
        sign = 1 if self.mode == "min" else -1
        # The sort by score is stable, so the later step wins a tie.
        latest_first = sorted(self.best_k_models.items(), reverse=True)
        ranked = sorted(latest_first, key=lambda entry: sign * float(entry[1]))
        if self.save_top_k != -1:
            ranked = ranked[: self.save_top_k]
        self.best_k_models = dict(ranked)
        if ranked:
            self.best_model_path, self.best_model_score = ranked[0]
            self.kth_best_model_path, self.kth_value = ranked[-1]

    # File names

    def format_checkpoint_name(
        self, metrics: dict[str, Tensor], filename: str | None = None, *_: Any, **__: Any
    ) -> str:
        """Return a checkpoint's path, whose name is like `step-00001000-loss-0.1234.ckpt`."""
        if filename is not None:  # Lightning passes a name for `last.ckpt`.
            return super().format_checkpoint_name(metrics, filename)
        score = float(metrics[self.monitor]) if self.monitor in metrics else None
        name = checkpoint_name(int(metrics["step"]), self.monitor, score)
        return str(Path(str(self.dirpath), name))

    def _build_metrics(self, trainer: Trainer, score: float | None) -> dict[str, Tensor]:
        """Return the values by which `ModelCheckpoint` names and ranks the current step."""
        metrics = {
            "epoch": torch.tensor(trainer.current_epoch),
            "step": torch.tensor(trainer.global_step),
        }
        if score is not None:
            metrics[str(self.monitor)] = torch.tensor(score)
        return metrics

    def _monitor_candidates(self, trainer: Trainer) -> dict[str, Tensor]:
        # Lightning calls this for `save_on_exception`, whose step has no score.
        return self._build_metrics(trainer, None)

    # Saved state. It holds file names instead of paths, so that a run folder can be moved.

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Record which checkpoint `lt_tts.load` should choose from the run folder."""
        checkpoint.setdefault(HEADER, {})["recommended"] = self.get_recommended_name(pl_module)

    def state_dict(self) -> dict[str, Any]:
        """Return the ranking of the checkpoints."""
        return {
            "ranked_by": [self.monitor, self.mode],
            "best": {Path(path).name: float(score) for path, score in self.best_k_models.items()},
            "best_score": self.best_score,
            "last_score": self.last_score,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the ranking, unless `monitor` or `mode` has changed since it was saved."""
        if state_dict["ranked_by"] != [self.monitor, self.mode]:
            return
        self.best_k_models = {
            str(Path(str(self.dirpath), name)): torch.tensor(score)
            for name, score in state_dict["best"].items()
        }
        self.best_score = state_dict["best_score"]
        self.last_score = state_dict["last_score"]
        self._sort_best_models()


def _strip_stage(name: str) -> str:
    """Remove the stage from a logged name, so that "val/loss" becomes "loss"."""
    return name.partition("/")[2]


def _is_fast_dev_run(trainer: Any) -> bool:
    return bool(trainer.fast_dev_run)


def _is_skipping_updates(trainer: Trainer) -> bool:
    """Return whether the latest update of any network was skipped.

    The weights may then have diverged, so they must not displace the last good checkpoints.
    """
    return any(update.consecutive_skips for update in as_engine(trainer.lightning_module)._updates)
