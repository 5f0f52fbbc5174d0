"""Fréchet and kernel distances between generated and real speech, on wav2vec 2.0 features."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lt_tts.audio.files import resample
from lt_tts.errors import require_whole
from lt_tts.metrics.pretrained import SAMPLE_RATE, load_pretrained
from lt_tts.metrics.vocoder_scores import check_audio_pair

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"

_CLIP_SECONDS = 2.0
_MIN_SECONDS = 0.1


class Wav2VecDistances(Metric):
    """Computes `frechet_w2v` and `kernel_w2v`, which compare generated and real speech as sets.

    They follow the DeepSpeech distances of GAN-TTS (Bińkowski et al., 2020), but use other
    features, so their values are not comparable with that paper's. Utterances are cut into clips of
    about two seconds. Each clip is represented by the mean of the model's middle layer. With fewer
    than two clips, both distances are NaN.

    Args:
        sample_rate: The sample rate of the audio that is passed to `update`.
        model: The Hugging Face Hub id or the folder of a wav2vec 2.0 model.
        samples: The maximum number of clips. Later ones are ignored.
        subset_size: The number of clips in each estimate of the kernel distance.
        subsets: The number of those estimates, which are averaged.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    is_differentiable = False
    higher_is_better = False
    full_state_update = False
    #: The features of the generated and the real clips. Each entry has shape (clips, 2, features).
    pairs: list[Tensor]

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
        self._sample_rate = sample_rate
        self._max_clips = samples
        self._subset_size = subset_size
        self._num_subsets = subsets
        self._encoder = _Wav2VecEncoder(str(model))
        self.add_state("pairs", [], dist_reduce_fx="cat")
        self.reset()

    def reset(self) -> None:
        """Discard all clips."""
        super().reset()
        # The list starts with an empty tensor, because gathering fails if a rank's list is empty.
        self.pairs = [torch.zeros(0, 2, self._encoder.num_features, device=self.device)]

    @torch.no_grad()
    def update(self, fake: Iterable[Tensor], real: Iterable[Tensor]) -> None:
        """Add generated utterances and their recordings, each of shape (samples,)."""
        for predicted, target in zip(fake, real, strict=True):
            check_audio_pair(predicted, target)
            seconds = len(target) / self._sample_rate
            if seconds < _MIN_SECONDS:
                continue
            pair = np.stack([self._resample(predicted), self._resample(target)])
            num_clips = max(1, round(seconds / _CLIP_SECONDS))
            for clip_pair in np.array_split(pair, num_clips, axis=1):
                if len(self.pairs) <= self._max_clips:
                    self.pairs.append(self._encoder(clip_pair, self.device)[None])

    def compute(self) -> dict[str, Tensor]:
        """Return both distances, by name."""
        fake, real = dim_zero_cat(self.pairs)[: self._max_clips].cpu().unbind(dim=1)
        if len(real) < 2 or not fake.isfinite().all():
            return dict.fromkeys(("frechet_w2v", "kernel_w2v"), torch.tensor(math.nan))
        return {
            "frechet_w2v": frechet_distance(fake, real).float(),
            "kernel_w2v": kernel_distance(fake, real, self._subset_size, self._num_subsets).float(),
        }

    def _resample(self, audio: Tensor) -> np.ndarray:
        return resample(audio.float().numpy(force=True), self._sample_rate, SAMPLE_RATE)


class _Wav2VecEncoder:
    """The first half of a wav2vec 2.0 model. It is no `nn.Module`, to stay out of checkpoints."""

    def __init__(self, name: str) -> None:
        self._model, self._processor = load_pretrained(
            name, "wav2vec2", "Wav2Vec2Model", "AutoFeatureExtractor"
        )
        # The last layers of a speech recognizer encode little more than the text.
        layers = self._model.encoder.layers
        self._model.encoder.layers = layers[: max(1, len(layers) // 2)]
        self.num_features: int = self._model.config.hidden_size

    def __call__(self, clips: np.ndarray, device: torch.device) -> Tensor:
        """Map clips of shape (batch, samples) to features of shape (batch, features)."""
        inputs = self._processor(list(clips), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        # Weights that are moved in inference mode cannot be used outside it.
        with torch.inference_mode(False):
            self._model.to(device)
        with torch.autocast(device.type, enabled=False):
            return self._model(inputs.input_values.to(device)).last_hidden_state.mean(dim=1)


def frechet_distance(x: Tensor, y: Tensor) -> Tensor:
    """Compute the squared Fréchet distance between Gaussians fitted to two sets of vectors.

    The usual formula takes the matrix square root of a product of covariances, which is unstable
    with fewer samples than features. Only the trace of that root is needed. It equals the sum of
    the singular values of a product of the covariances' factors, which is stable.

    Args:
        x: The first set, of shape (samples, features).
        y: The second set, of shape (samples, features). It may have another number of samples.
    """
    x = x.double()
    y = y.double()
    x_factor = _factorize_covariance(x)
    y_factor = _factorize_covariance(y)
    mean_term = (x.mean(dim=0) - y.mean(dim=0)).square().sum()
    trace_of_root = torch.linalg.svdvals(x_factor @ y_factor.T).sum()
    distance = mean_term + x_factor.square().sum() + y_factor.square().sum() - 2 * trace_of_root
    return distance.clamp(min=0)


def kernel_distance(x: Tensor, y: Tensor, subset_size: int, num_subsets: int) -> Tensor:
    """Compute the squared maximum mean discrepancy under a cubic kernel, averaged over subsets.

    Row n of `x` and row n of `y` come from the same speech. Those pairs are excluded, like the
    pairs of a row with itself. Otherwise, the estimate for an exact copy would be far below 0.

    Args:
        x: The first set, of shape (samples, features).
        y: The second set, of the same shape.
        subset_size: The number of rows in each estimate.
        num_subsets: The number of estimates. Only one is needed if a subset has all rows.
    """
    size = min(subset_size, len(x))
    generator = torch.Generator().manual_seed(0)
    estimates = []
    for _ in range(num_subsets if size < len(x) else 1):
        rows = torch.randperm(len(x), generator=generator)[:size]
        x_subset = x[rows].double()
        y_subset = y[rows].double()
        terms = (
            _cubic_kernel(x_subset, x_subset)
            + _cubic_kernel(y_subset, y_subset)
            - 2 * _cubic_kernel(x_subset, y_subset)
        )
        estimates.append((terms.sum() - terms.trace()) / (size * (size - 1)))
    return torch.stack(estimates).mean()


def _factorize_covariance(x: Tensor) -> Tensor:
    """Return a matrix R such that `R.T @ R` is the covariance of the rows of `x`."""
    return torch.linalg.qr(x - x.mean(dim=0), mode="r").R / (len(x) - 1) ** 0.5


def _cubic_kernel(x: Tensor, y: Tensor) -> Tensor:
    return (x @ y.T / x.shape[1] + 1) ** 3
