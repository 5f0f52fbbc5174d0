"""The scorers of vocoders, recognizers and classifiers."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torchmetrics.functional.text import char_error_rate, word_error_rate

from lt_tts.audio.files import Sound, resample
from lt_tts.audio.mel_config import MelConfig, synthesis_mel_config
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, construct, format_list
from lt_tts.evaluation.report import RECORDINGS, Scorer, UnscorableUtterance, UtteranceResult
from lt_tts.inference import Classifier, Codec, Recognizer, Vocoder
from lt_tts.metrics.confusion import Confusion
from lt_tts.metrics.vocoder_scores import (
    DISTRIBUTION_METRICS,
    PAIRED_METRICS,
    VOCODER_METRICS,
    filter_installed,
)
from lt_tts.metrics.wav2vec import Wav2VecDistances


class VocoderScorer(Scorer):
    """Scores vocoders by how well they reconstruct each recording from its mel spectrogram.

    Args:
        vocoders: The vocoders, by name.
        metric_names: The metrics to compute. If None, the `default_metrics` that are installed.
        wav2vec_options: Arguments for `Wav2VecDistances`.
        max_seconds: The maximum duration of each recording to use.
        seed: The seed for vocoders that take noise as input.
        device: The device for the wav2vec 2.0 model.
    """

    default_metrics: Sequence[str] = VOCODER_METRICS

    def __init__(
        self,
        vocoders: Mapping[str, Vocoder | Codec],
        metric_names: Sequence[str] | None,
        wav2vec_options: Mapping[str, Any],
        max_seconds: float,
        seed: int,
        device: torch.device,
    ) -> None:
        self._vocoders = vocoders
        self._max_seconds = max_seconds
        self._seed = seed
        self._warnings: list[str] = []
        if metric_names is None:
            metric_names = filter_installed(self.default_metrics)
            missing = [name for name in self.default_metrics if name not in metric_names]
            if missing:
                self._warnings.append(f"{', '.join(missing)} would need the `metrics` extra.")

        mel = self._choose_mel_config()
        self._sample_rate = mel.sample_rate
        # The first paired metric sorts the utterances, so there must be at least one.
        paired_names = [name for name in metric_names if name in PAIRED_METRICS] or ["mel_l1"]
        self._paired_metrics = {name: PAIRED_METRICS[name](mel) for name in paired_names}
        self._sort_metric = paired_names[0]

        self._distance_names = [name for name in metric_names if name in DISTRIBUTION_METRICS]
        self._distances: dict[str, Wav2VecDistances] = {}
        if self._distance_names:
            options = {"sample_rate": self._sample_rate, **wav2vec_options}
            metric = construct("frechet_w2v and kernel_w2v", Wav2VecDistances, options).to(device)
            for name in vocoders:
                # Each vocoder needs its own state. The memo makes the copies share one encoder.
                memo = {id(metric._encoder): metric._encoder}
                self._distances[name] = copy.deepcopy(metric, memo)

        self.description = (
            f"Each vocoder reconstructs up to {max_seconds:g} seconds of each recording from its "
            f"mel spectrogram. Utterances are sorted by {self._sort_metric}, worst first."
        )

    def score(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        """Vocode the recording with each vocoder, and compare the output with the recording."""
        samples = recording.samples[: round(self._max_seconds * recording.rate)]
        real = torch.tensor(resample(samples, recording.rate, self._sample_rate))
        results = {RECORDINGS: UtteranceResult(sound=Sound(samples, recording.rate))}
        for name, vocoder in self._vocoders.items():
            output = self._reconstruct(name, samples, recording.rate)
            resampled = resample(output, vocoder.sample_rate, self._sample_rate)[: len(real)]
            fake = torch.tensor(np.pad(resampled, (0, len(real) - len(resampled))))
            sums_and_counts = {
                metric_name: metric.tally([fake], [real])
                for metric_name, metric in self._paired_metrics.items()
            }
            if self._distances:
                self._distances[name].update([fake], [real])

            total, count = sums_and_counts[self._sort_metric]
            sign = -1 if self._paired_metrics[self._sort_metric].higher_is_better else 1
            error = sign * total / count if count else -math.inf
            sound = Sound(output, vocoder.sample_rate)
            results[name] = UtteranceResult(sums_and_counts, error, sound)
        return results

    def compute_set_metrics(self) -> dict[str, dict[str, float]]:
        """Return the selected wav2vec 2.0 distances of each vocoder."""
        results = {}
        for vocoder_name, metric in self._distances.items():
            values = metric.compute()
            results[vocoder_name] = {name: float(values[name]) for name in self._distance_names}
        return results

    def get_warnings(self) -> list[str]:
        """Warn about missing metrics, differing mel settings, and the Fréchet distance's bias."""
        warnings = list(self._warnings)
        if "frechet_w2v" in self._distance_names:
            metric = next(iter(self._distances.values()))
            num_clips = sum(len(pairs) for pairs in metric.pairs)
            warnings.append(
                f"frechet_w2v was computed on {num_clips} clips. Compare it only with results on "
                "the same clips."
            )
        return warnings

    def _reconstruct(self, name: str, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        vocoder = self._vocoders[name]
        assert isinstance(vocoder, Vocoder)
        return vocoder.vocode(samples, sample_rate, seed=self._seed)

    def _choose_mel_config(self) -> MelConfig:
        """Return the mel settings with which all vocoders are measured."""
        configs = {
            replace(vocoder.mel_config, standardize=False) for vocoder in self._vocoders.values()
        }
        if len(configs) == 1:
            return configs.pop()
        sample_rate = min(config.sample_rate for config in configs)
        self._warnings.append(
            "These models have different mel settings. All are measured with HiFi-GAN's at "
            f"{sample_rate} Hz, so the metrics differ from those of their validation."
        )
        return synthesis_mel_config(sample_rate)


class RecognizerScorer(Scorer):
    """Scores speech recognizers by their word and character error rates.

    Args:
        recognizers: The recognizers, by name.
        beam: The beam width. 1 is greedy decoding.
    """

    def __init__(self, recognizers: Mapping[str, Recognizer], beam: int) -> None:
        self._recognizers = recognizers
        self._beam = beam
        search = "greedily" if beam == 1 else f"with a beam of {beam}"
        self.description = (
            f"Each recognizer decodes each recording {search}. Case and punctuation are ignored. "
            "Utterances are sorted by wer, worst first."
        )

    def score(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        """Transcribe the recording with each recognizer, and count the errors."""
        if not utterance.text:
            raise UnscorableUtterance("has no transcript")
        results = {RECORDINGS: UtteranceResult(sound=recording)}
        for name, recognizer in self._recognizers.items():
            reference, hypothesis = recognizer._compare(
                recording, utterance.text, utterance.language, self._beam
            )
            results[name] = score_transcript(reference, hypothesis)
        return results


class ClassifierScorer(Scorer):
    """Scores classifiers by their accuracy and their macro-averaged F1 score.

    Args:
        classifiers: The classifiers, by name.
        labels: The fields of an utterance that they predict, such as "speaker". All classifiers
            must predict the same one.
    """

    def __init__(self, classifiers: Mapping[str, Classifier], labels: set[str]) -> None:
        if len(labels) > 1:
            raise UserError(
                "Some of these classifiers predict the speaker and others the text. Compare "
                "classifiers of one kind."
            )
        self._classifiers = classifiers
        (self._label,) = labels
        # For each classifier, this counts the pairs of true and predicted class names.
        self._pair_counts = {name: Counter[tuple[str, str]]() for name in classifiers}
        self.description = (
            f"Each classifier predicts each recording's {self._label}; f1 is the mean over "
            "classes. Utterances are sorted by the probability of the true class, lowest first."
        )

    def score(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        """Classify the recording with each classifier."""
        target = getattr(utterance, self._label)
        if not target:
            raise UnscorableUtterance(f"has no {self._label}")
        results = {RECORDINGS: UtteranceResult(sound=recording)}
        for name, classifier in self._classifiers.items():
            probabilities = classifier.probabilities(recording.samples, recording.rate)
            predicted = next(iter(probabilities))  # The most probable class comes first.
            self._pair_counts[name][target, predicted] += 1
            results[name] = UtteranceResult(
                sums_and_counts={"accuracy": (float(predicted == target), 1.0)},
                error=1 - probabilities.get(target, 0),
                reference=target,
                hypothesis=predicted,
            )
        return results

    def compute_set_metrics(self) -> dict[str, dict[str, float]]:
        """Return the macro-averaged F1 score of each classifier."""
        confusions = self.compute_confusions()
        return {name: {"f1": confusion.rows()[-1].f1} for name, confusion in confusions.items()}

    def compute_confusions(self) -> dict[str, Confusion]:
        """Return each classifier's confusion matrix over the classes that occurred."""
        confusions = {}
        for name, pair_counts in self._pair_counts.items():
            classes = sorted(set().union(*pair_counts))
            indices = {class_name: index for index, class_name in enumerate(classes)}
            index_counts: Counter[tuple[int, int]] = Counter()
            for (target, predicted), count in pair_counts.items():
                index_counts[indices[target], indices[predicted]] = count
            confusions[name] = Confusion(classes, [index_counts])
        return confusions

    def get_warnings(self) -> list[str]:
        """Warn about classes in the corpus that a classifier was not trained on."""
        warnings = []
        for name, classifier in self._classifiers.items():
            targets = {target for target, _ in self._pair_counts[name]}
            unknown = sorted(targets - set(classifier.classes))
            if unknown:
                warnings.append(
                    f"{name} never learned {format_list(unknown)}, so those count as errors."
                )
        return warnings


def score_transcript(reference: str, hypothesis: str) -> UtteranceResult:
    """Count the word and character errors of `hypothesis`. Both texts must be normalized."""
    num_words = len(reference.split())
    num_characters = len(reference)
    if not num_words:
        raise UnscorableUtterance("has no words in its transcript")
    wer = float(word_error_rate(hypothesis, reference))
    cer = float(char_error_rate(hypothesis, reference))
    return UtteranceResult(
        sums_and_counts={
            "wer": (round(wer * num_words), num_words),
            "cer": (round(cer * num_characters), num_characters),
        },
        error=wer + cer / 1000,  # The character error rate only breaks ties.
        reference=reference,
        hypothesis=hypothesis,
    )
