"""Instance normalization followed by the Snake activation, in few passes over memory."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class NormalizedSnake(torch.autograd.Function):
    """Computes `z + sin(z) ** 2`, where `z = instance_norm(x) * scale + shift`.

    `x` has the shape (batch, time, channels), and `scale` and `shift` (batch, 1, channels).
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        mean = x.mean(dim=1, keepdim=True)
        centered = x - mean
        scratch = centered.square()
        inverse_std = (scratch.mean(dim=1, keepdim=True) + epsilon).rsqrt()
        ctx.save_for_backward(x, mean, inverse_std, scale, shift)
        z = torch.addcmul(shift, centered, scale * inverse_std, out=centered)
        sine = torch.sin(z, out=scratch)
        return z.addcmul_(sine, sine)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, mean, inverse_std, scale, shift = ctx.saved_tensors
        length = x.shape[1]
        gain = scale * inverse_std
        centered = x - mean
        # The derivative of z + sin(z) ** 2 is 1 + sin(2z).
        grad_z = torch.addcmul(2 * shift, centered, 2 * gain).sin_()
        torch.addcmul(grad_output, grad_output, grad_z, out=grad_z)
        grad_shift = grad_z.sum(dim=1, keepdim=True)
        grad_scale = (grad_z * centered).sum(dim=1, keepdim=True) * inverse_std

        grad_input = torch.addcmul(-gain * grad_shift / length, grad_z, gain, out=grad_z)
        grad_input.addcmul_(centered, -gain * grad_scale * inverse_std / length)
        return grad_input, grad_scale, grad_shift, None
