"""The callbacks that `lt-tts train` adds to every run, besides those of the engine."""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lt_tts.artifacts.checkpoint import HEADER
from lt_tts.engine.lifecycle import StepObserver
from lt_tts.engine.module import as_engine
from lt_tts.errors import UserError
from lt_tts.terminal import get_progress_listener

# When the output is not a terminal there is no progress bar, but a line this often.
_SECONDS_BETWEEN_PROGRESS_LINES = 30

# Only CUDA's allocator has an exception class of its own. The others are known by their messages.
_OUT_OF_MEMORY_MESSAGE = re.compile(
    r"out of memory|can't allocate memory|Cannot allocate memory|not enough memory|bad_alloc"
    r"|_ALLOC_FAILED|DataLoader worker .* killed by signal: (Killed|Bus error)|shared memory"
)
_REQUESTED_AMOUNT = re.compile(r"[Tt]ried to allocate ([\d.]+ \w+)")

log = logging.getLogger(__name__)


class RunRecord(Callback):
    """Records the run's config and data in each checkpoint, and checks that ranks agree on them.

    Args:
        entries: What to add to each checkpoint's header. `corpus` must be the same on all ranks.
    """

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = entries

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        corpus = self._entries["corpus"]
        is_same = trainer.strategy.broadcast(corpus) == corpus
        if not trainer.strategy.reduce_boolean_decision(is_same, all=True):
            raise UserError(
                "The processes of this run have read different corpora. Give every machine the "
                "same files at data.path, and leave them alone while the run starts."
            )

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        checkpoint.setdefault(HEADER, {}).update(self._entries)
        # `save_hyperparameters` also saves networks, which would make the file unsafe to read.
        for key in ("hyper_parameters", "datamodule_hyper_parameters"):
            if key in checkpoint:
                saved = checkpoint[key]
                checkpoint[key] = {name: saved[name] for name in saved if _is_plain(saved[name])}


def _is_plain(value: object) -> bool:
    """Return whether `torch.load(weights_only=True)` can read `value`."""
    if isinstance(value, dict) and type(value) is dict:
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str, torch.Tensor)


class ProgressReport(StepObserver):
    """Shows the progress of training in steps, and logs one line for each validation.

    Args:
        show_bar: Whether to show progress between validations.
    """

    def __init__(self, show_bar: bool) -> None:
        self._show_bar = show_bar
        self._bar: Progress | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restart_timing(trainer)
        self._next_line_time = self._timing_start_time
        self._last_step = as_engine(pl_module)._lifecycle.last_step()
        if trainer.progress_bar_callback is not None:  # The user's own bar replaces this one.
            self._show_bar = False
        console = Console(soft_wrap=True)
        if self._show_bar and trainer.is_global_zero and console.is_terminal:
            text = TextColumn("{task.description}", markup=False)
            self._bar = Progress(
                BarColumn(bar_width=16), text, console=console, refresh_per_second=2
            )
            self._bar_task = self._bar.add_task(
                "starting", total=self._last_step, completed=trainer.global_step
            )
            self._bar.start()

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        step = trainer.global_step
        if self._bar:
            self._bar.update(self._bar_task, completed=step, description=self._describe(trainer))
        elif self._show_bar and time.monotonic() >= self._next_line_time:
            self._next_line_time = time.monotonic() + _SECONDS_BETWEEN_PROGRESS_LINES
            log.info("%s", self._describe(trainer))
        self._notify_listener(trainer)
        # Steps take several times as long once a discriminator starts training.
        if any(step == update.start_step for update in as_engine(pl_module)._updates):
            self._restart_timing(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            self._log_metrics(trainer, pl_module, "val/")

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log_metrics(trainer, pl_module, "test/")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        get_progress_listener()("", 0, None)
        if self._bar:
            self._bar.stop()
            self._bar = None

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: Any) -> None:
        self.on_train_end(trainer, pl_module)

    def _log_metrics(self, trainer: Trainer, pl_module: LightningModule, prefix: str) -> None:
        """Log all metrics of a stage. The terminal gets only the monitored and the main ones."""
        texts = {
            name: f"{name} {float(value):.4f}"
            for name, value in trainer.callback_metrics.items()
            if name.startswith(prefix)
        }
        module = as_engine(pl_module)
        by_corpus = module._lifecycle.corpus_evaluation.metrics
        main_names = [prefix + name for name in module.main_metrics]
        if by_corpus and not main_names:
            main_names = [name for name in texts if name.split("/")[1] not in by_corpus]
        monitored = [getattr(c, "monitor", None) for c in trainer.checkpoint_callbacks]
        # Each corpus of a mixture shows only its own value of what is monitored.
        for monitor in filter(None, monitored):
            main_names += [f"{prefix}{name}/{monitor.rpartition('/')[2]}" for name in by_corpus]
        brief = [texts[name] for name in dict.fromkeys([*monitored, *main_names]) if name in texts]

        heading = f"step {trainer.global_step}: "
        extra = {}
        if main_names and brief:
            extra["on_terminal"] = heading + ", ".join(brief)
        log.info("%s", heading + ", ".join(texts.values()), extra=extra)

    def _restart_timing(self, trainer: Trainer) -> None:
        self._timing_start_step = trainer.global_step
        self._timing_start_time = time.monotonic()

    def _measure_step_seconds(self, trainer: Trainer) -> float:
        elapsed = time.monotonic() - self._timing_start_time
        return elapsed / max(1, trainer.global_step - self._timing_start_step)

    def _notify_listener(self, trainer: Trainer) -> None:
        step_seconds = self._measure_step_seconds(trainer)
        seconds_left = self._estimate_seconds_left(trainer, step_seconds)
        seconds_done = trainer.global_step * step_seconds
        fraction = 0.0
        if seconds_left is not None and seconds_done:
            fraction = seconds_done / (seconds_done + seconds_left)
        get_progress_listener()(f"Training, step {trainer.global_step}", fraction, seconds_left)

    def _describe(self, trainer: Trainer) -> str:
        """Return one line with the step, the time left, the speed and the losses."""
        step = trainer.global_step
        step_seconds = self._measure_step_seconds(trainer)

        parts = [f"step {step}/{self._last_step}" if self._last_step else f"step {step}"]
        seconds_left = self._estimate_seconds_left(trainer, step_seconds)
        if seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(seconds_left))} left")
        parts.append(f"{step_seconds:.2f} s/step")
        for update in as_engine(trainer.lightning_module)._updates:
            loss = trainer.callback_metrics.get(f"train/{update.prefix}loss")
            if loss is not None:
                parts.append(f"{update.prefix.replace('_', ' ')}loss {float(loss):.3f}")
        return ", ".join(parts)

    def _estimate_seconds_left(self, trainer: Trainer, step_seconds: float) -> float | None:
        """Return the time until the step limit or the time limit, whichever comes first."""
        estimates = []
        if self._last_step:
            estimates.append(step_seconds * (self._last_step - trainer.global_step))
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            remaining = callback.time_remaining() if isinstance(callback, Timer) else None
            if remaining is not None:
                estimates.append(remaining)
        return max(0, min(estimates)) if estimates else None


