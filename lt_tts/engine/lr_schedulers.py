"""Stepping the torch schedulers from `configure_optimizers`, as automatic optimization does."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.utilities.types import LRSchedulerConfig

from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.update import Update
from lt_tts.errors import UserError, suggestion

log = logging.getLogger(__name__)


class SchedulerStepper:
    """Follows each scheduler's `interval`, `frequency`, `monitor` and `strict`.

    Lightning saves a checkpoint before it steps the plateau schedulers. The checkpoint therefore
    records the steps that are still due, and a resume takes them.
    """

    def __init__(self, trainer: Trainer, updates: Sequence[Update]) -> None:
        self._trainer, self._updates = trainer, updates
        self._due: dict[str, int] = {}  # by interval: the batch or epoch that has just ended
        self._monitored: dict[str, float] = {}
        self._step_counts: dict[int, object] = {}

    def start(self, saved: Mapping[str, Any] | None) -> None:
        self._step_counts.clear()
        self._due.clear()
        if saved:
            self._monitored = dict(saved["monitored"])
            for interval, number in saved["due"].items():
                for config in self._configs(interval, number, plateau=True):
                    if config.monitor in self._monitored:
                        self._step(config)

    def __call__(self, interval: str, plateau: bool) -> None:
        trainer = self._trainer
        number = 1 + (trainer.fit_loop.batch_idx if interval == "step" else trainer.current_epoch)
        if plateau:
            self._due.pop(interval, None)
            self._read_monitored()
        else:
            self._due[interval] = number
        for config in self._configs(interval, number, plateau):
            if not plateau or self._has_monitored(config):
                self._step(config)

    def state(self) -> dict[str, Any]:
        self._read_monitored()
        return {"due": dict(self._due), "monitored": dict(self._monitored)}

    def _configs(self, interval: str, number: int, plateau: bool) -> list[LRSchedulerConfig]:
        """A discriminator's scheduler waits for the discriminator's first update."""
        waiting = [update.optimizer for update in self._updates if update.start_epoch is None]
        return [
            config
            for config in self._trainer.lr_scheduler_configs
            if (config.interval, config.reduce_on_plateau) == (interval, plateau)
            and number % config.frequency == 0
            and config.scheduler.optimizer not in waiting
        ]

    def _read_monitored(self) -> None:
        for config in self._trainer.lr_scheduler_configs:
            if config.monitor and config.monitor in self._trainer.callback_metrics:
                self._monitored[config.monitor] = float(
                    self._trainer.callback_metrics[config.monitor]
                )

    def _has_monitored(self, config: LRSchedulerConfig) -> bool:
        if config.monitor in self._monitored:
            return True
        problem = f"{type(config.scheduler).__name__} monitors {config.monitor}, which"
        if config.strict:
            raise UserError(
                f"{problem} has not been logged. "
                f"{suggestion(config.monitor, self._trainer.callback_metrics)} To skip the "
                'scheduler until it has been, add "strict": False to its dict.'
            )
        log.warning("%s has not been logged yet, so it is skipped.", problem)
        return False

    def _step(self, config: LRSchedulerConfig) -> None:
        scheduler = config.scheduler
        count = getattr(scheduler, "last_epoch", None)
        if self._step_counts.get(id(scheduler), count) != count:
            raise UserError(
                f"{type(scheduler).__name__} is stepped twice: the engine steps the schedulers "
                "that configure_optimizers returns. Remove your own call of its step()."
            )
        metric = self._monitored[str(config.monitor)] if config.reduce_on_plateau else None
        patches.call_module_hook(self._trainer, "lr_scheduler_step", scheduler, metric)
        self._step_counts[id(scheduler)] = getattr(scheduler, "last_epoch", None)
