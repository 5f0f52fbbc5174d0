"""Voices, by how much of what they read a recogniser understands."""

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
from lt_tts.metrics.whisper import WINDOW_SECONDS, Whisper


class VoiceScorer(Scorer):
    def __init__(
        self,
        voices: Mapping[str, Voice],
        whisper: str,
        language: str | None,
        speaker: str | None,
        seed: int,
        device: torch.device,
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
        return {
            name: text_result(expected, self._hear(sound, language, utterance.text), sound)
            for name, sound in sounds.items()
        }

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

    def _hear(self, sound: Sound, language: str, text: str) -> str:
        is_sound = np.isfinite(sound.samples).all() and sound.samples.any()
        return self._whisper.hear(sound, language, text) if is_sound else ""
