"""Recordings that encode a script, and fake models that read them with Whisper's weaknesses.

Each word is a run of samples with one value. In a script, `|` is a short pause and `||` a long one.
A word such as `Lorry/Laurie` is said one way and recognized in the other.
"""

from itertools import groupby, pairwise

import numpy as np

from lt_tts.audio.files import Sound, open_audio
from lt_tts.metrics.whisper import Whisper
from lt_tts.text.alphabet import plain_words
from tests.preparing.readings import replace_whisper, score_against

RATE = 8000
WORD_SECONDS = 0.4
PAUSE_SECONDS = {"|": 0.5, "||": 1.5}
LEVELS = 2048


class ScriptedModels:
    """Replaces Silero VAD and Whisper, and makes the audio that they understand."""

    def __init__(self, monkeypatch):
        self.words = [None]
        self.transcribed = []
        replace_whisper(monkeypatch)
        for name in ("transcribe", "time_tokens", "score"):
            monkeypatch.setattr(Whisper, name, getattr(self, name))
        monkeypatch.setattr("lt_tts.preparing.pipeline.find_speech", self.find_speech)
        monkeypatch.setattr("lt_tts.preparing.takes.find_speech_in_sound", self.find_segments)

    def speak(self, script):
        parts = []
        for word in script.split():
            if word in PAUSE_SECONDS:
                parts.append(np.zeros(round(PAUSE_SECONDS[word] * RATE)))
            else:
                parts.append(np.full(round(WORD_SECONDS * RATE), len(self.words) / LEVELS))
                self.words.append(word)
        return Sound(np.concatenate(parts).astype(np.float32), RATE)

    def list_words(self, sound):
        """Return each word in a sound with its start and end. A pause is None."""
        codes = np.round(sound.samples * LEVELS).astype(int)
        edges = [0, *(np.flatnonzero(np.diff(codes)) + 1), len(codes)]
        return [
            (self.words[codes[start]], start / RATE, end / RATE) for start, end in pairwise(edges)
        ]

    def said(self, sound):
        """Return what was really said in a sound."""
        return " ".join(word.split("/")[0] for word, _, _ in self.list_words(sound) if word)

    def find_segments(self, sound):
        runs = groupby(self.list_words(sound), key=lambda item: item[0] is not None)
        speech = [list(run) for is_speech, run in runs if is_speech]
        return [(run[0][1], run[-1][2]) for run in speech]

    def find_speech(self, path, _report):
        with open_audio(path) as file:
            return self.find_segments(Sound(np.concatenate(list(file.stream())).ravel(), RATE))

    def recognize(self, sound):
        """Return the words and their times. The first of two attempts at a phrase is dropped."""
        words = [(word.split("/")[-1], start) for word, start, _ in self.list_words(sound) if word]
        plain = [plain_words(word) for word, _ in words]
        kept = []
        index = 0
        while index < len(words):
            for restart in range(index + 2, len(words)):
                attempt = " ".join(plain[index:restart])
                if " ".join(plain[restart:]).startswith(attempt):
                    index = restart
                    break
            else:
                kept.append(words[index])
                index += 1
        return kept

    def transcribe(self, sound, _language):
        self.transcribed.append(sound)
        return " ".join(word for word, _ in self.recognize(sound))

    def time_tokens(self, sound, _language, _text):
        return [(word, start + WORD_SECONDS / 2) for word, start in self.recognize(sound)]

    def score(self, sound, _language, texts, _context):
        return score_against(self.said(sound), texts)
