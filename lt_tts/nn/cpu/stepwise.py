"""Matrix products and an LSTM cell, for a loop whose steps cannot be taken at once."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.nn.cpu.processor import is_plain_cpu

State = tuple[Tensor, Tensor]
Cell = Callable[[Tensor, State | None], State]
Product = Callable[[Tensor], Tensor]

_BLOCK_COLUMNS = 64


def for_one_sequence(cell: nn.LSTMCell) -> Cell:
    """The same sums, by `times` where that is faster."""
    if not _is_learning_on_cpu(cell.weight_hh):
        return cell
    times_weight = times(torch.cat([cell.weight_ih, cell.weight_hh], dim=1).T)
    bias = cell.bias_ih + cell.bias_hh

    def step(x: Tensor, state: State | None) -> State:
        hidden, memory = state or (x.new_zeros(len(x), cell.hidden_size),) * 2
        gates = times_weight(torch.cat([x, hidden], dim=1)) + bias
        admit, keep, new, show = gates.chunk(4, dim=1)
        memory = keep.sigmoid() * memory + admit.sigmoid() * new.tanh()
        return show.sigmoid() * memory.tanh(), memory

    return step


def times(matrix: Tensor) -> Product:
    """`x @ matrix`, for each step's `x`. On a CPU the matrix's gradient is one product over all
    steps. Autograd would write one as large as the matrix for each step, and add them up."""
    if not _is_learning_on_cpu(matrix):
        return lambda x: x @ matrix
    pairs: list[tuple[Tensor, Tensor]] = []
    link, fixed = _AfterAllSteps.apply(matrix, pairs), matrix.detach()
    products = _by_blocks(fixed), _by_blocks(fixed.mT)
    return lambda x: _Step.apply(x, link, products, pairs)


def _is_learning_on_cpu(matrix: Tensor) -> bool:
    return torch.is_grad_enabled() and matrix.requires_grad and is_plain_cpu(matrix)


def _by_blocks(matrix: Tensor) -> Product:
    """With few rows in `x`, most of a plain product's time goes on rearranging the matrix."""
    if matrix.ndim > 2:
        return lambda x: x @ matrix
    width = math.gcd(matrix.shape[1], _BLOCK_COLUMNS)
    blocks = matrix.unflatten(1, (-1, width)).transpose(0, 1).contiguous()
    return lambda x: torch.bmm(x.expand(len(blocks), -1, -1), blocks).transpose(0, 1).flatten(1)


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, _link: Tensor, products: tuple[Product, Product], pairs: list
    ) -> Tensor:
        ctx.save_for_backward(x)
        ctx.times_transpose, ctx.pairs = products[1], pairs
        return products[0](x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        ctx.pairs.append((*ctx.saved_tensors, gradient))
        return ctx.times_transpose(gradient), gradient.new_zeros(()), None, None


class _AfterAllSteps(torch.autograd.Function):
    """Every step takes its result, so its backward runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, pairs: list) -> Tensor:
        ctx.pairs = pairs
        return matrix.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _gradient: Tensor) -> tuple[Tensor, None]:
        inputs, gradients = (torch.cat(each, dim=-2) for each in zip(*ctx.pairs, strict=True))
        ctx.pairs.clear()
        return (gradients.mT @ inputs).mT, None
