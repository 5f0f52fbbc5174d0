"""MelGAN's residual block as one operation, with fewer passes over memory.

The block computes `mix(leaky_relu(dilated(reflect(leaky_relu(x))))) + shortcut(x)`. Here the
reflection is a small correction at each end instead of a padded copy, and the matrix products add
into their results, in both the forward and the backward pass.
"""

import math
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lt_tts.nn.cpu.switch import has_slow_matmul, is_full_precision, uses_kernel
from lt_tts.nn.cpu.winograd.convolution import Convolution

# Narrower or shorter blocks gain nothing.
_MIN_CHANNELS = 16
_MIN_ELEMENTS = 2**17
_MAX_ROWS_PER_PRODUCT = 2048


def can_fuse_block(x: Tensor, dilation: int) -> bool:
    """Return whether `run_fused_block` is enabled and faster for `x` (batch, channels, time)."""
    is_enabled = uses_kernel("melgan_block", x) and uses_kernel("winograd", x)
    if not is_enabled or not is_full_precision(x) or has_slow_matmul():
        return False
    return x.shape[1] >= _MIN_CHANNELS and x.numel() >= _MIN_ELEMENTS and x.shape[2] > dilation


def run_fused_block(
    x: Tensor, dilated: nn.Conv1d, mix: nn.Conv1d, shortcut: nn.Conv1d, slope: float
) -> Tensor:
    """Apply the block to `x` (batch, channels, time). `dilated` has three taps, the others one."""
    dilation = dilated.dilation[0]
    output = _FusedBlock.apply(
        Convolution(padding=dilation, dilation=dilation, slope=slope),
        x.mT.contiguous(),
        dilated.weight,
        dilated.bias,
        mix.weight.squeeze(2),
        shortcut.weight.squeeze(2),
        cast(Tensor, mix.bias) + cast(Tensor, shortcut.bias),
    )
    return output.mT


class _FusedBlock(torch.autograd.Function):
    """All signals here have shape (batch, time, channels)."""

    @staticmethod
    def forward(
        ctx: Any,
        convolution: Convolution,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mix: Tensor,
        shortcut: Tensor,
        output_bias: Tensor,
    ) -> Tensor:
        assert convolution.slope is not None
        hidden = convolution(x.detach(), weight, bias).contiguous()
        for tap, outputs, mirrored in _list_edges(convolution.dilation):
            edge = functional.leaky_relu(x[:, mirrored], convolution.slope).flip(1)
            hidden[:, outputs] += edge @ weight[..., tap].T
        functional.leaky_relu_(hidden, convolution.slope)
        ctx.convolution = convolution
        ctx.save_for_backward(hidden, x, weight, bias, mix, shortcut, output_bias)
        output = torch.addmm(output_bias, hidden.flatten(0, 1), mix.T)
        return output.addmm_(x.flatten(0, 1), shortcut.T).view(x.shape).detach()

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        hidden, *inputs = ctx.saved_tensors
        convolution = ctx.convolution
        slope = convolution.slope
        if torch.is_grad_enabled():
            # The gradients must be differentiable themselves, as for a gradient penalty.
            pull_back = torch.func.vjp(partial(_run_plain_block, convolution), *inputs)[1]
            return None, *pull_back(grad_output)
        x, weight, _, mix, shortcut, _ = inputs
        grad_rows = grad_output.contiguous().flatten(0, 1)
        grad_hidden = (grad_rows @ mix).view(x.shape)
        torch.ops.aten.leaky_relu_backward.grad_input(
            grad_hidden, hidden, slope, self_is_result=True, grad_input=grad_hidden
        )
        grad_x, grad_weight = convolution.winograd_backward(x, weight, grad_hidden)
        for tap, outputs, mirrored in _list_edges(convolution.dilation):
            edge = x[:, mirrored]
            grad_edge = grad_hidden[:, outputs].flip(1)
            activated = functional.leaky_relu(edge, slope)
            grad_weight[..., tap] += grad_edge.flatten(0, 1).T @ activated.flatten(0, 1)
            grad_x[:, mirrored] += torch.ops.aten.leaky_relu_backward(
                grad_edge @ weight[..., tap], edge, slope, self_is_result=False
            )
        grad_x.flatten(0, 1).addmm_(grad_rows, shortcut)
        return (
            None,
            grad_x,
            grad_weight,
            grad_hidden.sum(dim=(0, 1)),
            _sum_outer_products(grad_rows, hidden.flatten(0, 1)),
            _sum_outer_products(grad_rows, x.flatten(0, 1)),
            grad_rows.sum(dim=0),
        )


def _list_edges(dilation: int) -> list[tuple[int, slice, slice]]:
    """For each end, return the tap that reads padding, its outputs, and the mirrored inputs."""
    return [
        (0, slice(None, dilation), slice(1, dilation + 1)),
        (2, slice(-dilation, None), slice(-dilation - 1, -1)),
    ]


def _sum_outer_products(left: Tensor, right: Tensor) -> Tensor:
    """Compute `left.T @ right` for tall matrices, in parts, which threads share better."""
    rows = math.gcd(len(left), _MAX_ROWS_PER_PRODUCT)
    if rows < left.shape[1]:  # the parts' results would be larger than the inputs
        return left.T @ right
    return torch.bmm(left.unflatten(0, (-1, rows)).mT, right.unflatten(0, (-1, rows))).sum(dim=0)


def _run_plain_block(
    convolution: Convolution,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mix: Tensor,
    shortcut: Tensor,
    output_bias: Tensor,
) -> Tensor:
    assert convolution.slope is not None
    dilation = convolution.dilation
    padded = functional.pad(x.mT, (dilation, dilation), "reflect")
    padded = functional.leaky_relu(padded, convolution.slope)
    hidden = functional.conv1d(padded, weight, bias, dilation=dilation).mT
    return functional.leaky_relu(hidden, convolution.slope) @ mix.T + x @ shortcut.T + output_bias
