"""How far generated speech lies from real speech as a whole, in wav2vec 2.0's features."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lt_tts.audio.files import resample
from lt_tts.errors import UserError, require_whole
from lt_tts.metrics.pretrained import RATE, load_pretrained

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"

_CLIP_SECONDS, _SHORTEST_SECONDS = 2.0, 0.1


class Wav2VecDistances(Metric):
    """`frechet_w2v` and `kernel_w2v`: the idea of GAN-TTS's DeepSpeech distances (Bińkowski and
    others, 2020), whose figures these cannot be compared with.

    A sample is the mean of the model's middle layer over about two seconds. The first `samples`
    are kept. With fewer than two, both are NaN.
    """

    is_differentiable, higher_is_better, full_state_update = False, False, False
    pairs: list[Tensor]  # each (clips, 2, features)

    def __init__(
        self,
        sample_rate: int,
        *,
        model: str = DEFAULT_MODEL,
        samples: int = 10_000,
        subset_size: int = 1000,
        subsets: int = 100,
        **metric_options: Any,
    ) -> None:
        super().__init__(**metric_options)
        require_whole("sample_rate", sample_rate)
        require_whole("samples", samples, 2)
        require_whole("subset_size", subset_size, 2)
        require_whole("subsets", subsets)
        self._rate, self._samples, self._subsets = sample_rate, samples, (subset_size, subsets)
        self._listen = _Features(str(model))  # no module, so that checkpoints do not hold it
        self.add_state("pairs", [], dist_reduce_fx="cat")
        self.reset()

    def reset(self) -> None:
        super().reset()
        # Ranks cannot gather a state that one of them lacks.
        self.pairs = [torch.zeros(0, 2, self._listen.width, device=self.device)]

    @torch.no_grad()
    def update(self, fake: Iterable[Tensor], real: Iterable[Tensor]) -> None:
        for made, true in zip(fake, real, strict=True):
            if made.ndim != 1 or made.shape != true.shape:
                raise UserError(
                    "Give each utterance and its recording as (samples,), of one length."
                )
            seconds = len(true) / self._rate
            if seconds < _SHORTEST_SECONDS:
                continue
            both = np.stack(
                [resample(a.float().numpy(force=True), self._rate, RATE) for a in (made, true)]
            )
            for clips in np.array_split(both, max(1, round(seconds / _CLIP_SECONDS)), axis=1):
                if len(self.pairs) <= self._samples:
                    self.pairs.append(self._listen(clips, self.device)[None])

    def compute(self) -> dict[str, Tensor]:
        fake, real = dim_zero_cat(self.pairs)[: self._samples].cpu().unbind(dim=1)
        if len(real) < 2 or not fake.isfinite().all():
            return dict.fromkeys(("frechet_w2v", "kernel_w2v"), torch.tensor(math.nan))
        return {
            "frechet_w2v": frechet_distance(fake, real).float(),
            "kernel_w2v": kernel_distance(fake, real, *self._subsets).float(),
        }


class _Features:
    def __init__(self, name: str) -> None:
        self._model, self._prepare = load_pretrained(
            name, "wav2vec2", "Wav2Vec2Model", "AutoFeatureExtractor"
        )
        # The last layers of a recogniser keep little but the letters.
        layers = self._model.encoder.layers
        self._model.encoder.layers = layers[: max(1, len(layers) // 2)]
        self.width: int = self._model.config.hidden_size

    def __call__(self, clips: np.ndarray, device: torch.device) -> Tensor:
        values = self._prepare(list(clips), sampling_rate=RATE, return_tensors="pt").input_values
        with torch.inference_mode(False):  # or the moved weights would serve only in that mode
            self._model.to(device)
        with torch.autocast(device.type, enabled=False):
            return self._model(values.to(device)).last_hidden_state.mean(dim=1)


# Distances between two sets of vectors, each (samples, features).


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
