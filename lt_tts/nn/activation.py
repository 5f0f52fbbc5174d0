"""Activations: a leaky ReLU that saves GPU memory, and a GELU that exports well."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    """Apply a leaky ReLU whose backward pass reads its output instead of its input.

    The next layer saves that output anyway, so the input can be freed. The in-place leaky ReLU does
    the same, but on a view, which our convolutions return, autograd then copies the gradient.
    On a CPU this is slower than torch's own, so it is used only on other devices.
    """
    if x.requires_grad and not x.is_cpu and not torch.compiler.is_compiling():
        return _LeakyReLUFromOutput.apply(x, slope)
    return functional.leaky_relu(x, slope)


def gelu(x: Tensor) -> Tensor:
    """Apply a GELU, which is exported in a form that ONNX Runtime fuses into one operator."""
    if torch.compiler.is_exporting():
        return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5
    return functional.gelu(x)


class _LeakyReLUFromOutput(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: float) -> Tensor:
        output = functional.leaky_relu(x, slope)
        ctx.slope = slope
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        [output] = ctx.saved_tensors
        grad_input = torch.ops.aten.leaky_relu_backward(
            grad_output, output, ctx.slope, self_is_result=True
        )
        return grad_input, None
