"""Padding by reflection."""

import torch
from torch import Tensor


def reflect(x: Tensor, before: int, after: int) -> Tensor:
    """Along the last axis. On CUDA, torch's own has no deterministic backward."""
    if not torch.are_deterministic_algorithms_enabled():
        return torch.nn.functional.pad(x, (before, after), "reflect")
    start, end = x[..., 1 : before + 1], x[..., x.shape[-1] - after - 1 : -1]
    return torch.cat([start.flip(-1), x, end.flip(-1)], dim=-1)
