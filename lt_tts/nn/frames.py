"""What networks over padded sequences of frames share."""

import torch
from torch import Tensor, nn


class Scale(nn.Module):
    """A mean and a deviation that are saved with the weights that were trained on them."""

    mean: Tensor
    std: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(()))

    def fit(self, values: Tensor) -> None:
        self.mean.copy_(values.mean(dim=0))
        self.std.copy_((values - self.mean).square().mean().sqrt().clamp(min=0.05))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std

    def undo(self, values: Tensor) -> Tensor:
        return values.to(self.mean.dtype) * self.std + self.mean


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """(batch, size), true before each length."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def full_precision(x: Tensor) -> torch.autocast:
    """For an LSTM. Many CPUs have none in half precision, and fail."""
    return torch.autocast(x.device.type, enabled=False)
