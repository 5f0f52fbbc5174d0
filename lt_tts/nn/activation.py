"""A leaky ReLU that takes no memory of its own, and a GELU that exports well."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    """Its backward reads the result, which the next layer keeps anyway, and not the input."""
    if x.requires_grad and not torch.compiler.is_compiling():
        return _FromResult.apply(x, slope)
    return functional.leaky_relu(x, slope)


def leaky_relu_over(x: Tensor, slope: float) -> Tensor:
    """In place, except in a view, for which autograd would make copies."""
    if x.requires_grad and (torch.compiler.is_compiling() or x._base is not None):
        return leaky_relu(x, slope)
    return functional.leaky_relu_(x, slope)


def gelu(x: Tensor) -> Tensor:
    """ONNX Runtime makes one step of this formula, and not of the exporter's own."""
    if torch.compiler.is_exporting():
        return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5
    return functional.gelu(x)


class LeakyReLU(nn.LeakyReLU):
    def forward(self, x: Tensor) -> Tensor:
        return leaky_relu(x, self.negative_slope)


class _FromResult(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: float) -> Tensor:
        ctx.slope, result = slope, functional.leaky_relu(x, slope)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        [result] = ctx.saved_tensors
        return torch.ops.aten.leaky_relu_backward(gradient, result, ctx.slope, True), None
