"""Accumulating losses, metrics and timings, and logging them."""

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
from lt_tts.engine.terms import Losses, to_term
from lt_tts.engine.update import Outcome, Update
from lt_tts.errors import UserError
from lt_tts.runtime import disable_compile


class RunningMeans:
    """A running sum and count for each of several names."""

    def __init__(self) -> None:
        self.entries: dict[str, tuple[float, float]] = {}

    def add(self, name: str, total: float, count: float = 1) -> None:
        """Add `count` values of `name`, whose sum is `total`."""
        old_total, old_count = self.entries.get(name, (0.0, 0.0))
        self.entries[name] = (old_total + total, old_count + count)

    def all_reduce(self, ranks: Ranks) -> "RunningMeans":
        """Return the combined sums and counts of all ranks."""
        combined = RunningMeans()
        for entries in ranks.all_gather(self.entries):
            for name, (total, count) in entries.items():
                combined.add(name, total, count)
        return combined

    def compute(self) -> dict[str, float]:
        """Return the mean of each name whose count is not zero."""
        return {name: total / count for name, (total, count) in self.entries.items() if count}


class Stopwatch:
    """Measures how long each named part of a step takes. It does nothing until it is started.

    Parts may be nested, and time counts only for the innermost one. Time outside all parts is
    reported as "other".
    """

    def __init__(self) -> None:
        self._device: torch.device | None = None
        self._open_parts = ["other"]
        self._seconds: dict[str, float] = defaultdict(float)
        self._last_time = 0.0

    def start(self, device: torch.device) -> None:
        """Start measuring. From now on, `device` is synchronized before and after each part."""
        self._device = device
        self.restart_clock()

    def restart_clock(self) -> None:
        """Discard the time since a part last began or ended."""
        self._last_time = time.perf_counter()

    def measure(self, name: str) -> AbstractContextManager:
        """Return a context whose duration counts as the part `name`."""
        return nullcontext() if self._device is None else self._measure(name)

    @contextmanager
    def measure_forward(self, network: nn.Module, name: str) -> Iterator[None]:
        """Count every call of `network` inside this context as the part `name`."""
        if self._device is None:
            yield
            return
        with (
            network.register_forward_pre_hook(disable_compile(lambda *_: self._enter(name))),
            network.register_forward_hook(disable_compile(lambda *_: self._exit(name))),
        ):
            yield

    def pop_seconds(self) -> dict[str, float]:
        """Return the duration of each part since the previous call."""
        self._record_elapsed_time()
        seconds = self._seconds
        self._seconds = defaultdict(float)
        return seconds

    @contextmanager
    def _measure(self, name: str) -> Iterator[None]:
        self._enter(name)
        with torch.profiler.record_function(name):
            yield
        self._exit(name)

    def _enter(self, name: str) -> None:
        self._record_elapsed_time()
        self._open_parts.append(name)

    def _exit(self, name: str) -> None:
        self._record_elapsed_time()
        if self._open_parts[-1] == name:
            self._open_parts.pop()

    def _record_elapsed_time(self) -> None:
        """Add the time since the last measurement to the innermost open part."""
        if self._device is None:
            return
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        now = time.perf_counter()
        self._seconds[self._open_parts[-1]] += now - self._last_time
        self._last_time = now


class TrainingReport:
    """Accumulates the training metrics of one logging interval."""

    def __init__(self) -> None:
        self.stopwatch = Stopwatch()
        self._step_losses: dict[str, float] = {}
        self._last_time = time.perf_counter()
        self._epoch_seconds = 0.0
        self._losses = RunningMeans()
        self._other_metrics = RunningMeans()  # These are keyed by their full logged names.
        self._reset_timings()

    def _reset_timings(self) -> None:
        #: The number of steps since the last call to `compute`.
        self.num_steps = 0
        self._seconds = 0.0
        self._part_seconds: dict[str, float] = defaultdict(float)
        self._amounts: dict[str, float] = defaultdict(float)

    def restart_clock(self) -> None:
        """Exclude the time since the last step, such as a validation, from the timings."""
        self.stopwatch.restart_clock()
        self._last_time = time.perf_counter()

    def add_update(self, update: Update, outcome: Outcome) -> None:
        """Record the losses and the gradient norm of an update, unless it was skipped."""
        if outcome.skip_reason is not None:
            return
        self._step_losses.update(outcome.stats.means)
        for name, total in outcome.stats.totals.items():
            self._losses.add(name, total, outcome.stats.counts[name])
        self._other_metrics.add(f"optim/{update.prefix}grad_norm", outcome.stats.norm)

    def add_scores(self, scores: Mapping[str, float]) -> None:
        """Record metrics that were computed on training batches."""
        for name, score in scores.items():
            self._other_metrics.add(f"train/{name}", score)

    def add_step(self, amounts: Mapping[str, float]) -> None:
        """Record the duration of a completed step, and its amounts from `throughput`."""
        for name, seconds in self.stopwatch.pop_seconds().items():
            self._part_seconds[name] += seconds
        now = time.perf_counter()
        step_seconds = now - self._last_time
        self._last_time = now
        self.num_steps += 1
        self._seconds += step_seconds
        self._epoch_seconds += step_seconds
        for name, amount in amounts.items():
            self._amounts[name] += amount

    def end_epoch(self, is_complete: bool) -> None:
        """Record the duration of the epoch, unless the run was resumed in the middle of it."""
        if is_complete:
            self._other_metrics.add("time/epoch_seconds", self._epoch_seconds)
        self._epoch_seconds = 0.0

    def pop_step_losses(self, updates: Sequence[Update]) -> dict[str, float]:
        """Return the losses of the latest step alone, under their logged names."""
        losses = self._step_losses
        self._step_losses = {}
        return format_losses("train", losses, updates)

    def compute(self, updates: Sequence[Update], end_interval: bool) -> dict[str, float]:
        """Return the metrics of the interval so far, and reset the timings.

        Args:
            updates: The update of each network.
            end_interval: Whether to reset the losses too. A run that stops in the middle of an
                interval keeps them, so that it logs the same means after it is resumed.
        """
        metrics = format_losses("train", self._losses.compute(), updates)
        metrics.update(self._other_metrics.compute())
        for update in updates:
            prefix = f"optim/{update.prefix}"
            if update.last_lr is not None:
                metrics[f"{prefix}lr"] = float(update.last_lr)
            metrics[f"{prefix}skipped"] = update.skipped
            metrics[f"{prefix}loss_scale"] = update.scale.value if update.scale else 1.0
            if update.scale:
                metrics[f"{prefix}redone"] = update.redone
        metrics["time/step_seconds"] = self._seconds / self.num_steps
        for name, seconds in self._part_seconds.items():
            metrics[f"time/{name}_seconds"] = seconds / self.num_steps
        for name, amount in self._amounts.items():
            metrics[f"time/{name}_per_second"] = amount / self._seconds

        self._reset_timings()
        if end_interval:
            self._losses = RunningMeans()
            self._other_metrics = RunningMeans()
        else:
            self._other_metrics.entries.pop("time/epoch_seconds", None)
        return metrics

    def state_dict(self) -> dict[str, dict]:
        """Return the sums of the unfinished interval, without timings, for a resumed run."""
        others = dict(self._other_metrics.entries)
        others.pop("time/epoch_seconds", None)
        return {"losses": dict(self._losses.entries), "others": others}

    def load_state_dict(self, state: Mapping[str, dict]) -> None:
        """Continue the interval that `state_dict` saved."""
        self._losses.entries = dict(state["losses"])
        self._other_metrics.entries = dict(state["others"])


