"""An LSTM cell for a loop whose steps cannot be given to nn.LSTM at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor]
Cell = Callable[[Tensor, State | None], State]


def for_one_sequence(cell: nn.LSTMCell) -> Cell:
    """The same sums, but on a CPU the weights' gradient is one product over all steps. Autograd
    would write one as large as the weights for each step, and add them up."""
    is_learning = torch.is_grad_enabled() and cell.weight_hh.requires_grad
    if not is_learning or not cell.weight_hh.is_cpu or torch.is_autocast_enabled("cpu"):
        return cell
    weight, bias = torch.cat([cell.weight_ih, cell.weight_hh], dim=1), cell.bias_ih + cell.bias_hh
    pairs: list[tuple[Tensor, Tensor]] = []
    link = _AfterAllSteps.apply(weight, pairs)

    def step(x: Tensor, state: State | None) -> State:
        hidden, memory = state or (x.new_zeros(len(x), cell.hidden_size),) * 2
        gates = _Step.apply(torch.cat([x, hidden], dim=1), weight.detach(), link, pairs) + bias
        admit, keep, new, show = gates.chunk(4, dim=1)
        memory = keep.sigmoid() * memory + admit.sigmoid() * new.tanh()
        return show.sigmoid() * memory.tanh(), memory

    return step


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, _link: Tensor, pairs: list) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pairs = pairs
        return x @ weight.T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, None]:
        x, weight = ctx.saved_tensors
        ctx.pairs.append((x, gradient))
        return gradient @ weight, None, gradient.new_zeros(()), None


class _AfterAllSteps(torch.autograd.Function):
    """Every step takes its result, so its backward runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, pairs: list) -> Tensor:
        ctx.pairs = pairs
        return weight.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _gradient: Tensor) -> tuple[Tensor, None]:
        inputs, gradients = map(torch.cat, zip(*ctx.pairs, strict=True))
        ctx.pairs.clear()
        return gradients.T @ inputs, None
