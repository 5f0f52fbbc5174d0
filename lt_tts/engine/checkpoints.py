"""A ModelCheckpoint that keeps the newest few checkpoints beside the best few."""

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
from lt_tts.engine.compatibility import interval_has_passed
from lt_tts.engine.module import as_engine
from lt_tts.engine.report import publish
from lt_tts.errors import UserError, require_choice, require_whole, suggestion

log = logging.getLogger(__name__)


class Checkpoints(ModelCheckpoint):
    """Lightning's ModelCheckpoint, for a run that must both resume and keep its best weights.

    Every validation competes for `save_top_k`. The intervals add checkpoints to resume from, and
    the last step is always saved. A file is named after its step and that step's own score.

    Args:
        mode: min or max. None follows the `higher_is_better` of the monitored score.
        keep_last: How many of the newest checkpoints stay, beside the best. -1 keeps all.
        start_step: Nothing earlier is saved, unless the run ends or is stopped there.

    The other arguments are ModelCheckpoint's. The three intervals may be combined.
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
        self._every_n_train_steps = every_n_train_steps or 0
        self._every_n_epochs = every_n_epochs or 0
        self._train_time_interval = train_time_interval
        self.directory = Path(dirpath)
        #: The best score among the steps that compete, and the latest score of any step.
        self.best_score: float | None = None
        self.last_score: float | None = None
        self._keep_last, self._start_step, self._knows_mode = keep_last, start_step, bool(mode)
        self._is_due = self._recommends_newest = False
        self._unsaved_score: float | None = None

    @property
    def state_key(self) -> str:
        return "Checkpoints"  # Lightning's includes the intervals, which may change on a resume

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.choose_mode(pl_module)

    def choose_mode(self, module: LightningModule) -> None:
        """Take `mode` from the module, if it was not given and the module knows the score."""
        if self.monitor and not self._knows_mode:
            higher_is_better = as_engine(module).higher_is_better(self.monitor.partition("/")[2])
            self._knows_mode = higher_is_better is not None
            self.mode = "max" if higher_is_better else "min"

    def recommended(self, module: LightningModule) -> str | None:
        """The name of the checkpoint that the folder stands for. None is the newest."""
        if self.best_k_models and as_engine(module).recommends_best and not self._recommends_newest:
            return Path(self.best_model_path).name
        return None

    # When to save

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_start(trainer, pl_module)
        self._last_global_step_saved = step = trainer.global_step
        is_behind = any(saved_step > step for saved_step, _ in list_checkpoints(self.directory))
        if trainer.strategy.broadcast(is_behind):
            raise UserError(
                f"{self.directory} holds checkpoints from after step {step}. Resume "
                "from the newest with ckpt_path, or choose another folder."
            )
        present = trainer.strategy.broadcast([p for p in self.best_k_models if Path(p).exists()])
        self.best_k_models = {path: self.best_k_models[path] for path in present}
        self._sort_best()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        lifecycle = as_engine(pl_module)._lifecycle
        is_due = lifecycle.stepped and interval_has_passed(self, trainer)
        is_due = is_due or lifecycle.is_every(None, self._every_n_epochs)
        self._is_due |= is_due and trainer.global_step >= self._start_step
        if lifecycle.interrupted:  # whoever sent the signal may not wait for a validation
            self._save(trainer)
            self._is_due = lifecycle.ended_epoch
        elif not (lifecycle.validation_due or lifecycle.ended_epoch or lifecycle.waiting):
            self._save_if_due(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            return
        score = self._read_score(trainer)
        if trainer.sanity_checking:
            return
        self.last_score = self._unsaved_score = score
        if not as_engine(pl_module)._lifecycle.ended_epoch:
            self._save_if_due(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """An epoch's last step is saved here, with whatever other hooks did at the epoch's end."""
        self._save_if_due(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        has_averaged = any(
            isinstance(callback, StochasticWeightAveraging) and callback.n_averaged
            for callback in trainer.callbacks  # type: ignore[attr-defined]
        )
        if has_averaged and not as_engine(pl_module)._lifecycle.interrupted:
            # That callback has only now put its average in the module. No score belongs to it.
            self._recommends_newest = True
            self.best_k_models.pop(self._last_checkpoint_saved, None)
            self._save(trainer)
        elif trainer.global_step > self._last_global_step_saved:  # another callback ended the run
            self._save(trainer)

    def _read_score(self, trainer: Trainer) -> float | None:
        if self.monitor is None:
            return None
        module = as_engine(trainer.lightning_module)
        self.choose_mode(module)
        if self.monitor not in trainer.callback_metrics:
            if module._is_loss(self.monitor.partition("/")[2]):
                return None  # a loss that waits for the discriminator's start
            logged = (name for name in trainer.callback_metrics if name.startswith("val/"))
            problem = f"which is not logged. {suggestion(self.monitor, logged)}"
        elif not self._knows_mode:
            problem = "which does not say whether higher is better. Set checkpoint.mode=min or max."
        elif math.isfinite(score := float(trainer.callback_metrics[self.monitor])):
            return score
        else:
            if not trainer.sanity_checking:
                log.warning("%s is not a number, so this step cannot be the best.", self.monitor)
            return None
        if not trainer.sanity_checking:
            self._save(trainer)
        raise UserError(f"Checkpoints are ranked by {self.monitor}, {problem}")

    def _save_if_due(self, trainer: Trainer) -> None:
        module, step = as_engine(trainer.lightning_module), trainer.global_step
        score, self._unsaved_score = self._unsaved_score, None
        if score is not None and step >= module._first_ranked_step():
            choose_best = min if self.mode == "min" else max
            self.best_score = choose_best(s for s in (score, self.best_score) if s is not None)
            publish(trainer, {f"{self.monitor}_best": self.best_score})
            metrics = self._metrics(trainer, score)
            if step >= self._start_step and not _is_dry_run(trainer):
                self._save_topk_checkpoint(trainer, metrics)
                if self.format_checkpoint_name(metrics) in self.best_k_models:
                    self._finish_saving(trainer)
                    return
        is_new = step > self._last_global_step_saved or score is not None
        if (module._lifecycle.is_final and is_new) or (self._is_due and not _is_failing(trainer)):
            self._save(trainer, score)

    def _save(self, trainer: Trainer, score: float | None = None) -> None:
        if not _is_dry_run(trainer):
            path = self.format_checkpoint_name(self._metrics(trainer, score))
            if not self.best_k_models:  # as in Lightning with no `monitor`; loggers upload it
                self.best_model_path = path
            self._save_checkpoint(trainer, path)
            self._finish_saving(trainer)

    # What to keep

    def _finish_saving(self, trainer: Trainer) -> None:
        newest, self._is_due = Path(self._last_checkpoint_saved), False
        self._save_last_checkpoint(trainer, {})
        self._last_checkpoint_saved = str(newest)
        if trainer.is_global_zero and not _is_failing(trainer):
            saved = list_checkpoints(self.directory)
            older = [path for step, path in reversed(saved) if step < trainer.global_step]
            spare = older if self._keep_last == -1 else older[: self._keep_last - 1]
            kept = {path.name for path in (newest, *spare, *map(Path, self.best_k_models))}
            for _, path in saved:
                if path.name not in kept:
                    path.unlink(missing_ok=True)
        as_engine(trainer.lightning_module)._lifecycle.report.restart_clock()

    def _should_remove_checkpoint(self, trainer: Trainer, previous: str, current: str) -> bool:
        return False  # one that is no longer among the best may still be among the newest

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        """The later step wins a tie, since an error rate of 0 often comes long before the end."""
        is_tie = bool(current == self.best_k_models.get(self.kth_best_model_path))
        return super().check_monitor_top_k(trainer, current) or is_tie

    def _save_checkpoint(self, trainer: Trainer, filepath: str) -> None:
        self._sort_best()
        super()._save_checkpoint(trainer, filepath)

    def _sort_best(self) -> None:
        sign = 1 if self.mode == "min" else -1
        latest_first = sorted(self.best_k_models.items(), reverse=True)
        ranked = sorted(latest_first, key=lambda entry: sign * float(entry[1]))
        ranked = ranked if self.save_top_k == -1 else ranked[: self.save_top_k]
        self.best_k_models = dict(ranked)
        if ranked:
            self.best_model_path, self.best_model_score = ranked[0]
            self.kth_best_model_path, self.kth_value = ranked[-1]

    def _metrics(self, trainer: Trainer, score: float | None) -> dict[str, Tensor]:
        metrics = {"epoch": trainer.current_epoch, "step": trainer.global_step}
        scores = {} if score is None else {str(self.monitor): torch.tensor(score)}
        return {name: torch.tensor(value) for name, value in metrics.items()} | scores

    def format_checkpoint_name(
        self, metrics: dict[str, Tensor], filename: str | None = None, *_: Any, **__: Any
    ) -> str:
        if filename is not None:
            return super().format_checkpoint_name(metrics, filename)
        score = float(metrics[self.monitor]) if self.monitor in metrics else None
        name = checkpoint_name(int(metrics["step"]), self.monitor, score)
        return str(Path(str(self.dirpath), name))

    def _monitor_candidates(self, trainer: Trainer) -> dict[str, Tensor]:
        return self._metrics(trainer, None)  # for `save_on_exception`, whose step has no score

    # What a checkpoint records. Names are relative, so that a run folder can be moved.

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.setdefault(HEADER, {})["recommended"] = self.recommended(pl_module)

    def state_dict(self) -> dict[str, Any]:
        return {
            "ranked_by": [self.monitor, self.mode],
            "best": {Path(path).name: float(score) for path, score in self.best_k_models.items()},
            "best_score": self.best_score,
            "last_score": self.last_score,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["ranked_by"] == [self.monitor, self.mode]:
            self.best_k_models = {
                str(Path(str(self.dirpath), name)): torch.tensor(score)
                for name, score in state_dict["best"].items()
            }
            self.best_score, self.last_score = state_dict["best_score"], state_dict["last_score"]
            self._sort_best()


def _is_dry_run(trainer: Any) -> bool:
    return bool(trainer.fast_dev_run)


def _is_failing(trainer: Trainer) -> bool:
    """Weights that give no usable update must not push the last good ones out."""
    return any(update.skips_in_a_row for update in as_engine(trainer.lightning_module)._updates)
