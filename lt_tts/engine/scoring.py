"""The figures of one validation, one test, or one sample of training batches."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torchmetrics import MetricCollection

from lt_tts.engine.ranks import Ranks
from lt_tts.engine.terms import Losses, Means, as_term
from lt_tts.errors import UserError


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
