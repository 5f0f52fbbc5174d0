"""Distances between two sets of vectors, each (samples, features)."""

import torch
from torch import Tensor


def frechet_distance(one: Tensor, other: Tensor) -> Tensor:
    """Squared, between the Gaussians that fit them.

    The usual root of a product of covariances is unstable with fewer samples than features. Its
    trace is the sum of the singular values of a product of their factors, which is not.
    """
    one, other = one.double(), other.double()
    first, second = (
        torch.linalg.qr(each - each.mean(dim=0), mode="r").R / (len(each) - 1) ** 0.5
        for each in (one, other)
    )
    shift = (one.mean(dim=0) - other.mean(dim=0)).square().sum()
    shared = torch.linalg.svdvals(first @ second.T).sum()
    return (shift + first.square().sum() + second.square().sum() - 2 * shared).clamp(min=0)


def kernel_distance(one: Tensor, other: Tensor, subset_size: int, subsets: int) -> Tensor:
    """The squared maximum mean discrepancy under a cubic kernel, averaged over subsets.

    Row n of each is the same speech. Such pairs are left out, as each row is against itself, or
    the estimate would be far below 0 for a faithful copy.
    """
    size, chance = min(subset_size, len(one)), torch.Generator().manual_seed(0)
    estimates = []
    for _ in range(subsets if size < len(one) else 1):
        rows = torch.randperm(len(one), generator=chance)[:size]
        x, y = one[rows].double(), other[rows].double()
        terms = _kernel(x, x) + _kernel(y, y) - 2 * _kernel(x, y)
        estimates.append((terms.sum() - terms.trace()) / (size * (size - 1)))
    return torch.stack(estimates).mean()


def _kernel(x: Tensor, y: Tensor) -> Tensor:
    return (x @ y.T / x.shape[1] + 1) ** 3
