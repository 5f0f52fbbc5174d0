"""Everything that crosses ranks. With one process, each is the identity."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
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

    def share_buffers(self, module: nn.Module) -> None:
        """Give every rank the first rank's buffers, which are the ones a checkpoint holds."""
        if self.count > 1:
            for buffer in module.buffers():
                shared = buffer.contiguous()
                dist.broadcast(shared, src=0)
                buffer.copy_(shared)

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
    """Backward for one network's parameters, averaging over ranks when asked."""

    def __init__(
        self, parameters: Sequence[nn.Parameter], ranks: Ranks, **ddp_options: Any
    ) -> None:
        self.ranks = ranks
        self._parameters = list(parameters)
        self.ddp: DistributedDataParallel | None = None
        if ranks.count == 1:
            return
        self.ddp = DistributedDataParallel(_LossRelay(parameters), **ddp_options)
        # DDP lays its buckets out anew after its first backward, and with three ranks or more the
        # layout decides the order of additions. Spending that backward here keeps a resume exact.
        with warnings.catch_warnings(action="ignore"):
            self.backward(zero_loss(parameters), average=True)
        for parameter in parameters:
            parameter.grad = None

    def backward(self, loss: Tensor, *, average: bool, retain_graph: bool = False) -> None:
        local: AbstractContextManager = nullcontext()
        if self.ddp is not None and not average:
            local = self.ddp.no_sync()
        with local:
            if self.ddp is not None:
                loss = self.ddp(loss)
            loss.backward(inputs=self._parameters, retain_graph=retain_graph)

    def finished(self) -> bool:
        """False if DDP still waits for a gradient that the last backward did not produce."""
        try:
            if self.ddp is not None:
                self.ddp._check_reducer_finalized()
        except RuntimeError:
            return False
        return True