class EvaluationReport:
    """Accumulates the losses and metrics of one validation, one test, or one step's batches.

    Args:
        metrics: The torchmetrics that the task updates in `scores`. They are reset here.
    """

    def __init__(self, metrics: nn.ModuleDict) -> None:
        self._metrics: dict[str, Any] = dict(metrics.items())
        self._means = RunningMeans()
        self._score_names: set[str] = set()
        for metric in self._metrics.values():
            metric.reset()

    def add_losses(self, losses: Losses) -> None:
        """Add the losses of one batch."""
        for name, value in (losses or {}).items():
            term = to_term(name, value)
            self._means.add(name, float(term.total), float(term.count))

    def add_scores(self, scores: Losses) -> None:
        """Add the result of `scores` for one batch."""
        self._score_names.update(scores or ())
        self.add_losses(scores)

    def compute(self, ranks: Ranks) -> dict[str, float]:
        """Return all losses and metrics by name, over all ranks. Call this on all ranks."""
        results = self._means.all_reduce(ranks).compute()
        # A score with a count of 0 is reported as NaN. If it were omitted, callbacks would see its
        # value from the previous validation.
        for name in sorted(ranks.gather_unique(self._score_names)):
            results.setdefault(name, math.nan)

        for name, value in self._compute_torchmetrics(ranks):
            if name in results:
                raise UserError(
                    f"{name!r} is in score_metrics, and is also the name of another loss or "
                    "metric. Rename one of them."
                )
            size = torch.as_tensor(value).numel()
            if size != 1:
                raise UserError(
                    f"The metric {name!r} gives {size} values, but only one can be logged. Choose "
                    "an average, or have it return a dict of single values."
                )
            results[name] = float(value)
        return results

    def _compute_torchmetrics(self, ranks: Ranks) -> Iterator[tuple[str, Any]]:
        for name, metric in self._metrics.items():
            if not any(ranks.all_gather(getattr(metric, "update_called", True))):
                raise UserError(f"score_metrics[{name!r}] was never updated. Do that in scores().")
            with warnings.catch_warnings():
                # It is normal for some ranks to have had no batch.
                warnings.filterwarnings("ignore", message=".*was called before the ``update``")
                value = metric.compute()
            if isinstance(value, Mapping):
                yield from value.items()
            else:
                yield name, value


def higher_is_better(metrics: nn.Module, name: str) -> bool | None:
    """Return `higher_is_better` of the torchmetric that is logged as `name`, or None if unknown.

    The metric can be a child of `metrics`, or a member of a `MetricCollection` that is a child.
    """
    for key, metric in metrics.named_children():
        if isinstance(metric, MetricCollection) and name in metric.keys():  # noqa: SIM118
            return dict(metric.items())[name].higher_is_better
        if key == name:
            return getattr(metric, "higher_is_better", None)
    return None


def format_losses(
    stage: str, means: dict[str, float], updates: Sequence[Update]
) -> dict[str, float]:
    """Prefix each name in `means` with `stage`, and add each network's weighted total loss."""
    metrics = {f"{stage}/{name}": mean for name, mean in means.items()}
    for update in updates:
        if any(name in means for name in update.table.names):
            total_name = f"{update.prefix}loss"
            if total_name in means:  # The task uses this name for one of its own losses.
                total_name = f"total_{total_name}"
            metrics[f"{stage}/{total_name}"] = update.table.weighted_total(means)
    return metrics


def log_metrics(trainer: Trainer, metrics: Mapping[str, float]) -> None:
    """Write `metrics` to all of the Trainer's loggers at the current step, and flush them."""
    for logger in trainer.loggers:
        logger.log_metrics(dict(metrics), step=trainer.global_step)
        logger.save()
