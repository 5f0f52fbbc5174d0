"""Spectral, pitch and perceptual metrics for vocoders, and the names by which they are selected.

Validation and `lt-tts evaluate` both use them.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.files import resample
from lt_tts.audio.pitch import track_pitch
from lt_tts.errors import UserError, import_extra, require_choice
from lt_tts.losses.spectral import MultiResolutionSTFTLoss

_NUM_CEPSTRA = 13
_MAX_N_FFT = 2048
_MIN_STOI_SECONDS = 0.4
# PESQ's C code has room for 50 segments of speech, and overruns its arrays if there are more.
_MAX_PESQ_SECONDS = 16
_WORST_PESQ = 1.0


class AudioMetric(Metric):
    """The base class of metrics that compare each generated utterance with its recording.

    The state is a sum and a count, which add up over batches and ranks. If the count is 0, the
    result is NaN. A subclass implements `_measure`.

    Args:
        mel: The mel settings. The audio must be at `mel.sample_rate`.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    is_differentiable = False
    full_state_update = False
    total: Tensor
    count: Tensor

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(**metric_options)
        self.mel = mel
        self.add_state("total", torch.zeros(()), dist_reduce_fx="sum")
        self.add_state("count", torch.zeros(()), dist_reduce_fx="sum")

    def update(self, fake: Iterable[Tensor], real: Iterable[Tensor]) -> None:
        """Add generated utterances and their recordings, each of shape (samples,)."""
        total, count = self.tally(fake, real)
        self.total += total
        self.count += count

    def compute(self) -> Tensor:
        """Return the mean over everything that has been added."""
        return self.total / self.count

    @torch.no_grad()
    def tally(self, fake: Iterable[Tensor], real: Iterable[Tensor]) -> tuple[float, float]:
        """Return the sum and the count that `update` would add, without changing the state."""
        total = 0.0
        count = 0.0
        for predicted, target in zip(fake, real, strict=True):
            check_audio_pair(predicted, target)
            if predicted.isfinite().all():
                with torch.autocast(predicted.device.type, enabled=False):
                    pair_total, pair_count = self._measure(predicted.float(), target.float())
            else:
                pair_total = math.nan
                pair_count = 1
            total += pair_total
            count += pair_count
        return total, count

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        """Return the sum and the count for one pair of float32 tensors of shape (samples,)."""
        raise NotImplementedError


def check_audio_pair(predicted: Tensor, target: Tensor) -> None:
    """Check that an utterance and its recording have the same shape, (samples,)."""
    if predicted.ndim != 1 or predicted.shape != target.shape:
        raise UserError(
            f"An utterance has shape {tuple(predicted.shape)} and its recording "
            f"{tuple(target.shape)}. Give both as (samples,), with the same length."
        )


# Spectral distances. Every utterance has the same weight, regardless of its length.


class MelDistance(AudioMetric):
    """The mean absolute difference between log-mel spectrograms.

    Args:
        mel: The mel settings. The audio must be at `mel.sample_rate`.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    higher_is_better = False

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        self._transform = MelTransform(mel)

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        difference = self._transform(fake) - self._transform(real)
        return float(difference.abs().mean()), 1


class STFTDistance(AudioMetric):
    """Spectral convergence plus log-magnitude distance, averaged over three STFT resolutions.

    Args:
        mel: The mel settings. They do not affect the result.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    higher_is_better = False

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        padding = max(0, _MAX_N_FFT - len(real))
        pair = torch.nn.functional.pad(torch.stack([fake, real]), (0, padding))
        losses = MultiResolutionSTFTLoss()(pair[:1], pair[1:])
        return float(sum(losses.values())), 1


class MelCepstralDistortion(AudioMetric):
    """The mel-cepstral distortion (MCD) in decibels.

    It uses cepstral coefficients 1 to 13 of the log-mel spectrogram. Coefficient 0 is omitted, so
    loudness has no effect.

    Args:
        mel: The mel settings. The audio must be at `mel.sample_rate`.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    higher_is_better = False

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        self._transform = MelTransform(replace(mel, log="ln"))

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        n_mels = self.mel.n_mels
        orders = torch.arange(1, min(_NUM_CEPSTRA + 1, n_mels), device=real.device)[:, None]
        bin_centers = torch.arange(n_mels, device=real.device) + 0.5
        dct_basis = (math.pi / n_mels * bin_centers * orders).cos()  # (cepstra, n_mels)
        difference = 2 / n_mels * dct_basis @ (self._transform(fake) - self._transform(real))
        distance_by_frame = (2 * difference.square().sum(dim=0)).sqrt()
        return 10 / math.log(10) * float(distance_by_frame.mean()), 1


# Pitch. Every frame has the same weight.


class PitchError(AudioMetric):
    """The mean absolute pitch difference in cents, over the frames that are voiced in both signals.

    Args:
        mel: The mel settings, which define the frames. The audio must be at `mel.sample_rate`.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    higher_is_better = False

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        fake_f0 = _compute_f0(fake, self.mel)
        real_f0 = _compute_f0(real, self.mel)
        voiced = (fake_f0 > 0) & (real_f0 > 0)
        octaves = np.abs(np.log2(fake_f0[voiced] / real_f0[voiced]))
        return float(1200 * octaves.sum()), int(voiced.sum())


