"""Vocoders, by how they remake a recording from its own mels."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lt_tts.audio.files import resample
from lt_tts.audio.mel_config import for_synthesis
from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, abridged, construct
from lt_tts.evaluation.report import (
    RECORDINGS,
    Scorer,
    Sound,
    Unscorable,
    UtteranceResult,
    text_result,
)
from lt_tts.inference import Classifier, Recognizer, Vocoder, Voice
from lt_tts.metrics import Wav2VecDistances
from lt_tts.metrics.confusion import Confusion
from lt_tts.metrics.vocoder_scores import OF_SETS, PAIRED, installed
from lt_tts.metrics.voice_scores import SoundScores
from lt_tts.metrics.whisper import WINDOW_SECONDS, Whisper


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


# Voices, by how much of what they read is understood, and by how it is predicted to sound.

_REFERENCE_SECONDS = 8
_METHODS = {
    "quality": " Quality is predicted by a model, from 1 to 10: nobody has listened.",
    "likeness": " Likeness is a speaker model's cosine to another recording of the speaker.",
}


class VoiceScorer(Scorer):
    def __init__(
        self,
        voices: Mapping[str, Voice],
        whisper: str,
        language: str | None,
        speaker: str | None,
        seed: int,
        device: torch.device,
        sound_scores: SoundScores,
    ) -> None:
        for voice in voices.values() if speaker is not None else ():
            voice._check(speaker, seed)
        self._voices, self._speaker, self._seed = voices, speaker, seed
        self._whisper = Whisper(whisper, device)
        language = language or next(iter(voices.values()))._frontend.tokenizer.language
        self._language = self._whisper.code_of(language) if language else None
        self._detected, self._cut_off = Counter[str](), 0
        self.method = (
            f"Each voice reads each transcript, and {whisper} writes down what it hears. Its "
            "errors on the recordings are the floor to compare with. The worst by wer come first."
        )
        self._sound_scores, self._references = sound_scores, dict[str | None, Sound]()
        self.method += "".join(_METHODS[name] for name in sound_scores.models)

    def results(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        if not utterance.text:
            raise Unscorable("has no transcript")
        if recording.seconds > WINDOW_SECONDS:
            raise Unscorable(f"is longer than the {WINDOW_SECONDS} seconds that Whisper hears")
        speakers = {name: self._speaker_of(utterance, name) for name in self._voices}
        # From the recording, since babble could pass for any language.
        language = self._language or self._whisper.language_of(recording)
        if not (expected := self._whisper.plain(utterance.text, language)):
            raise Unscorable("has no words in its transcript")
        self._detected[language] += 1
        sounds = {RECORDINGS: recording}
        for name, voice in self._voices.items():
            sounds[name] = self._read(voice, utterance.text, speakers[name])
            self._cut_off += sounds[name].seconds > WINDOW_SECONDS
        # Likeness is to an earlier recording of the speaker, so that the recordings have one too.
        reference = self._references.get(utterance.speaker)
        if not reference or reference.seconds < min(recording.seconds, _REFERENCE_SECONDS):
            self._references[utterance.speaker] = recording
        results = {}
        for name, sound in sounds.items():
            result = text_result(
                expected, self._whisper.hear(sound, language, utterance.text), sound
            )
            scores = self._sound_scores(sound, reference)
            result.tallies.update({score: (value, 1) for score, value in scores.items()})
            results[name] = result
        return results

    def cautions(self) -> list[str]:
        cautions = []
        if not self._language:
            found = abridged(f"{code} ({count})" for code, count in self._detected.most_common())
            cautions.append(f"Whisper took the recordings to be in {found}. --language sets it.")
        if self._cut_off:
            cautions.append(
                f"{self._cut_off} readings ran past Whisper's {WINDOW_SECONDS} seconds."
            )
        return cautions

    def _speaker_of(self, utterance: Utterance, name: str) -> str | None:
        speakers = self._voices[name].speakers
        if self._speaker is not None or len(speakers) == 1:
            return self._speaker
        if utterance.speaker not in speakers:
            raise Unscorable(f"has a speaker that {name} lacks; --speaker chooses one for all")
        return utterance.speaker

    def _read(self, voice: Voice, text: str, speaker: str | None) -> Sound:
        try:
            return Sound(voice.speak(text, speaker=speaker, seed=self._seed), voice.sample_rate)
        except UserError:  # it knows none of the symbols, which must count against it
            return Sound(np.zeros(voice.sample_rate // 10, np.float32), voice.sample_rate)


# Recognisers and classifiers, against the corpus's own transcripts and speakers.


class RecognizerScorer(Scorer):
    def __init__(self, recognizers: Mapping[str, Recognizer], beam: int) -> None:
        self._recognizers, self._beam = recognizers, beam
        search = "greedily" if beam == 1 else f"with a beam of {beam}"
        self.method = (
            f"Each recogniser decodes each recording {search}. Case and punctuation do not count. "
            "The worst by wer come first."
        )

    def results(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        if not utterance.text:
            raise Unscorable("has no transcript")
        results = {RECORDINGS: UtteranceResult(sound=recording)}
        for name, recognizer in self._recognizers.items():
            heard = recognizer.transcribe(recording.samples, recording.rate, beam=self._beam)
            results[name] = text_result(recognizer._alphabet.transcript(utterance.text), heard)
        return results


class ClassifierScorer(Scorer):
    def __init__(self, classifiers: Mapping[str, Classifier], labels: set[str]) -> None:
        if len(labels) > 1:
            raise UserError("These classifiers tell speakers and texts apart. Compare one kind.")
        self._classifiers, [self._label] = classifiers, labels
        self._pairs = {name: Counter[tuple[str, str]]() for name in classifiers}
        self.method = (
            f"Each classifier names each recording's {self._label}; f1 is the mean over classes. "
            "Those with the least probability on the true class come first."
        )

    def results(self, utterance: Utterance, recording: Sound) -> dict[str, UtteranceResult]:
        if not (true := getattr(utterance, self._label)):
            raise Unscorable(f"has no {self._label}")
        results = {RECORDINGS: UtteranceResult(sound=recording)}
        for name, classifier in self._classifiers.items():
            chances = classifier.probabilities(recording.samples, recording.rate)
            chosen = next(iter(chances))
            self._pairs[name][true, chosen] += 1
            tallies = {"accuracy": (float(chosen == true), 1.0)}
            results[name] = UtteranceResult(
                tallies, 1 - chances.get(true, 0), expected=true, heard=chosen
            )
        return results

    def scores_of_sets(self) -> dict[str, dict[str, float]]:
        return {name: {"f1": each.rows()[-1][3]} for name, each in self.confusions().items()}

    def confusions(self) -> dict[str, Confusion]:
        confusions = {}
        for name, pairs in self._pairs.items():
            classes = sorted({each for pair in pairs for each in pair})
            places = {each: at for at, each in enumerate(classes)}
            numbered = Counter({(places[a], places[b]): n for (a, b), n in pairs.items()})
            confusions[name] = Confusion(classes, [numbered])
        return confusions

    def cautions(self) -> list[str]:
        unknown = {
            name: sorted({true for true, _ in self._pairs[name]} - set(classifier.classes))
            for name, classifier in self._classifiers.items()
        }
        return [
            f"{name} never learned {abridged(classes)}, so those count as errors."
            for name, classes in unknown.items()
            if classes
        ]
