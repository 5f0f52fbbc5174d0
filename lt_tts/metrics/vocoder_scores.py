"""A score as a sum and a count, which add up over batches and ranks."""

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


# Distances between spectra. Every utterance counts once, whatever its length.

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


# How well the melody is kept. Every frame counts once.


class PitchError(AudioMetric):
    """The mean absolute difference in cents, over the frames that are voiced in both."""

    higher_is_better = False

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        made, true = _hertz(fake, self.mel), _hertz(real, self.mel)
        both = (made > 0) & (true > 0)
        return float(1200 * np.abs(np.log2(made[both] / true[both])).sum()), int(both.sum())


class VoicingF1(AudioMetric):
    """The F1 score of finding the recording's voiced frames."""

    higher_is_better = True

    def _measure(self, fake: Tensor, real: Tensor) -> tuple[float, float]:
        made, true = _hertz(fake, self.mel) > 0, _hertz(real, self.mel) > 0
        return 2 * int((made & true).sum()), int(made.sum() + true.sum())


def _hertz(audio: Tensor, mel: MelConfig) -> np.ndarray:
    return _tracked(audio.numpy(force=True).tobytes(), mel)


@lru_cache(2)  # an utterance and its recording, which both scores need
def _tracked(floats: bytes, mel: MelConfig) -> np.ndarray:
    samples = np.frombuffer(floats, np.float32)
    return track_pitch(samples, mel, max(1, mel.frames_in(len(samples))))


# Perceptual scores, from the `metrics` extra. Audio that they cannot judge is not counted.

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


# A vocoder's scores by name, for validation and for `lt-tts evaluate`.

#: These compare each utterance with its recording.
PAIRED: dict[str, type[AudioMetric]] = {
    "mel_l1": MelDistance,
    "stft_distance": STFTDistance,
    "mcd": MelCepstralDistortion,
    "pitch_error": PitchError,
    "voicing_f1": VoicingF1,
    "stoi": STOI,
    "pesq": PESQ,
}
#: These compare two whole sets, and come together from `Wav2VecDistances`.
OF_SETS = ("frechet_w2v", "kernel_w2v")

_PACKAGES = {"stoi": "pystoi", "pesq": "pesq"} | dict.fromkeys(OF_SETS, "transformers")


def installed(names: Sequence[str]) -> list[str]:
    return [name for name in names if name not in _PACKAGES or find_spec(_PACKAGES[name])]


def require_scores(where: str, names: Sequence[str]) -> None:
    if not isinstance(names, list | tuple):
        raise UserError(f"{where} must be a list, such as [mel_l1,stoi].")
    for name in names:
        require_choice(f"An entry of {where}", name, [*PAIRED, *OF_SETS])