class VoicingF1(AudioMetric):
    """The F1 score of the generated audio's voiced frames, with the recording as the reference.

    Args:
        mel: The mel settings, which define the frames. The audio must be at `mel.sample_rate`.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    higher_is_better = True

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        fake_voiced = _compute_f0(fake, self.mel) > 0
        real_voiced = _compute_f0(real, self.mel) > 0
        true_positives = int((fake_voiced & real_voiced).sum())
        return 2 * true_positives, int(fake_voiced.sum() + real_voiced.sum())


def _compute_f0(audio: Tensor, mel: MelConfig) -> np.ndarray:
    """Return the pitch of each mel frame in Hz, with 0 for unvoiced frames."""
    return _compute_f0_cached(audio.numpy(force=True).tobytes(), mel)


@lru_cache(2)  # Both pitch metrics need the same two tracks: an utterance's and its recording's.
def _compute_f0_cached(float32_bytes: bytes, mel: MelConfig) -> np.ndarray:
    samples = np.frombuffer(float32_bytes, np.float32)
    return track_pitch(samples, mel, max(1, mel.frames_in(len(samples))))


# Perceptual metrics. An utterance for which the metric is undefined is not counted.


class STOI(AudioMetric):
    """Short-time objective intelligibility (Taal et al., 2011), from 0 to 1.

    It needs the `metrics` extra. Recordings with too little speech are not counted.

    Args:
        mel: The mel settings. The audio must be at `mel.sample_rate`.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    higher_is_better = True

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        self._stoi = import_extra("pystoi", "metrics", "STOI").stoi

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        sample_rate = self.mel.sample_rate
        if len(real) < _MIN_STOI_SECONDS * sample_rate or not real.any():
            return 0, 0
        with warnings.catch_warnings():
            # With too little speech, pystoi only warns, and returns 1e-5 as if it were a score.
            warnings.filterwarnings("error", "Not enough STFT frames")
            try:
                score = self._stoi(real.numpy(force=True), fake.numpy(force=True), sample_rate)
            except RuntimeWarning:
                return 0, 0
        return float(score), 1


class PESQ(AudioMetric):
    """Perceptual evaluation of speech quality (ITU-T P.862), from 1 to 4.6.

    It needs the `metrics` extra. Audio at 16 kHz or more is scored in wide-band mode, and other
    audio in narrow-band mode. Recordings that are too short or have no speech are not counted.

    Args:
        mel: The mel settings. The audio must be at `mel.sample_rate`.
        **metric_options: Arguments for `torchmetrics.Metric`.
    """

    higher_is_better = True

    def __init__(self, mel: MelConfig, **metric_options: Any) -> None:
        super().__init__(mel, **metric_options)
        package = import_extra("pesq", "metrics", "PESQ")
        self._pesq = package.pesq
        self._pesq_error = package.PesqError
        is_wide_band = mel.sample_rate >= 16_000
        self._pesq_rate = 16_000 if is_wide_band else 8000
        self._pesq_mode = "wb" if is_wide_band else "nb"

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        num_chunks = math.ceil(len(real) / self.mel.sample_rate / _MAX_PESQ_SECONDS)
        fake_chunks = self._resample_and_split(fake, num_chunks)
        real_chunks = self._resample_and_split(real, num_chunks)
        scores = []
        for fake_chunk, real_chunk in zip(fake_chunks, real_chunks, strict=True):
            score = self._score_chunk(fake_chunk, real_chunk)
            if score is not None:
                scores.append(score)
        if not scores:
            return 0, 0
        return float(np.mean(scores)), 1

    def _resample_and_split(self, audio: Tensor, num_chunks: int) -> list[np.ndarray]:
        resampled = resample(audio.numpy(force=True), self.mel.sample_rate, self._pesq_rate)
        return np.array_split(resampled, num_chunks)

    def _score_chunk(self, fake: np.ndarray, real: np.ndarray) -> float | None:
        if not real.any():
            return None
        try:
            return self._pesq(self._pesq_rate, real, fake, self._pesq_mode)
        except self._pesq_error:  # The recording is too short, or has no speech.
            return None
        except ValueError:  # The generated audio is silent, which must count against the model.
            return _WORST_PESQ


# Selecting metrics by name

#: The metrics that compare each utterance with its recording, by their logged names.
PAIRED_METRICS: dict[str, type[AudioMetric]] = {
    "mel_l1": MelDistance,
    "stft_distance": STFTDistance,
    "mcd": MelCepstralDistortion,
    "pitch_error": PitchError,
    "voicing_f1": VoicingF1,
    "stoi": STOI,
    "pesq": PESQ,
}
#: The metrics that compare the distributions of two sets. `Wav2VecDistances` computes both.
DISTRIBUTION_METRICS = ("frechet_w2v", "kernel_w2v")
#: The names of all metrics for vocoders.
VOCODER_METRICS = (*PAIRED_METRICS, *DISTRIBUTION_METRICS)

_REQUIRED_PACKAGES = {
    "stoi": "pystoi",
    "pesq": "pesq",
    "frechet_w2v": "transformers",
    "kernel_w2v": "transformers",
}


def filter_installed(names: Sequence[str]) -> list[str]:
    """Return the metric names whose optional packages, if any, are installed."""
    return [
        name
        for name in names
        if name not in _REQUIRED_PACKAGES or find_spec(_REQUIRED_PACKAGES[name])
    ]


def check_vocoder_metrics(setting: str, names: Sequence[str]) -> None:
    """Check that `names`, the value of the config key or flag `setting`, lists known metrics."""
    if not isinstance(names, list | tuple):
        raise UserError(f"{setting} must be a list, such as [mel_l1,stoi].")
    for name in names:
        require_choice(f"An entry of {setting}", name, VOCODER_METRICS)
