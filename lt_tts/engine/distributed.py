"""Communication between ranks: collectives, gradient averaging and per-step values.

Everything here also works with a single process, where it does no communication.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """Collective operations over the processes of one Trainer. All ranks must call each method.

    Args:
        world_size: The Trainer's world size. It is not read from `torch.distributed`, because a
            single-device Trainer may run inside a larger process group.
    """

    world_size: int

    def sum(self, values: Tensor) -> Tensor:
        """Return the element-wise sum of `values` over the ranks."""
        return self._all_reduce(values, "SUM")

    def max(self, values: Tensor) -> Tensor:
        """Return the element-wise maximum of `values` over the ranks."""
        return self._all_reduce(values, "MAX")

    def all_gather(self, value: T) -> list[T]:
        """Return every rank's picklable `value`, in rank order."""
        values = [value] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(values, value)
        return values

    def gather_unique(self, names: Iterable[str]) -> list[str]:
        """Return the distinct `names` of all ranks, in order of first appearance."""
        names_by_rank = self.all_gather(list(names))
        return list(dict.fromkeys(chain.from_iterable(names_by_rank)))

    def broadcast(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite `tensors` with those of rank 0, using one broadcast per dtype."""
        if self.world_size == 1:
            return
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            group = [tensor for tensor in tensors if tensor.dtype == dtype]
            flat = torch.cat([tensor.flatten() for tensor in group])
            dist.broadcast(flat, src=0)
            parts = flat.split([tensor.numel() for tensor in group])
            for tensor, part in zip(group, parts, strict=True):
                tensor.copy_(part.view(tensor.shape))

    def _all_reduce(self, values: Tensor, operation: str) -> Tensor:
        if self.world_size > 1:
            values = values.clone()
            dist.all_reduce(values, getattr(dist.ReduceOp, operation))
        return values


def make_zero_loss(parameters: Sequence[Tensor]) -> Tensor:
    """Return a loss that gives every parameter a zero gradient, for a rank that has no loss."""
    return torch.stack([parameter.flatten()[:0].sum().float() for parameter in parameters]).sum()


class _LossPassthrough(nn.Module):
    """A module that holds a network's parameters and returns the loss that it is given.

    DDP wraps this instead of the network, so that a task can call the network, or parts of it, in
    any way and any number of times.
    """

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self, loss: Tensor) -> Tensor:
        return loss


class GradientSync:
    """Averages one network's gradients over the ranks, with its own `DistributedDataParallel`.

    Args:
        parameters: The parameters whose gradients are averaged.
        ranks: The Trainer's processes.
        **ddp_options: Arguments for `DistributedDataParallel`.
    """

    def __init__(
        self, parameters: Sequence[nn.Parameter], ranks: Ranks, **ddp_options: Any
    ) -> None:
        self.parameters = list(parameters)
        self.ranks = ranks
        self.ddp: DistributedDataParallel | None = None
        if ranks.world_size == 1:
            return
        self.ddp = DistributedDataParallel(_LossPassthrough(parameters), **ddp_options)
        # DDP rebuilds its buckets after the first backward pass. With three or more ranks, the
        # bucket layout determines the order of additions, so the first step after a resume would
        # differ from that of an uninterrupted run. A dummy backward pass here prevents that.
        with warnings.catch_warnings(action="ignore"):
            self.prepare_backward(make_zero_loss(parameters)).backward()
        for parameter in parameters:
            parameter.grad = None

    def prepare_backward(self, loss: Tensor, all_reduce: bool = True) -> Tensor:
        """Pass `loss` through DDP. With `all_reduce`, its backward pass averages the gradients."""
        if self.ddp is None:
            return loss
        with nullcontext() if all_reduce else self.ddp.no_sync():
            return self.ddp(loss)

    def is_finished(self) -> bool:
        """Return False if DDP is still waiting for a gradient that backward did not produce."""
        if self.ddp is None:
            return True
        try:
            self.ddp._check_reducer_finalized()
        except RuntimeError:
            return False
        return True

    def close(self) -> None:
        """Remove DDP's hooks from the parameters."""
        if self.ddp is not None:
            self.ddp._remove_autograd_hooks()


class StepSync:
    """Shares a step's stop requests and throughput amounts between the ranks.

    The values are packed into the tensor of loss sums that each update reduces and reads anyway,
    so they cause no extra synchronization with the device.
    """

    def __init__(self) -> None:
        #: Whether this rank has been asked to stop.
        self.stop_requested = False
        #: Whether any rank had been asked to stop at the time of the last update.
        self.stop_requested_on_any_rank = False
        self._names: list[str] = []  # The order is the same on all ranks.
        self._local_amounts: dict[str, float | Tensor] = {}
        self._total_amounts: dict[str, float] = {}
        self._any_rank_has_new_names = False

    def begin_step(self, amounts_by_batch: Sequence[Mapping[str, float | Tensor]]) -> None:
        """Add up what `EngineModule.throughput` returned for each of this rank's micro-batches."""
        self._local_amounts = {}
        for amounts in amounts_by_batch:
            for name, amount in amounts.items():
                self._local_amounts[name] = self._local_amounts.get(name, 0) + amount

    def pack(self, like: Tensor) -> Tensor:
        """Return this rank's values as a vector with the dtype and the device of `like`."""
        has_new_names = any(name not in self._names for name in self._local_amounts)
        amounts = [self._local_amounts.get(name, 0) for name in self._names]
        values = [self.stop_requested, has_new_names, *amounts]
        vector = like.new_zeros(len(values))
        for index, value in enumerate(values):
            vector[index].fill_(value)
        return vector

    def unpack(self, sums: Sequence[float]) -> None:
        """Store the values of `pack` after they have been summed over the ranks."""
        self.stop_requested_on_any_rank = bool(sums[0])
        self._any_rank_has_new_names = bool(sums[1])
        self._total_amounts = dict(zip(self._names, sums[2:], strict=True))

    def get_throughput(self, ranks: Ranks) -> dict[str, float]:
        """Return the step's amounts, summed over the ranks. Call this on all ranks.

        It communicates only in a step in which a name appears for the first time.
        """
        if self._any_rank_has_new_names:
            new_amounts = {
                name: float(amount)
                for name, amount in self._local_amounts.items()
                if name not in self._names
            }
            for rank_amounts in ranks.all_gather(new_amounts):
                for name, amount in rank_amounts.items():
                    self._total_amounts[name] = self._total_amounts.get(name, 0) + amount
            self._names = list(self._total_amounts)
        return self._total_amounts
