"""Named losses, represented as sums and counts.

Unlike means, sums and counts can be added up over micro-batches and ranks. This is what makes
several small batches equivalent to one large batch.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lt_tts.engine.distributed import Ranks
from lt_tts.errors import UserError, require_number, suggest_choice

#: Maps the name of each loss to a tensor of shape (batch,), or to a `(sum, count)` pair of scalars.
#: None skips the update on all ranks.
Losses = Mapping[str, Tensor | tuple[Tensor, Tensor | float]] | None


@dataclass(frozen=True)
class Term:
    """One loss on one batch.

    Args:
        total: The sum of the loss, as a scalar.
        count: The number of items in that sum, such as examples or tokens.
        per_example: Whether the task returned one value per example.
    """

    total: Tensor
    count: Tensor | float
    per_example: bool


def at_least_float32(values: Tensor) -> Tensor:
    """Cast half-precision values to float32, and leave float32 and float64 values unchanged."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def to_term(name: str, value: object) -> Term:
    """Convert one loss that a task returned to a `Term`, and reject any other form."""
    if isinstance(value, Tensor) and value.ndim == 1:
        return Term(at_least_float32(value).sum(), len(value), per_example=True)
    if isinstance(value, tuple) and len(value) == 2:
        total, count = value
        is_scalar = isinstance(count, int | float) or (torch.is_tensor(count) and count.ndim == 0)
        if isinstance(total, Tensor) and total.ndim == 0 and is_scalar:
            return Term(at_least_float32(total), count, per_example=False)
    actual = f"has shape {tuple(value.shape)}" if isinstance(value, Tensor) else "is neither"
    raise UserError(
        f"{name!r} must be one value per example, of shape (batch,), or a (sum, count) pair of "
        f"scalars; it {actual}. A batch's mean cannot be combined across ranks and micro-batches."
    )


def check_weights(weights: Mapping[str, float], names: Sequence[str]) -> None:
    """Check that every entry of `weights` is a number, and that it belongs to one of `names`."""
    for name, weight in weights.items():
        if name not in names:
            raise UserError(
                f"loss_weights names {name!r}, which is not a loss of this task. "
                + suggest_choice(name, names)
            )
        require_number(f"loss_weights.{name}", weight, -float("inf"))


class LossTable:
    """The names and weights of one network's losses. The order is the same on every rank.

    Args:
        names: The names of the losses. If None, `infer_names` sets them later.
        weights: The weight of each loss, by name. The default weight is 1.
    """

    def __init__(self, names: Sequence[str] | None, weights: Mapping[str, float]) -> None:
        self.names: tuple[str, ...] = () if names is None else tuple(names)
        self._weights = weights
        if len(set(self.names)) < len(self.names):
            raise UserError(f"Two losses share a name: {', '.join(self.names)}.")

    def infer_names(self, returned_names: Iterable[str], ranks: Ranks) -> None:
        """Take the names from a task's result, if it has declared none. Call this on all ranks."""
        if self.names:
            return
        self.names = tuple(ranks.gather_unique(returned_names))
        if self.names:
            check_weights(self._weights, self.names)

    def weight(self, name: str) -> float:
        """Return the weight of a loss, which is 1 unless `loss_weights` sets it."""
        return self._weights.get(name, 1.0)

    def to_terms(self, losses: Losses) -> dict[str, Term] | None:
        """Check that `losses` has exactly the declared names, and convert each loss to a `Term`."""
        if losses is None:
            return None
        if not isinstance(losses, Mapping):
            raise UserError(f"Return the losses as a dict by name, not a {type(losses).__name__}.")
        if self.names and set(losses) != set(self.names):
            raise UserError(
                f"The task returned the losses {sorted(losses)} but declares {sorted(self.names)}. "
                "Return each of them every time, with a count of 0 where one does not apply."
            )
        return {name: to_term(name, value) for name, value in losses.items()}

    def stack_terms(self, terms: Mapping[str, Term] | None, device: torch.device) -> Tensor:
        """Return a detached tensor of shape (2, losses), with the sums and then the counts."""
        dtype = torch.float32 if device.type == "mps" else torch.float64  # MPS has no float64.
        stacked = torch.zeros(2, len(self.names), dtype=dtype, device=device)
        if terms:
            for index, name in enumerate(self.names):
                stacked[0, index] = terms[name].total.detach()
                # Assigning a Python number instead would make the host wait for a CUDA device.
                stacked[1, index].fill_(terms[name].count)
        return stacked

    def weighted_total(self, means: Mapping[str, float]) -> float:
        """Return the weighted sum of `means`. Losses with weight 0 are ignored, even if NaN."""
        return sum(
            self.weight(name) * means[name]
            for name in self.names
            if name in means and self.weight(name)
        )
