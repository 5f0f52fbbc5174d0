"""Which classes were taken for which, and each class's precision, recall and F1."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

import torch
from torch import Tensor

COLUMNS = ("class", "precision", "recall", "f1", "examples")

Row = tuple[str, float, float, float, int]


class Confusion:
    """Counts of (true, predicted), as pairs: a matrix over a vocabulary would take gigabytes."""

    def __init__(self, classes: Sequence[str], pairs: Iterable[Counter[tuple[int, int]]]) -> None:
        self._classes, self._pairs = classes, sum(pairs, Counter[tuple[int, int]]())
        self._true, self._predicted = Counter[int](), Counter[int]()
        for (true, predicted), count in self._pairs.items():
            self._true[true] += count
            self._predicted[predicted] += count
        self._seen = sorted(self._true | self._predicted)

    def rows(self) -> list[Row]:
        """Each class that occurs or is predicted, then their mean. A share of nothing is 0."""
        rows = []
        for at in self._seen:
            hits, true, predicted = self._pairs[at, at], self._true[at], self._predicted[at]
            shares = hits / max(1, predicted), hits / max(1, true), 2 * hits / (true + predicted)
            rows.append((self._classes[at], *shares, true))
        precision, recall, f1 = (
            fmean(row[column] for row in rows) if rows else math.nan  # type: ignore[misc]
            for column in (1, 2, 3)
        )
        return [*rows, ("(mean of classes)", precision, recall, f1, self._true.total())]

    def matrix(self, most: int = 40) -> tuple[list[str], Tensor]:
        """Names and (true, predicted) counts. Of too many classes, those in the most mistakes."""

        def mistakes(at: int) -> int:
            return self._true[at] + self._predicted[at] - 2 * self._pairs[at, at]

        shown = sorted(sorted(self._seen, key=mistakes, reverse=True)[:most])
        counts = [[self._pairs[true, predicted] for predicted in shown] for true in shown]
        return [self._classes[at] for at in shown], torch.tensor(counts)
