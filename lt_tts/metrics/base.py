"""A score as a sum and a count, which add up over batches and ranks."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from lt_tts.audio import MelConfig
from lt_tts.errors import UserError


class AudioMetric(Metric):
    """The audio is at `mel.sample_rate`. With nothing to count, the score is NaN."""

    is_differentiable, full_state_update = False, False
    total: Tensor
    count: Tensor

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(**metric_options)
        self.mel = mel
        for name in ("total", "count"):
            self.add_state(name, torch.zeros(()), dist_reduce_fx="sum")

    def update(self, fake: Iterable[Tensor], real: Iterable[Tensor]) -> None:
        total, count = self.tally(fake, real)
        self.total += total
        self.count += count

    def compute(self) -> Tensor:
        return self.total / self.count

    @torch.no_grad()
    def tally(self, fake: Iterable[Tensor], real: Iterable[Tensor]) -> tuple[float, float]:
        """The sum and the count that `update` would add."""
        total = count = 0.0
        for made, true in zip(fake, real, strict=True):
            if made.ndim != 1 or made.shape != true.shape:
                raise UserError(
                    f"An utterance has shape {tuple(made.shape)} and its recording "
                    f"{tuple(true.shape)}. Give both as (samples,), of one length."
                )
            with torch.autocast(made.device.type, enabled=False):
                sound = bool(made.isfinite().all())
                more = self._measure(made.float(), true.float()) if sound else (math.nan, 1)
            total, count = total + more[0], count + more[1]
        return total, count

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        raise NotImplementedError