class OutOfMemory(UserError):
    """A run has run out of memory. Unlike most errors, this may happen on one rank alone."""


class MemoryWatch(Callback):
    """Tracks the current batch, so that running out of memory can be explained.

    Args:
        data: The `data` section as written. The advice names only the keys that it has.
    """

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self._batch: Any = None
        self._when = "before the first step"
        self._is_training = True

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, *_: Any
    ) -> None:
        self._batch = batch
        self._when = f"in step {trainer.global_step + 1}"
        self._is_training = True

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, *_: Any
    ) -> None:
        self._batch = batch
        self._when = f"while scoring step {trainer.global_step}"
        self._is_training = False

    def on_test_batch_start(self, *arguments: Any) -> None:
        self.on_validation_batch_start(*arguments)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._batch = None
        self._when = f"after step {trainer.global_step}"
        self._is_training = True

    @contextmanager
    def explain_errors(self) -> Iterator[None]:
        """Turn an allocator's error into an `OutOfMemory` that says what to lower."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            has_own_class = isinstance(error, MemoryError | torch.OutOfMemoryError)
            if not has_own_class and not _OUT_OF_MEMORY_MESSAGE.search(str(error)):
                raise
            amount = _REQUESTED_AMOUNT.search(str(error))
            request = f" (asking for {amount[1]})" if amount else ""
            raise OutOfMemory(
                f"Out of memory {self._when}{request}, with {self._describe_batch()}.\n"
                f"{self._advise(error)} Saved checkpoints are intact, and the command resumes "
                "from them."
            ) from error

    def _describe_batch(self) -> str:
        tensors = {}
        if isinstance(self._batch, Mapping):
            tensors = {name: value for name, value in self._batch.items() if torch.is_tensor(value)}
        if not tensors:
            return f"data.batch_size={self._data.get('batch_size')}"
        largest = max(tensors, key=lambda name: tensors[name].numel())
        shape = " x ".join(map(str, tensors[largest].shape))
        return f"a batch of {len(tensors[largest])} on each device ({largest}: {shape})"

    def _advise(self, error: Exception) -> str:
        if re.search("worker|shared memory", str(error)):
            batch_size = self._list_settings("batch_size")
            return f"Set data.num_workers=0, enlarge /dev/shm, or lower {batch_size}."

        has_whole_utterances = "batch_frames" in self._data
        if not self._is_training:
            length_key = "max_seconds" if has_whole_utterances else "max_evaluation_seconds"
            return f"Lower {self._list_settings('validation_batch_size', length_key)}."

        sizes = self._list_settings("batch_frames", "batch_size", "segment_length", "crop_seconds")
        advice = f"Lower {sizes}"
        if has_whole_utterances and not self._data["batch_frames"]:
            advice += ", or bound long batches with data.batch_frames"
        return (
            f"{advice}. Half the batch with twice trainer.accumulate_grad_batches takes the same "
            "step; on a GPU, trainer.precision=bf16-mixed saves memory too."
        )

    def _list_settings(self, *keys: str) -> str:
        """Return those of `keys` that are set, with their values."""
        settings = [
            f"data.{key} (now {self._data[key]})" for key in keys if self._data.get(key) is not None
        ]
        return " or ".join(settings)
