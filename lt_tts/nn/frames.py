"""Normalization and masking for networks that work on padded sequences of frames."""

import torch
from torch import Tensor, nn

_MIN_STD = 0.05


class Scale(nn.Module):
    """Standardizes values with a fixed mean and standard deviation.

    The statistics are buffers, so they are saved with the weights that were trained on them.

    Args:
        shape: The shape of one value, such as (bins,) for a mel frame or () for a pitch. The mean
            has this shape. The standard deviation is a single number.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(()))

    def fit(self, values: Tensor) -> None:
        """Set the statistics to those of `values`, of shape (count, *shape)."""
        self.mean.copy_(values.mean(dim=0))
        self.std.copy_((values - self.mean).square().mean().sqrt().clamp(min=_MIN_STD))

    def forward(self, values: Tensor) -> Tensor:
        """Standardize `values`, of shape (..., *shape)."""
        return (values - self.mean) / self.std

    def undo(self, values: Tensor) -> Tensor:
        """Convert standardized values back to their own units, in the dtype of the statistics."""
        return values.to(self.mean.dtype) * self.std + self.mean


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """Return a mask of shape (batch, size) that is true for the first `lengths` steps of a row."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def full_precision(x: Tensor) -> torch.autocast:
    """Return a context that disables autocast on the device of `x`.

    LSTMs need it, because many CPUs have no half-precision LSTM and raise an error.
    """
    return torch.autocast(x.device.type, enabled=False)
