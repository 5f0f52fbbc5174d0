"""Named losses as sums and counts, the one form that adds up over ranks and micro-batches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lt_tts.engine.distributed import Ranks
from lt_tts.errors import UserError, require_number, suggestion

# One value per example, or (sum, count). None skips the update on all ranks.
Losses = Mapping[str, Tensor | tuple[Tensor, Tensor | float]] | None


@dataclass(frozen=True)
class Term:
    total: Tensor
    count: Tensor | float
    per_example: bool


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def as_term(name: str, value: object) -> Term:
    if isinstance(value, Tensor) and value.ndim == 1:
        return Term(at_least_float32(value).sum(), len(value), per_example=True)
    if isinstance(value, tuple) and len(value) == 2:
        total, count = value
        one_count = isinstance(count, int | float) or (torch.is_tensor(count) and count.ndim == 0)
        if isinstance(total, Tensor) and total.ndim == 0 and one_count:
            return Term(at_least_float32(total), count, per_example=False)
    found = f"has shape {tuple(value.shape)}" if isinstance(value, Tensor) else "is neither"
    raise UserError(
        f"{name!r} must be one value per example, of shape (batch,), or a (sum, count) pair of "
        f"scalars; it {found}. A batch's mean cannot be combined across ranks and micro-batches."
    )


def check_weights(weights: Mapping[str, float], names: Sequence[str]) -> None:
    for name, weight in weights.items():
        if name not in names:
            raise UserError(
                f"loss_weights names {name!r}, which is not a loss of this task. "
                + suggestion(name, names)
            )
        require_number(f"loss_weights.{name}", weight, least=-float("inf"))


class LossTable:
    """The losses of one network: their names, in one order on every rank, and their weights."""

    def __init__(self, names: Sequence[str] | None, weights: Mapping[str, float]) -> None:
        self.names: tuple[str, ...] = () if names is None else tuple(names)
        self._weights = weights
        if len(set(self.names)) < len(self.names):
            raise UserError(f"Two losses share a name: {', '.join(self.names)}.")

    def learn_names(self, returned: Iterable[str], ranks: Ranks) -> None:
        """For a task that declares no names, the first result does. Every rank must call this."""
        if not self.names:
            self.names = tuple(
                dict.fromkeys(n for ns in ranks.gathered(list(returned)) for n in ns)
            )
            if self.names:
                check_weights(self._weights, self.names)

    def weight(self, name: str) -> float:
        return self._weights.get(name, 1.0)

    def terms(self, losses: Losses) -> dict[str, Term] | None:
        if losses is None:
            return None
        if not isinstance(losses, Mapping):
            raise UserError(f"Return the losses as a dict by name, not a {type(losses).__name__}.")
        if self.names and set(losses) != set(self.names):
            raise UserError(
                f"The task returned the losses {sorted(losses)} but declares {sorted(self.names)}. "
                "Return each of them every time, with a count of 0 where one does not apply."
            )
        return {name: as_term(name, value) for name, value in losses.items()}

    def tally(self, terms: Mapping[str, Term] | None, device: torch.device) -> Tensor:
        """(2, losses): the sums, then the counts, detached."""
        dtype = torch.float32 if device.type == "mps" else torch.float64
        tally = torch.zeros(2, len(self.names), dtype=dtype, device=device)
        if terms:
            for column, name in enumerate(self.names):
                tally[0, column] = terms[name].total.detach()
                tally[1, column].fill_(terms[name].count)  # assigning a number would wait on CUDA
        return tally

    def weighted_total(self, means: Mapping[str, float]) -> float:
        return sum(self.weight(n) * means[n] for n in self.names if n in means and self.weight(n))


class Means:
    """Running sums and counts by name."""

    def __init__(self) -> None:
        self.entries: dict[str, tuple[float, float]] = {}

    def add(self, name: str, total: float, count: float = 1) -> None:
        old_total, old_count = self.entries.get(name, (0.0, 0.0))
        self.entries[name] = (old_total + total, old_count + count)

    def over(self, ranks: Ranks) -> "Means":
        merged = Means()
        for entries in ranks.gathered(self.entries):
            for name, (total, count) in entries.items():
                merged.add(name, total, count)
        return merged

    def values(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.entries.items() if count}
