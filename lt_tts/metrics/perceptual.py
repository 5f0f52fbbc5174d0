"""Perceptual scores, from the `metrics` extra. Audio that they cannot judge is not counted."""

import math
import warnings
from typing import Any

import numpy as np
from torch import Tensor

from lt_tts.audio import MelConfig
from lt_tts.audio.files import resample
from lt_tts.errors import import_extra
from lt_tts.metrics.base import AudioMetric

_SHORTEST_STOI_SECONDS = 0.4
# PESQ's C code has room for 50 stretches of speech, and overruns its arrays on more.
_LONGEST_PESQ_SECONDS = 16
_WORST_PESQ = 1.0


class STOI(AudioMetric):
    """Short-time objective intelligibility (Taal and others, 2011), from 0 to 1."""

    higher_is_better = True

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        self._stoi = import_extra("pystoi", "metrics", "STOI").stoi

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        if len(real) < _SHORTEST_STOI_SECONDS * self.mel.sample_rate or not real.any():
            return 0, 0
        with warnings.catch_warnings():
            # With too little speech it warns, and returns 1e-5 as if that were a score.
            warnings.filterwarnings("error", "Not enough STFT frames")
            try:
                pair = real.numpy(force=True), fake.numpy(force=True)
                return float(self._stoi(*pair, self.mel.sample_rate)), 1
            except RuntimeWarning:
                return 0, 0


class PESQ(AudioMetric):
    """ITU-T P.862, from 1 to 4.6: wide-band at 16 kHz, or narrow-band for audio under that rate."""

    higher_is_better = True

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        module = import_extra("pesq", "metrics", "PESQ")
        self._pesq, self._refusal = module.pesq, module.PesqError
        self._rate, self._band = (16_000, "wb") if mel.sample_rate >= 16_000 else (8000, "nb")

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        count = math.ceil(len(real) / self.mel.sample_rate / _LONGEST_PESQ_SECONDS)
        pieces = (
            np.array_split(resample(a.numpy(force=True), self.mel.sample_rate, self._rate), count)
            for a in (fake, real)
        )
        scores = [s for pair in zip(*pieces, strict=True) if (s := self._score(*pair)) is not None]
        return (float(np.mean(scores)), 1) if scores else (0, 0)

    def _score(self, fake: np.ndarray, real: np.ndarray) -> float | None:
        if not real.any():
            return None
        try:
            return self._pesq(self._rate, real, fake, self._band)
        except self._refusal:  # the recording is too short, or holds no speech
            return None
        except ValueError:  # the copy is silent, which must not be passed over
            return _WORST_PESQ
