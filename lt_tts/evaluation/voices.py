"""Voices, by how much of what they read is understood, and by how it is predicted to sound."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import torch

from lt_tts.data.utterance import Utterance
from lt_tts.errors import UserError, abridged
from lt_tts.evaluation.results import (
    RECORDINGS,
    Scorer,
    Sound,
    Unscorable,
    UtteranceResult,
    text_result,
)
from lt_tts.inference import Voice
from lt_tts.metrics.voice_scores import SoundScores
from lt_tts.metrics.whisper import WINDOW_SECONDS, Whisper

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
