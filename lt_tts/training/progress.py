"""What a person sees while a run goes on: a bar in steps, and a line for each validation."""

import logging
import time
from datetime import timedelta
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Timer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lt_tts.engine.callbacks.base import as_engine
from lt_tts.engine.lifecycle import StepObserver

# In a file or a scheduler's log there is no bar, but a line this often.
_SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


class ProgressReport(StepObserver):
    def __init__(self, show_bar: bool) -> None:
        self._show_bar = show_bar
        self._bar: Progress | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restart_pace(trainer)
        self._next_line = self._paced_since
        self._last_step = as_engine(pl_module)._lifecycle.last_step()
        console = Console(soft_wrap=True)
        self._show_bar &= trainer.progress_bar_callback is None  # the user's own takes its place
        if self._show_bar and trainer.is_global_zero and console.is_terminal:
            text = TextColumn("{task.description}", markup=False)
            self._bar = Progress(
                BarColumn(bar_width=16), text, console=console, refresh_per_second=2
            )
            self._task = self._bar.add_task(
                "starting", total=self._last_step, completed=trainer.global_step
            )
            self._bar.start()

    def after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._bar:
            self._bar.update(
                self._task, completed=trainer.global_step, description=self._status(trainer)
            )
        elif self._show_bar and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            log.info("%s", self._status(trainer))
        if any(trainer.global_step == u.start_step for u in as_engine(pl_module)._updates):
            self._restart_pace(trainer)  # steps take several times as long with the discriminator

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            stage = "test/" if trainer.testing else "val/"
            figures = {
                name: f"{name} {float(value):.4f}"
                for name, value in trainer.callback_metrics.items()
                if name.startswith(stage)
            }
            ranked = [getattr(each, "monitor", None) for each in trainer.checkpoint_callbacks]
            main = [*ranked, *(stage + name for name in as_engine(pl_module).main_figures)]
            shown = [figures[name] for name in dict.fromkeys(main) if name in figures]
            start, extra = f"step {trainer.global_step}: ", {}
            if as_engine(pl_module).main_figures and shown:
                extra["on_terminal"] = start + ", ".join(shown)
            log.info("%s", start + ", ".join(figures.values()), extra=extra)

    on_test_end = on_validation_end

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: Any) -> None:
        self.on_train_end(trainer, pl_module)

    def _restart_pace(self, trainer: Trainer) -> None:
        self._paced_from, self._paced_since = trainer.global_step, time.monotonic()

    def _status(self, trainer: Trainer) -> str:
        step = trainer.global_step
        pace = (time.monotonic() - self._paced_since) / max(1, step - self._paced_from)
        timers = [c for c in trainer.callbacks if isinstance(c, Timer)]  # type: ignore[attr-defined]
        limits = [left for timer in timers if (left := timer.time_remaining()) is not None]
        if self._last_step:
            limits.append(pace * (self._last_step - step))
        parts = [f"step {step}" + (f"/{self._last_step}" if self._last_step else "")]
        if limits:
            parts.append(f"{timedelta(seconds=round(max(0, min(limits))))} left")
        parts.append(f"{pace:.2f} s/step")
        for update in as_engine(trainer.lightning_module)._updates:
            if (loss := trainer.callback_metrics.get(f"train/{update.prefix}loss")) is not None:
                parts.append(f"{update.prefix.replace('_', ' ')}loss {float(loss):.3f}")
        return ", ".join(parts)
