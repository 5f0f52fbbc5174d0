"""A classifier's confusion matrix, and the precision, recall and F1 score of each class."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

#: The headings of the table that `Confusion.rows` returns.
COLUMNS = ("class", "precision", "recall", "f1", "examples")


class ClassMetrics(NamedTuple):
    """One row of the table of metrics. `examples` is the number of examples of the class."""

    name: str
    precision: float
    recall: float
    f1: float
    examples: int


class Confusion:
    """A sparse confusion matrix. A dense one over a whole vocabulary would take gigabytes.

    Args:
        classes: The names of the classes.
        pairs: Counters of (true, predicted) class indices, such as one per rank. They are summed.
    """

    def __init__(self, classes: Sequence[str], pairs: Iterable[Counter[tuple[int, int]]]) -> None:
        self._classes = classes
        self._pair_counts: Counter[tuple[int, int]] = sum(pairs, Counter())
        self._true_counts: Counter[int] = Counter()
        self._predicted_counts: Counter[int] = Counter()
        for (true, predicted), count in self._pair_counts.items():
            self._true_counts[true] += count
            self._predicted_counts[predicted] += count
        self._seen_classes = sorted(self._true_counts | self._predicted_counts)

    def rows(self) -> list[ClassMetrics]:
        """Return the metrics of each class that occurs or is predicted, followed by their mean.

        A precision or recall whose denominator is 0 counts as 0.
        """
        rows = []
        for index in self._seen_classes:
            num_correct = self._pair_counts[index, index]
            num_true = self._true_counts[index]
            num_predicted = self._predicted_counts[index]
            row = ClassMetrics(
                name=self._classes[index],
                precision=num_correct / max(1, num_predicted),
                recall=num_correct / max(1, num_true),
                f1=2 * num_correct / (num_true + num_predicted),
                examples=num_true,
            )
            rows.append(row)
        mean_row = ClassMetrics(
            name="(mean of classes)",
            precision=_mean([row.precision for row in rows]),
            recall=_mean([row.recall for row in rows]),
            f1=_mean([row.f1 for row in rows]),
            examples=self._true_counts.total(),
        )
        return [*rows, mean_row]

    def matrix(self, max_classes: int = 40) -> tuple[list[str], Tensor]:
        """Return class names, and dense counts of shape (true classes, predicted classes).

        If there are more than `max_classes` classes, those with the most errors are kept.
        """
        by_errors = sorted(self._seen_classes, key=self._count_errors, reverse=True)
        indices = sorted(by_errors[:max_classes])
        counts = []
        for true in indices:
            counts.append([self._pair_counts[true, predicted] for predicted in indices])
        return [self._classes[index] for index in indices], torch.tensor(counts)

    def _count_errors(self, index: int) -> int:
        """Return the number of false positives and false negatives of a class."""
        num_correct = self._pair_counts[index, index]
        return self._true_counts[index] + self._predicted_counts[index] - 2 * num_correct


def _mean(values: list[float]) -> float:
    return fmean(values) if values else math.nan
