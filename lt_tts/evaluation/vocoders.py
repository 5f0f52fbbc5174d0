"""Vocoders, by how they remake a recording from its own mels."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lt_tts.audio.files import resample
from lt_tts.audio.mel_config import for_synthesis
from lt_tts.data.utterance import Utterance
from lt_tts.errors import construct
from lt_tts.evaluation.results import RECORDINGS, Scorer, Sound, UtteranceResult
from lt_tts.inference import Vocoder
from lt_tts.metrics import Wav2VecDistances
from lt_tts.metrics.vocoder_scores import OF_SETS, PAIRED, installed


class VocoderScorer(Scorer):
    def __init__(
        self,
        vocoders: Mapping[str, Vocoder],
        names: Sequence[str] | None,
        wav2vec: Mapping[str, Any],
        max_seconds: float,
        seed: int,
        device: torch.device,
    ) -> None:
        self._vocoders, self._max_seconds, self._seed = vocoders, max_seconds, seed
        self._cautions: list[str] = []
        if names is None:
            names = installed([*PAIRED, *OF_SETS])
            if missing := [name for name in (*PAIRED, *OF_SETS) if name not in names]:
                self._cautions.append(f"{', '.join(missing)} would need the `metrics` extra.")
        mels = {replace(each.mel_config, standardize=False) for each in vocoders.values()}
        self._rate = min(mel.sample_rate for mel in mels)
        yardstick = next(iter(mels)) if len(mels) == 1 else for_synthesis(self._rate)
        if len(mels) > 1:
            self._cautions.append(
                "These vocoders take different mels. All are measured alike, in HiFi-GAN's at "
                f"{self._rate} Hz, so the figures differ from those of their validation."
            )
        self._paired = {name: PAIRED[name](yardstick) for name in names if name in PAIRED}
        self._order = next(iter(self._paired), "mel_l1")
        self._paired.setdefault(self._order, PAIRED[self._order](yardstick))
        self._set_names = [name for name in names if name in OF_SETS]
        self._distances: dict[str, Wav2VecDistances] = {}
        if self._set_names:
            settings = {"sample_rate": self._rate, **wav2vec}
            first = construct("frechet_w2v and kernel_w2v", Wav2VecDistances, settings).to(device)
            shared = {id(first._listen): first._listen}
            self._distances = {name: copy.deepcopy(first, dict(shared)) for name in vocoders}
        self.method = (
            f"Each vocoder remakes up to {max_seconds:g} seconds of each recording from its mels. "
            f"The worst by {self._order} come first."
        )

    def results(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        samples = recording.samples[: round(self._max_seconds * recording.rate)]
        real = torch.tensor(resample(samples, recording.rate, self._rate))
        results = {RECORDINGS: UtteranceResult(sound=Sound(samples, recording.rate))}
        for name, vocoder in self._vocoders.items():
            made = vocoder.vocode(samples, recording.rate, seed=self._seed)
            heard = resample(made, vocoder.sample_rate, self._rate)[: len(real)]
            fake = torch.tensor(np.pad(heard, (0, len(real) - len(heard))))
            tallies = {key: metric.tally([fake], [real]) for key, metric in self._paired.items()}
            if self._distances:
                self._distances[name].update([fake], [real])
            total, count = tallies[self._order]
            sign = -1 if self._paired[self._order].higher_is_better else 1
            badness = sign * total / count if count else -math.inf
            results[name] = UtteranceResult(tallies, badness, Sound(made, vocoder.sample_rate))
        return results

    def scores_of_sets(self) -> dict[str, dict[str, float]]:
        results = {name: metric.compute() for name, metric in self._distances.items()}
        return {n: {key: float(r[key]) for key in self._set_names} for n, r in results.items()}

    def cautions(self) -> list[str]:
        if "frechet_w2v" not in self._set_names:
            return self._cautions
        clips = sum(map(len, next(iter(self._distances.values())).pairs))
        size = (
            f"frechet_w2v is from {clips} clips. Compare it only with figures from the same ones."
        )
        return [*self._cautions, size]
