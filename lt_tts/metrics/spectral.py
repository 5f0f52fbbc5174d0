"""Distances between spectra. Every utterance counts once, whatever its length."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.losses.spectral import MultiResolutionSTFTLoss
from lt_tts.metrics.base import AudioMetric

_CEPSTRA = 13
_LONGEST_FFT = 2048


class MelDistance(AudioMetric):
    """The mean absolute difference of log-mels."""

    higher_is_better = False

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        self._transform = MelTransform(mel)

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        return float((self._transform(fake) - self._transform(real)).abs().mean()), 1


class STFTDistance(AudioMetric):
    """Spectral convergence plus log-magnitude distance, averaged over three resolutions."""

    higher_is_better = False

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        missing = max(0, _LONGEST_FFT - len(real))
        pair = torch.nn.functional.pad(torch.stack([fake, real]), (0, missing))
        return float(sum(MultiResolutionSTFTLoss()(pair[:1], pair[1:]).values())), 1


class MelCepstralDistortion(AudioMetric):
    """In decibels, over cepstra 1 to 13 of the log-mels, so loudness does not count."""

    higher_is_better = False

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        self._transform = MelTransform(replace(mel, log="ln"))

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        bins = self.mel.n_mels
        orders = torch.arange(1, min(_CEPSTRA + 1, bins), device=real.device)[:, None]
        basis = (math.pi / bins * (torch.arange(bins, device=real.device) + 0.5) * orders).cos()
        gaps = 2 / bins * basis @ (self._transform(fake) - self._transform(real))
        return 10 / math.log(10) * float((2 * gaps.square().sum(dim=0)).sqrt().mean()), 1
