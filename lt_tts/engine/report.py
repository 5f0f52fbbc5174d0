"""The training figures of one logging interval."""

import time
from collections.abc import Mapping, Sequence

from lightning.pytorch import Trainer

from lt_tts.engine.stopwatch import Stopwatch
from lt_tts.engine.terms import Means
from lt_tts.engine.update import Outcome, Update


class TrainingReport:
    def __init__(self) -> None:
        self.stopwatch = Stopwatch()
        self._clock = time.perf_counter()
        self._epoch_seconds = 0.0
        #: The metrics that were logged last.
        self.latest: dict[str, float] = {}
        self._step_losses: dict[str, float] = {}
        self._reset()

    def _reset(self) -> None:
        self._losses, self._others, self._amounts, self._parts = Means(), Means(), Means(), Means()
        self.steps, self._seconds = 0, 0.0

    def restart_clock(self) -> None:
        """Leave what happened since the last step, such as validation, out of the timings."""
        self.stopwatch.skip()
        self._clock = time.perf_counter()

    def add_update(self, update: Update, outcome: Outcome) -> None:
        if outcome.skipped_because is None:
            self._step_losses |= outcome.stats.means
            for name, total in outcome.stats.totals.items():
                self._losses.add(name, total, outcome.stats.counts[name])
            self._others.add(f"optim/{update.prefix}grad_norm", outcome.stats.norm)

    def take_step_losses(self, updates: Sequence[Update]) -> dict[str, float]:
        """The latest step's own losses, under their logged names."""
        losses, self._step_losses = self._step_losses, {}
        return loss_figures("train", losses, updates)

    def add_scores(self, scores: Mapping[str, float]) -> None:
        for name, score in scores.items():
            self._others.add(f"train/{name}", score)

    def add_step(self, amounts: Mapping[str, float]) -> None:
        for name, spent in self.stopwatch.take().items():
            self._parts.add(name, spent)
        seconds = time.perf_counter() - self._clock
        self._clock += seconds
        self.steps += 1
        self._seconds += seconds
        self._epoch_seconds += seconds
        for name, amount in amounts.items():
            self._amounts.add(name, amount)

    def end_epoch(self, whole: bool) -> None:
        if whole:
            self._others.add("time/epoch_seconds", self._epoch_seconds)
        self._epoch_seconds = 0.0

    def state(self) -> dict[str, dict]:
        """The sums of an interval that is not over, which a resumed run goes on with."""
        others = {k: v for k, v in self._others.entries.items() if not k.startswith("time/")}
        return {"losses": dict(self._losses.entries), "others": others}

    def load_state(self, state: Mapping[str, dict]) -> None:
        self._losses.entries, self._others.entries = dict(state["losses"]), dict(state["others"])

    def take(self, updates: Sequence[Update], ends_interval: bool) -> dict[str, float]:
        """The interval's figures so far."""
        figures = loss_figures("train", self._losses.values(), updates) | self._others.values()
        for update in updates:
            prefix = f"optim/{update.prefix}"
            if update.last_rate is not None:
                figures[f"{prefix}lr"] = float(update.last_rate)
            figures[f"{prefix}skipped"] = update.skipped
            figures[f"{prefix}loss_scale"] = update.scale.value if update.scale else 1.0
            if update.scale:
                figures[f"{prefix}redone"] = update.redone
        figures["time/step_seconds"] = self._seconds / self.steps
        for name, (spent, _) in self._parts.entries.items():
            figures[f"time/{name}_seconds"] = spent / self.steps
        for name, (amount, _) in self._amounts.entries.items():
            figures[f"time/{name}_per_second"] = amount / self._seconds
        state = self.state()
        self._reset()
        if not ends_interval:
            self.load_state(state)
        self.latest = figures
        return figures


def loss_figures(
    stage: str, means: dict[str, float], updates: Sequence[Update]
) -> dict[str, float]:
    """Each mean under its logged name, and each network's weighted total."""
    figures = {f"{stage}/{name}": mean for name, mean in means.items()}
    for update in updates:
        if any(name in means for name in update.table.names):
            # A task may call one of its own losses "loss"; that one keeps the name.
            name = f"{update.prefix}loss"
            name = f"total_{name}" if name in means else name
            figures[f"{stage}/{name}"] = update.table.weighted_total(means)
    return figures


def publish(trainer: Trainer, figures: Mapping[str, float]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics(dict(figures), step=trainer.global_step)
        logger.save()
