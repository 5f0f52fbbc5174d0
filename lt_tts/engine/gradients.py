"""The gradient of one update, gathered over micro-batches and ranks.

The loss is the sum over names of weight * total / count, where each count covers the whole update.
The first backward needs those counts before the later micro-batches have been seen. When all losses
share one count, a guess serves and the gradient is rescaled afterwards. Otherwise the later
micro-batches are counted first, in a pass without gradients.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from lt_tts.engine.distributed import GradientSync, StepSync, zero_loss
from lt_tts.engine.terms import Losses, LossTable, Term


@dataclass(frozen=True)
class GradientStats:
    """What all ranks know once the last backward is done."""

    totals: dict[str, float]
    counts: dict[str, float]
    declined: bool  # some rank's task returned None
    norm: float  # of the true gradient
    rescale: float  # from the stored gradient to the true one
    miscounted: bool  # the guess was off by different factors, which no rescaling corrects

    @property
    def means(self) -> dict[str, float]:
        return {name: self.totals[name] / count for name, count in self.counts.items() if count}


class Gradients:
    """One attempt at an update's gradient."""

    def __init__(
        self,
        table: LossTable,
        sync: GradientSync,
        micro_batches: int,
        scale: float,
        known_counts: Mapping[str, float] | None,
    ) -> None:
        self._table, self._sync, self._parameters = table, sync, sync.parameters
        self._micro_batches, self._scale, self._known_counts = micro_batches, scale, known_counts
        self._device, self._ranks = sync.parameters[0].device, sync.ranks
        self._tallies: list[Tensor] = []
        self._declined = False

    @property
    def is_complete(self) -> bool:
        """Whether the last micro-batch has been added."""
        return len(self._tallies) == self._micro_batches

    def add(self, losses: Losses, later: Iterable[Losses]) -> Tensor | None:
        """The next micro-batch's share of the loss, or None if it has nothing to learn from.

        `later` lazily computes the losses of the remaining micro-batches, to count them.
        """
        terms = self._table.terms(losses)
        if not self._tallies:
            self._table.learn_names(terms or (), self._ranks)
        self._tallies.append(self._table.tally(terms, self._device))
        self._declined |= terms is None
        weighted = {
            name: term
            for name, term in (terms or {}).items()
            if self._table.weight(name) and (term.total.requires_grad or term.count != 0)
        }
        if len(self._tallies) == 1:
            self._divisors = self._expected_counts(weighted, later)
        factor = self._scale * self._ranks.count  # DDP divides by the number of ranks
        parts = [
            term.total * (factor * self._table.weight(name) / self._divisors[column])
            for column, name in enumerate(self._table.names)
            if (term := weighted.get(name)) and term.total.requires_grad
        ]
        return torch.stack(parts).sum() if parts else None

    def through_ddp(self, loss: Tensor | None) -> Tensor:
        """Prepare the result of `add` for backward. The last one averages over the ranks."""
        if self.is_complete and self._ranks.count > 1:
            return self._sync.relay(zero_loss(self._parameters) if loss is None else loss)
        if loss is None:
            return torch.zeros((), device=self._device, requires_grad=True)
        return self._sync.relay(loss, average=False)

    def read(self, step_sync: StepSync) -> GradientStats:
        """The update's one wait for the device."""
        names, tally = self._table.names, torch.stack(self._tallies).sum(dim=0)
        carried = step_sync.outgoing(tally)
        shared = self._ranks.summed(
            torch.cat([carried, tally.flatten(), tally.new_full((1,), self._declined)])
        )
        norm = torch.nn.utils.get_total_norm(stored_gradients(self._parameters))
        values = torch.cat([shared, norm.to(shared).reshape(1), self._divisors]).tolist()
        step_sync.arrive(values[: len(carried)])
        del values[: len(carried)]
        size = len(names)
        totals = dict(zip(names, values[:size], strict=True))
        counts = dict(zip(names, values[size : 2 * size], strict=True))
        declined, stored_norm, *divisors = values[2 * size :]
        ratios = [
            divisor / counts[name]
            for name, divisor in zip(names, divisors, strict=True)
            if counts[name] and self._table.weight(name)
        ]
        rescale = (ratios[0] if ratios else 1.0) / self._scale
        miscounted = any(not math.isclose(ratio, ratios[0], rel_tol=1e-12) for ratio in ratios)
        return GradientStats(
            totals, counts, bool(declined), stored_norm * rescale, rescale, miscounted
        )

    def _expected_counts(self, weighted: Mapping[str, Term], later: Iterable[Losses]) -> Tensor:
        counts = self._tallies[0][1]
        if self._known_counts is not None:
            counts = counts.new_tensor([self._known_counts[name] for name in self._table.names])
        elif self._micro_batches == 1 or self._one_count(weighted):
            counts = self._ranks.summed(counts * self._micro_batches)
        else:
            for losses in later:
                counts = counts + self._table.tally(self._table.terms(losses), self._device)[1]
            counts = self._ranks.summed(counts)
        return torch.where(counts > 0, counts, 1)

    @staticmethod
    def _one_count(weighted: Mapping[str, Term]) -> bool:
        return len(weighted) <= 1 or all(term.per_example for term in weighted.values())


def stored_gradients(parameters: Iterable[torch.nn.Parameter]) -> list[Tensor]:
    """The gradients as dense tensors that can be changed in place."""
    gradients = []
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
            gradients.append(parameter.grad._values())
        elif parameter.grad is not None:
            gradients.append(parameter.grad)
    return gradients


def clip_gradients(parameters: Iterable[torch.nn.Parameter], limit: float, by_value: bool) -> None:
    """As torch's `clip_grad_norm_` and `clip_grad_value_`, but for sparse gradients too."""
    gradients = stored_gradients(parameters)
    if not gradients:
        return
    if by_value:
        torch._foreach_clamp_min_(gradients, -limit)
        torch._foreach_clamp_max_(gradients, limit)
    else:
        norm = torch.nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1.0))
