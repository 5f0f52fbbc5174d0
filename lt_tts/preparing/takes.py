"""Trimming and checking a take: a short recording in which one known sentence is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch

from lt_tts.audio.files import Sound
from lt_tts.metrics.whisper import Whisper
from lt_tts.preparing.alignment import Aligner
from lt_tts.preparing.comparison import find_misreading
from lt_tts.preparing.listening import Listener, Piece
from lt_tts.preparing.retakes import NO_CLEAR_WORDS, UNTRANSCRIBED, Reading, Verdict, join_verdicts
from lt_tts.preparing.speech import (
    MAX_CLIP_SECONDS,
    Span,
    find_speech_in_sound,
    group_segments,
    load_vad,
    span_with_margins,
)
from lt_tts.preparing.words import Words

_FRAME_SECONDS = 0.01
# A click is over half as loud as the speech for at most this long, and stands apart from it.
_MAX_CLICK_SECONDS = 0.04
_MIN_CLICK_DISTANCE_SECONDS = 0.05
# A take is cut off if the VAD finds speech this close to an end, and if the sound at that end stays
# above this share of the speech's level for longer than a click does.
_EDGE_SECONDS = 0.13
_MIN_CUT_OFF_LEVEL = 0.1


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
    return _trim(sound, segments, range(len(segments))) if segments else None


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
        """Find the reading of `text` in a take, and check it.

        If the take holds false starts or several readings, the last good reading is chosen.
        """
        segments = find_speech_in_sound(sound)
        if not segments:
            return TakeResult(None, "", "no speech was heard")
        group = range(len(segments))
        # Whisper reuses its work if it is given the same object again.
        read = cache(partial(_cut, sound))
        whisper = self._load_whisper()
        span = span_with_margins(segments, group)
        language = self._language or whisper.detect_language(read(span))
        whole = Piece(Listener(segments, read, self._load_whisper, language), group)

        verdict = _find_reading(whole, text)
        group = verdict.piece.group
        cut_off = _find_cut_off(sound, (segments[group[0]][0], segments[group[-1]][1]))
        error = cut_off or verdict.error
        return TakeResult(_trim(sound, segments, group), verdict.hypothesis, error)

    def _load_whisper(self) -> Whisper:
        if self._whisper is None:
            whisper = Whisper(self._whisper_name, self._device)
            if self._language:
                self._language = whisper.get_language_code(self._language)
            self._whisper = whisper
        return self._whisper


def _find_reading(whole: Piece, text: str) -> Verdict:
    """Return the verdict on the last good reading in a take, or else on the whole take."""
    verdict = _judge(whole, text)
    if len(whole.group) == 1 or (not verdict.error and whole.has_only_ordinary_pauses()):
        return verdict

    listener = whole.listener
    words = Words(text, listener.language)
    clips = [whole]
    if whole.length_error:
        clips = [Piece(listener, group) for group in group_segments(listener.segments)]
    parts = Reading(Aligner(words)).label(clips, lambda _: None)
    for attempt in reversed(list(_list_attempts(parts, len(words)))):
        reading = _judge(attempt, text)
        if not reading.error:
            return reading
    if not verdict.error and len(parts) > 1:
        verdict.error = "some of its words are read twice"
    return verdict


def _list_attempts(parts: Sequence[Verdict], word_count: int) -> Iterator[Piece]:
    """Yield each run of parts that goes through the whole text without going back."""
    run: list[Verdict] = []
    for part in parts:
        if part.error or (run and part.match.start != run[-1].match.end):
            run = []
        if not part.error and (run or part.match.start == 0):
            run.append(part)
            if part.match.end == word_count:
                yield join_verdicts(run).piece


def _judge(piece: Piece, text: str) -> Verdict:
    """Compare a piece of a take with the whole text."""
    if piece.seconds > MAX_CLIP_SECONDS + 1:
        return Verdict(piece, "", text, f"it is longer than {MAX_CLIP_SECONDS:g} seconds")
    hypothesis, is_complete = piece.transcribe_fully()
    if not any(map(str.isalnum, hypothesis)):
        return Verdict(piece, hypothesis, text, NO_CLEAR_WORDS)
    error = find_misreading(hypothesis, text, piece.listener.language, piece.score)
    return Verdict(piece, hypothesis, text, error or (None if is_complete else UNTRANSCRIBED))


def _cut(sound: Sound, span: Span) -> Sound:
    start, end = (round(seconds * sound.rate) for seconds in span)
    return Sound(sound.samples[start:end], sound.rate)


def _measure_level(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(samples))))


def _measure_frames(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return the root mean square of each whole frame."""
    size = round(_FRAME_SECONDS * rate)
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    return np.sqrt(np.mean(np.square(frames), axis=1))


def _trim(sound: Sound, segments: Sequence[Span], group: range) -> Span:
    """Return the span of some segments, with margins that stop before any click."""
    start, end = span_with_margins(segments, group)
    speech_start, speech_end = segments[group[0]][0], segments[group[-1]][1]
    level = _measure_level(_cut(sound, (speech_start, speech_end)).samples)
    before = _cut(sound, (start, speech_start)).samples[::-1]
    after = _cut(sound, (speech_end, end)).samples
    start = speech_start - _measure_margin(before, sound.rate, level)
    end = speech_end + _measure_margin(after, sound.rate, level)
    return max(0.0, round(start, 3)), min(round(end, 3), sound.seconds)


def _measure_margin(margin: np.ndarray, rate: int, speech_level: float) -> float:
    """Return the seconds to keep of a margin, whose samples run away from the speech."""
    levels = _measure_frames(margin, rate)
    loud = np.flatnonzero(levels > speech_level / 2)
    is_click = (
        0 < len(loud) * _FRAME_SECONDS <= _MAX_CLICK_SECONDS
        and loud[0] * _FRAME_SECONDS >= _MIN_CLICK_DISTANCE_SECONDS
    )
    if not is_click:
        return len(margin) / rate
    # Cutting at the quietest frame also leaves out the click's decay.
    first = round(_MIN_CLICK_DISTANCE_SECONDS / _FRAME_SECONDS) // 2
    return float(first + levels[first : loud[0]].argmin()) * _FRAME_SECONDS


def _find_cut_off(sound: Sound, speech: Span) -> str | None:
    """Return the error for a take that starts or stops in the middle of a word."""
    floor = _MIN_CUT_OFF_LEVEL * _measure_level(_cut(sound, speech).samples)
    count = round(_MAX_CLICK_SECONDS / _FRAME_SECONDS) + 1
    edges = (
        ("start", speech[0], sound.samples),
        ("end", sound.seconds - speech[1], sound.samples[::-1]),
    )
    for name, silence_seconds, samples in edges:
        levels = _measure_frames(samples, sound.rate)[:count]
        if silence_seconds <= _EDGE_SECONDS and len(levels) and np.median(levels) > floor:
            return f"its {name} is cut off in the middle of a word"
    return None
