"""Everything that crosses ranks. With one process, each is the identity."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """The processes of one Trainer. A one-device Trainer may run inside a larger process group."""

    count: int

    def summed(self, values: Tensor) -> Tensor:
        return self._reduced(values, "SUM")

    def largest(self, values: Tensor) -> Tensor:
        return self._reduced(values, "MAX")

    def gathered(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def broadcast(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite `tensors` with the first rank's, in one message for each dtype."""
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors) if self.count > 1 else ():
            alike = [tensor for tensor in tensors if tensor.dtype == dtype]
            joined = torch.cat([tensor.flatten() for tensor in alike])
            dist.broadcast(joined, src=0)
            parts = joined.split([tensor.numel() for tensor in alike])
            for tensor, part in zip(alike, parts, strict=True):
                tensor.copy_(part.view(tensor.shape))

    def _reduced(self, values: Tensor, operation: str) -> Tensor:
        if self.count > 1:
            values = values.clone()
            dist.all_reduce(values, getattr(dist.ReduceOp, operation))
        return values


def zero_loss(parameters: Sequence[Tensor]) -> Tensor:
    """A loss that reaches every parameter, for a rank that has nothing to contribute."""
    return torch.stack([parameter.flatten()[:0].sum().float() for parameter in parameters]).sum()


class _LossRelay(nn.Module):
    """Shows DDP the parameters and the loss, so tasks may call the network however they like."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self, loss: Tensor) -> Tensor:
        return loss


class GradientSync:
    """One network's own DistributedDataParallel, which averages its gradient when asked."""

    def __init__(
        self, parameters: Sequence[nn.Parameter], ranks: Ranks, **ddp_options: Any
    ) -> None:
        self.ranks, self.parameters = ranks, list(parameters)
        self.ddp: DistributedDataParallel | None = None
        if ranks.count == 1:
            return
        self.ddp = DistributedDataParallel(_LossRelay(parameters), **ddp_options)
        # DDP lays its buckets out anew after its first backward, and with three ranks or more the
        # layout decides the order of additions. Spending that backward here keeps a resume exact.
        with warnings.catch_warnings(action="ignore"):
            self.relay(zero_loss(parameters)).backward()
        for parameter in parameters:
            parameter.grad = None

    def relay(self, loss: Tensor, average: bool = True) -> Tensor:
        """Prepare `loss` so that its backward averages the accumulated gradient, or does not."""
        if self.ddp is None:
            return loss
        with nullcontext() if average else self.ddp.no_sync():
            return self.ddp(loss)

    def close(self) -> None:
        if self.ddp is not None:
            self.ddp._remove_autograd_hooks()

    def finished(self) -> bool:
        """False if DDP still waits for a gradient that the last backward did not produce."""
        try:
            if self.ddp is not None:
                self.ddp._check_reducer_finalized()
        except RuntimeError:
            return False
        return True


# What the ranks share about a step, other than its losses.
#
# It is sent with the loss sums that each update reads from the device, so it adds no wait.
#

Amounts = Mapping[str, float | Tensor]


class StepSync:
    def __init__(self) -> None:
        #: This rank has been told to stop; and some rank had been, by the last update.
        self.wants_to_stop = self.any_wants_to_stop = False
        self._names: list[str] = []  # in one order on all ranks
        self._own: dict[str, float | Tensor] = {}
        self._sums: dict[str, float] = {}
        self._any_unnamed = False

    def begin_step(self, micro_batches: Sequence[Amounts]) -> None:
        self._own = {}
        for amounts in micro_batches:
            for name, amount in amounts.items():
                self._own[name] = self._own.get(name, 0) + amount

    def outgoing(self, like: Tensor) -> Tensor:
        unnamed = any(name not in self._names for name in self._own)
        values = [self.wants_to_stop, unnamed, *(self._own.get(name, 0) for name in self._names)]
        vector = like.new_zeros(len(values))
        for place, value in enumerate(values):
            vector[place].fill_(value)
        return vector

    def arrive(self, sums: Sequence[float]) -> None:
        self.any_wants_to_stop, self._any_unnamed = map(bool, sums[:2])
        self._sums = dict(zip(self._names, sums[2:], strict=True))

    def amounts(self, ranks: Ranks) -> dict[str, float]:
        """The step's, over all ranks, which must all call this. Only a new name costs a wait."""
        if self._any_unnamed:
            new = {n: float(amount) for n, amount in self._own.items() if n not in self._names}
            for theirs in ranks.gathered(new):
                self._sums |= {n: self._sums.get(n, 0) + amount for n, amount in theirs.items()}
            self._names = list(self._sums)
        return self._sums
