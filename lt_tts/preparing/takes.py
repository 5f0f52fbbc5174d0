"""Trimming and checking a take: a short recording in which one known sentence is read."""

from dataclasses import dataclass

import torch

from lt_tts.audio.files import Sound
from lt_tts.metrics.whisper import Whisper
from lt_tts.preparing.speech import (
    MAX_CLIP_SECONDS,
    Span,
    find_speech_in_sound,
    load_vad,
    span_with_margins,
)
from lt_tts.preparing.transcript import Aligner


@dataclass(frozen=True)
class TakeResult:
    """The result of checking a take.

    Args:
        span: The part to keep, with margins, or None if there is no speech.
        hypothesis: The words that Whisper recognized in that part.
        error: Why the take should not be used, or None if it is usable.
    """

    span: Span | None
    hypothesis: str
    error: str | None


def find_take_span(sound: Sound) -> Span | None:
    """Return the part of a take that has speech, with margins. This does not need Whisper."""
    segments = find_speech_in_sound(sound)
    if not segments:
        return None
    start, end = span_with_margins(segments, 0, len(segments))
    return start, min(end, sound.seconds)


class TakeChecker:
    """Checks that takes hold the sentences that were to be read.

    Args:
        whisper: The Hub id or the folder of a Whisper model.
        language: The language of the speech. If it is None, it is detected.
        device: The device that Whisper runs on.
    """

    def __init__(self, whisper: str, language: str | None, device: torch.device) -> None:
        self._whisper_name = whisper
        self._language = language
        self._device = device
        self._whisper: Whisper | None = None

    def load(self) -> None:
        """Load the models now, rather than for the first take.

        Raises:
            UserError: If a model is unavailable, or does not know the language.
        """
        load_vad()
        self._load_whisper()

    def check(self, sound: Sound, text: str) -> TakeResult:
        """Find the reading of `text` in a take, and check it."""
        span = find_take_span(sound)
        if span is None:
            return TakeResult(None, "", "no speech was heard")
        if span[1] - span[0] > MAX_CLIP_SECONDS + 1:
            return TakeResult(span, "", f"it is longer than {MAX_CLIP_SECONDS:g} seconds")
        whisper = self._load_whisper()
        start, end = (round(seconds * sound.rate) for seconds in span)
        speech = Sound(sound.samples[start:end], sound.rate)
        language = self._language or whisper.detect_language(speech)
        hypothesis = whisper.transcribe(speech, language)
        [match] = Aligner(text, language).align([hypothesis])
        is_right = match.is_reliable and match.text.split() == text.split()
        return TakeResult(span, hypothesis, None if is_right else "its words do not match the text")

    def _load_whisper(self) -> Whisper:
        if self._whisper is None:
            whisper = Whisper(self._whisper_name, self._device)
            if self._language:
                self._language = whisper.get_language_code(self._language)
            self._whisper = whisper
        return self._whisper
