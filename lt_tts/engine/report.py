"""The training figures of one logging interval."""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import nn
from torchmetrics import MetricCollection

from lt_tts.engine.distributed import Ranks
from lt_tts.engine.terms import Losses, Means, as_term
from lt_tts.engine.update import Outcome, Update
from lt_tts.errors import UserError
from lt_tts.runtime import left_out_of_graphs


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


# Where a step's time goes.

_OUTSIDE = "other"


class Stopwatch:
    """Each moment counts for the innermost part alone. One that is not started measures nothing."""

    def __init__(self) -> None:
        self._device: torch.device | None = None
        self._open = [_OUTSIDE]
        self._seconds = defaultdict[str, float](float)
        self._clock = 0.0

    def start(self, device: torch.device) -> None:
        self._device, self._clock = device, time.perf_counter()

    def part(self, name: str) -> AbstractContextManager:
        return nullcontext() if self._device is None else self._timed(name)

    @contextmanager
    def calls_of(self, network: nn.Module, name: str) -> Iterator[None]:
        """Within this, a call of `network` is the part `name`."""
        if self._device is None:
            yield
            return
        with (
            network.register_forward_pre_hook(left_out_of_graphs(lambda *_: self.enter(name))),
            network.register_forward_hook(left_out_of_graphs(lambda *_: self.leave(name))),
        ):
            yield

    def enter(self, name: str) -> None:
        self._charge()
        self._open.append(name)

    def leave(self, name: str) -> None:
        self._charge()
        if self._open[-1] == name:
            self._open.pop()

    def skip(self) -> None:
        """Leave out the time since the last part."""
        self._clock = time.perf_counter()

    def take(self) -> dict[str, float]:
        """The seconds of each part since this was last called."""
        self._charge()
        seconds, self._seconds = self._seconds, defaultdict(float)
        return seconds

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        self.enter(name)
        with torch.profiler.record_function(name):
            yield
        self.leave(name)

    def _charge(self) -> None:
        if self._device is None:
            return
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        seconds = time.perf_counter() - self._clock
        self._clock += seconds
        self._seconds[self._open[-1]] += seconds


# The figures of one validation, one test, or one sample of training batches.


def higher_is_better(metrics: nn.Module, name: str) -> bool | None:
    """What the torchmetric that is logged as `name` declares, also inside a MetricCollection."""
    for key, metric in metrics.named_children():
        if isinstance(metric, MetricCollection) and name in metric.keys():  # noqa: SIM118
            return dict(metric.items())[name].higher_is_better
        if key == name:
            return getattr(metric, "higher_is_better", None)
    return None


class Scoring:
    """`metrics` are torchmetrics that the task updates. They start afresh here."""

    def __init__(self, metrics: nn.ModuleDict) -> None:
        self._metrics: dict[str, Any] = dict(metrics.items())
        self._means, self._score_names = Means(), set[str]()
        for metric in self._metrics.values():
            metric.reset()

    def add_losses(self, losses: Losses) -> None:
        for name, value in (losses or {}).items():
            term = as_term(name, value)
            self._means.add(name, float(term.total), float(term.count))

    def add_scores(self, scores: Losses) -> None:
        self._score_names.update(scores or ())
        self.add_losses(scores)

    def figures(self, ranks: Ranks) -> dict[str, float]:
        """Every rank must call this, and all get the same."""
        figures = self._means.over(ranks).values()
        # A score with nothing to count must not keep its value from the validation before.
        names = set().union(*ranks.gathered(self._score_names))
        figures |= dict.fromkeys(sorted(names - set(figures)), math.nan)
        for name, value in self._computed(ranks):
            if name in figures:
                raise UserError(f"{name!r} is in score_metrics, and is another figure's name too.")
            if (size := torch.as_tensor(value).numel()) != 1:
                raise UserError(
                    f"The metric {name!r} gives {size} values, and one can be logged. Choose an "
                    "average, or have it return a dict of single values."
                )
            figures[name] = float(value)
        return figures

    def _computed(self, ranks: Ranks) -> Iterator[tuple[str, Any]]:
        for name, metric in self._metrics.items():
            if not any(ranks.gathered(getattr(metric, "update_called", True))):
                raise UserError(f"score_metrics[{name!r}] was never updated. Do that in scores().")
            with warnings.catch_warnings():  # a rank may have had no batch
                warnings.filterwarnings("ignore", message=".*was called before the ``update``")
                value = metric.compute()
            yield from value.items() if isinstance(value, Mapping) else [(name, value)]
