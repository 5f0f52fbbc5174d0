"""A matrix product and an LSTM cell for recurrent loops, which train faster on a CPU.

When a loop multiplies by the same matrix at every step, autograd computes a gradient as large as
the matrix for each step and adds them up. These functions save each step's input and output
gradient instead, and compute the matrix's gradient in one product after the last step.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lt_tts.nn.cpu.switch import is_full_precision, uses_kernel

LSTMState = tuple[Tensor, Tensor]
LSTMStep = Callable[[Tensor, LSTMState | None], LSTMState]
MatmulStep = Callable[[Tensor], Tensor]

_BLOCK_COLUMNS = 64


def build_lstm_step(cell: nn.LSTMCell) -> LSTMStep:
    """Return a function that computes what `cell` does, for the steps of one forward pass."""
    if not _defers_gradient(cell.weight_hh):
        return cell
    multiply = build_matmul_step(torch.cat([cell.weight_ih, cell.weight_hh], dim=1).T)
    bias = cell.bias_ih + cell.bias_hh

    def step(x: Tensor, state: LSTMState | None) -> LSTMState:
        if state is None:
            zeros = x.new_zeros(len(x), cell.hidden_size)
            state = (zeros, zeros)
        hidden, memory = state
        gates = multiply(torch.cat([x, hidden], dim=1)) + bias
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        memory = forget_gate.sigmoid() * memory + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * memory.tanh(), memory

    return step


def build_matmul_step(matrix: Tensor) -> MatmulStep:
    """Return a function that computes `x @ matrix`, for the steps of one forward pass.

    Args:
        matrix: Shape (inputs, outputs), or (batch, inputs, outputs).
    """
    if not _defers_gradient(matrix):
        return lambda x: x @ matrix
    saved_steps: list[tuple[Tensor, Tensor]] = []
    link = _MatrixGradient.apply(matrix, saved_steps)
    multiply = _build_blocked_matmul(matrix.detach())
    multiply_transposed = _build_blocked_matmul(matrix.detach().mT)
    return lambda x: _StepProduct.apply(x, link, multiply, multiply_transposed, saved_steps)


def _defers_gradient(matrix: Tensor) -> bool:
    is_training = torch.is_grad_enabled() and matrix.requires_grad
    return is_training and uses_kernel("stepwise", matrix) and is_full_precision(matrix)


def _build_blocked_matmul(matrix: Tensor) -> MatmulStep:
    """Split `matrix` into blocks of columns once, instead of letting every product repack it."""
    if matrix.ndim > 2:
        return lambda x: x @ matrix
    width = math.gcd(matrix.shape[1], _BLOCK_COLUMNS)
    blocks = matrix.unflatten(1, (-1, width)).transpose(0, 1).contiguous()
    return lambda x: torch.bmm(x.expand(len(blocks), -1, -1), blocks).transpose(0, 1).flatten(1)


class _StepProduct(torch.autograd.Function):
    """One step's product. Its backward pass appends the input and gradient to `saved_steps`."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        _link: Tensor,
        multiply: MatmulStep,
        multiply_transposed: MatmulStep,
        saved_steps: list[tuple[Tensor, Tensor]],
    ) -> Tensor:
        ctx.save_for_backward(x)
        ctx.multiply_transposed = multiply_transposed
        ctx.saved_steps = saved_steps
        return multiply(x)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        [x] = ctx.saved_tensors
        ctx.saved_steps.append((x, grad_output))
        return ctx.multiply_transposed(grad_output), grad_output.new_zeros(()), None, None, None


class _MatrixGradient(torch.autograd.Function):
    """Computes the matrix's gradient from `saved_steps`.

    Every step takes this function's output as an input, so its backward pass runs after theirs.
    """

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, saved_steps: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.saved_steps = saved_steps
        return matrix.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _grad_output: Tensor) -> tuple[Tensor, None]:
        inputs = torch.cat([x for x, _ in ctx.saved_steps], dim=-2)
        gradients = torch.cat([gradient for _, gradient in ctx.saved_steps], dim=-2)
        ctx.saved_steps.clear()
        return (gradients.mT @ inputs).mT, None
