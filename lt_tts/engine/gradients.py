"""Computing the gradient of one update over micro-batches and ranks, and clipping it.

The total loss is the sum, over all named losses, of `weight * total / count`, where each count
covers all micro-batches and ranks of the update. The first backward pass therefore needs counts
from micro-batches that have not run yet. There are two ways to get them:

- If all losses share one count, it is estimated from the first micro-batch, and the gradient is
  rescaled once the true count is known.
- Otherwise, the later micro-batches are counted first, in an extra forward pass without gradients.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from lt_tts.engine.distributed import GradientSync, StepSync, make_zero_loss
from lt_tts.engine.terms import Losses, LossTable, Term


@dataclass(frozen=True)
class GradientStats:
    """Statistics of a computed gradient. They are the same on all ranks.

    Args:
        totals: The sum of each loss over all micro-batches and ranks.
        counts: The count of each loss over all micro-batches and ranks.
        skip_requested: Whether the task returned None instead of losses on any rank.
        norm: The norm of the gradient after rescaling.
        rescale: The factor that turns the stored gradient into the true one. It undoes the loss
            scale and corrects an estimated count.
        miscounted: Whether the estimated counts were wrong by different factors, which rescaling
            cannot correct.
    """

    totals: dict[str, float]
    counts: dict[str, float]
    skip_requested: bool
    norm: float
    rescale: float
    miscounted: bool

    @property
    def means(self) -> dict[str, float]:
        """The mean of each loss whose count is not zero."""
        return {name: self.totals[name] / count for name, count in self.counts.items() if count}


class GradientAttempt:
    """One attempt to compute the gradient of one network. An fp16 overflow leads to another.

    Args:
        table: The names and weights of the network's losses.
        sync: The object that averages the network's gradients over the ranks.
        num_micro_batches: The number of micro-batches in the step.
        loss_scale: The fp16 loss scale, or 1.
        known_counts: The count of each loss, if a previous attempt has determined it.
    """

    def __init__(
        self,
        table: LossTable,
        sync: GradientSync,
        num_micro_batches: int,
        loss_scale: float,
        known_counts: Mapping[str, float] | None,
    ) -> None:
        self._table = table
        self._sync = sync
        self._num_micro_batches = num_micro_batches
        self._loss_scale = loss_scale
        self._known_counts = known_counts
        self._parameters = sync.parameters
        self._device = sync.parameters[0].device
        self._ranks = sync.ranks
        # One tensor of shape (2, losses) per micro-batch, with the sums and the counts.
        self._sums_and_counts: list[Tensor] = []
        self._skip_requested = False

    @property
    def is_complete(self) -> bool:
        """Whether the last micro-batch has been added."""
        return len(self._sums_and_counts) == self._num_micro_batches

    def add_losses(self, losses: Losses, later_losses: Iterable[Losses]) -> Tensor | None:
        """Add the next micro-batch, and return its share of the total loss.

        Args:
            losses: The losses of this micro-batch.
            later_losses: A lazy iterable over the losses of the remaining micro-batches. It is
                consumed only if their counts are needed.

        Returns:
            A scalar, or None if no weighted loss of this micro-batch requires a gradient.
        """
        is_first = not self._sums_and_counts
        terms = self._table.to_terms(losses)
        if is_first:
            self._table.infer_names(terms or (), self._ranks)
        self._sums_and_counts.append(self._table.stack_terms(terms, self._device))
        if terms is None:
            self._skip_requested = True

        weighted_terms = {
            name: term
            for name, term in (terms or {}).items()
            if self._table.weight(name) and (term.total.requires_grad or term.count != 0)
        }
        if is_first:
            self._divisors = self._estimate_counts(weighted_terms, later_losses)

        # Multiplying by the world size undoes DDP's division by it.
        factor = self._loss_scale * self._ranks.world_size
        parts = []
        for index, name in enumerate(self._table.names):
            term = weighted_terms.get(name)
            if term is not None and term.total.requires_grad:
                coefficient = factor * self._table.weight(name) / self._divisors[index]
                parts.append(term.total * coefficient)
        return torch.stack(parts).sum() if parts else None

    def prepare_backward(self, loss: Tensor | None) -> Tensor:
        """Turn the result of `add_losses` into a tensor to call backward on.

        For the last micro-batch, that backward pass also averages the gradients over the ranks.
        """
        if self.is_complete and self._ranks.world_size > 1:
            if loss is None:  # The other ranks still wait for this rank's gradients.
                loss = make_zero_loss(self._parameters)
            return self._sync.prepare_backward(loss)
        if loss is None:
            return torch.zeros((), device=self._device, requires_grad=True)
        return self._sync.prepare_backward(loss, all_reduce=False)

    def compute_stats(self, step_sync: StepSync) -> GradientStats:
        """Sum the losses over the ranks, and read them and the gradient norm from the device.

        This is the only point in an update at which the host waits for the device, so everything
        is packed into one tensor, including the values of `step_sync`.
        """
        names = self._table.names
        sums_and_counts = torch.stack(self._sums_and_counts).sum(dim=0)
        step_values = step_sync.pack(like=sums_and_counts)
        skip_flag = sums_and_counts.new_full((1,), self._skip_requested)
        reduced = self._ranks.sum(torch.cat([step_values, sums_and_counts.flatten(), skip_flag]))
        norm = torch.nn.utils.get_total_norm(_get_dense_gradients(self._parameters))
        values = torch.cat([reduced, norm.to(reduced).reshape(1), self._divisors]).tolist()

        step_sync.unpack(values[: len(step_values)])
        values = values[len(step_values) :]
        num_losses = len(names)
        totals = dict(zip(names, values[:num_losses], strict=True))
        counts = dict(zip(names, values[num_losses : 2 * num_losses], strict=True))
        skip_requested, stored_norm, *divisors = values[2 * num_losses :]

        # Each ratio compares the count that a loss was divided by with its true count.
        ratios = [
            divisor / counts[name]
            for name, divisor in zip(names, divisors, strict=True)
            if counts[name] and self._table.weight(name)
        ]
        rescale = (ratios[0] if ratios else 1.0) / self._loss_scale
        miscounted = any(not math.isclose(ratio, ratios[0], rel_tol=1e-12) for ratio in ratios)
        return GradientStats(
            totals=totals,
            counts=counts,
            skip_requested=bool(skip_requested),
            norm=stored_norm * rescale,
            rescale=rescale,
            miscounted=miscounted,
        )

    def _estimate_counts(
        self, weighted_terms: Mapping[str, Term], later_losses: Iterable[Losses]
    ) -> Tensor:
        """Return the count to divide each loss by, as a tensor of shape (losses,)."""
        counts = self._sums_and_counts[0][1]
        if self._known_counts is not None:
            counts = counts.new_tensor([self._known_counts[name] for name in self._table.names])
        elif self._num_micro_batches == 1 or _share_one_count(weighted_terms):
            counts = self._ranks.sum(counts * self._num_micro_batches)
        else:
            for losses in later_losses:
                terms = self._table.to_terms(losses)
                counts = counts + self._table.stack_terms(terms, self._device)[1]
            counts = self._ranks.sum(counts)
        return torch.where(counts > 0, counts, 1)


def _share_one_count(terms: Mapping[str, Term]) -> bool:
    """Return whether all terms can be expected to have the same count in every micro-batch."""
    return len(terms) <= 1 or all(term.per_example for term in terms.values())


def _get_dense_gradients(parameters: Iterable[torch.nn.Parameter]) -> list[Tensor]:
    """Return the gradients as dense tensors that can be modified in place.

    A sparse gradient is represented by its values.
    """
    gradients = []
    for parameter in parameters:
        if parameter.grad is None:
            continue
        if parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
            gradients.append(parameter.grad._values())
        else:
            gradients.append(parameter.grad)
    return gradients


def scale_gradients(parameters: Iterable[torch.nn.Parameter], factor: float) -> None:
    """Multiply the gradients of `parameters` by `factor`, in place."""
    if factor != 1:
        torch._foreach_mul_(_get_dense_gradients(parameters), factor)


def clip_gradients(parameters: Iterable[torch.nn.Parameter], limit: float, by_value: bool) -> None:
    """Clip gradients as `clip_grad_norm_` or `clip_grad_value_` does, including sparse ones."""
    gradients = _get_dense_gradients(parameters)
    if not gradients:
        return
    if by_value:
        torch._foreach_clamp_min_(gradients, -limit)
        torch._foreach_clamp_max_(gradients, limit)
    else:
        norm = torch.nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1.0))
