"""How much of its codebooks a codec uses."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


class CodebookUse(Metric):
    """Counts how often each entry of each codebook is chosen.

    The result has two values, each a mean over the codebooks. `codebook_use` is the share of the
    entries that were chosen at least once. `perplexity` is the exponential of the entropy of the
    choices, which equals `codebook_size` if all entries are equally common. Both are too low unless
    there are many more frames than entries.

    Args:
        codebooks: The number of codebooks.
        codebook_size: The number of entries in each.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    counts: Tensor

    def __init__(self, codebooks: int, codebook_size: int, **metric_options: Any) -> None:
        super().__init__(**metric_options)
        counts = torch.zeros(codebooks, codebook_size, dtype=torch.int64)
        self.add_state("counts", counts, dist_reduce_fx="sum")

    def update(self, codes: Tensor) -> None:
        """Add int64 codes of shape (codebooks, frames) or (batch, codebooks, frames)."""
        codes = codes.movedim(-2, 0).reshape(len(self.counts), -1)
        self.counts = self.counts.scatter_add(1, codes, torch.ones_like(codes))

    def compute(self) -> dict[str, Tensor]:
        """Return `codebook_use` and `perplexity` over everything that has been added."""
        shares = self.counts / self.counts.sum(dim=1, keepdim=True)
        return {
            "codebook_use": (self.counts > 0).float().mean(),
            "perplexity": torch.special.entr(shares).sum(dim=1).exp().mean(),
        }
