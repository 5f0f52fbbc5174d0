"""Running Whisper on the pieces of one recording, and storing its results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

from lt_tts.audio.files import Sound
from lt_tts.metrics.whisper import UNFINISHED_MARK, Whisper
from lt_tts.preparing.speech import (
    MAX_CLIP_SECONDS,
    MIN_CLIP_SECONDS,
    Span,
    span_with_margins,
)
from lt_tts.preparing.state import ResultCache

# Whisper leaves repetitions out of its transcripts. They show as speech in which no token lies.
_MAX_SECONDS_BETWEEN_TOKENS = 1.4
# For a slow speaker, the limit is this many times the usual time between tokens.
_MAX_USUAL_GAPS = 5
# A token such as "777" takes much longer to say than others do.
_SECONDS_PER_DIGIT = 0.3
# A pause after punctuation is ordinary if no more speech than this lies between its two tokens.
_MAX_SECONDS_AROUND_A_PAUSE = 0.9
_PAUSE_MARKS = tuple(',.;:!?"\u3001\u3002\uff01\uff0c\uff1f')


@dataclass(frozen=True)
class Piece:
    """Consecutive segments of speech in a recording, and the pauses between them.

    Args:
        listener: The listener of the recording.
        group: The indices of the segments.
    """

    listener: "Listener"
    group: range

    @property
    def span(self) -> Span:
        """Return the start and end, with margins."""
        return span_with_margins(self.listener.segments, self.group)

    @property
    def seconds(self) -> float:
        """Return the length, with margins."""
        start, end = self.span
        return end - start

    @property
    def length_error(self) -> str | None:
        """Return why the piece is too long or too short for a clip, or None if it is neither."""
        if self.seconds > MAX_CLIP_SECONDS + 1:
            return f"no pause for over {MAX_CLIP_SECONDS:g} seconds"
        return "too short" if self.seconds < MIN_CLIP_SECONDS else None

    def split(self) -> list["Piece"]:
        """Return a piece for each segment."""
        return [Piece(self.listener, range(index, index + 1)) for index in self.group]

    def transcribe(self) -> str:
        """Return Whisper's transcript. It is empty for a piece that is too long for a clip."""
        if self.seconds > MAX_CLIP_SECONDS + 1:
            return ""
        return self.listener.transcribe(self.span)

    def transcribe_fully(self) -> tuple[str, bool]:
        """Return the transcript, and whether it accounts for all of the speech.

        If Whisper left something out, the transcripts of the segments are joined instead.
        """
        is_complete = self.is_fully_transcribed()
        if is_complete or len(self.group) == 1:
            return self.transcribe(), is_complete
        texts, are_complete = zip(*map(Piece.transcribe_fully, self.split()), strict=True)
        return " ".join(filter(None, texts)), all(are_complete)

    def is_transcript_finished(self) -> bool:
        """Return whether Whisper ended its transcript before reaching its limit of length."""
        return not self.transcribe().endswith(UNFINISHED_MARK)

    def is_fully_transcribed(self) -> bool:
        """Return whether Whisper's transcript has words for every stretch of the speech."""
        if not self.is_transcript_finished():
            return False
        tokens = self._time_tokens()
        gaps = [self._count_speech(start, end) for (_, start), (_, end) in pairwise(tokens)]
        limit = _MAX_SECONDS_BETWEEN_TOKENS
        if len(gaps) > _MAX_USUAL_GAPS:
            limit = max(limit, _MAX_USUAL_GAPS * median(gaps))
        for gap, ((token, _), (next_token, _)) in zip(gaps, pairwise(tokens), strict=True):
            digit_count = sum(map(str.isdecimal, token + next_token))
            if gap > limit + _SECONDS_PER_DIGIT * digit_count:
                return False
        return True

    def has_only_ordinary_pauses(self) -> bool:
        """Return whether each pause is at punctuation, and has transcribed words on both sides."""
        words: list[tuple[str, float]] = []
        for token, time in self._time_tokens():
            if token.endswith(_PAUSE_MARKS) and words:
                words[-1] = (token, words[-1][1])
            else:
                words.append((token, time))
        for (_, pause_start), (pause_end, _) in pairwise(self._segments):
            middle = (pause_start + pause_end) / 2
            token, before = [word for word in words if word[1] <= middle][-1]
            after = next(time for _, time in words if time > middle)
            is_ordinary = self._count_speech(before, after) <= _MAX_SECONDS_AROUND_A_PAUSE
            if not is_ordinary or not token.endswith(_PAUSE_MARKS):
                return False
        return True

    def score(self, texts: Sequence[str], context: str) -> list[float]:
        """Return the log probability of each text, after Whisper has read `context`."""
        return self.listener.score(self.span, texts, context)

    @property
    def _segments(self) -> Sequence[Span]:
        return self.listener.segments[self.group.start : self.group.stop]

    def _time_tokens(self) -> list[tuple[str, float]]:
        """Return the tokens and their times in the recording, with an empty one at each end."""
        start, end = self.span
        text = self.transcribe()
        tokens = self.listener.time_tokens(self.span, text) if text else []
        return [("", start), *((token, start + time) for token, time in tokens), ("", end)]

    def _count_speech(self, start: float, end: float) -> float:
        """Return the seconds of speech between two times."""
        return sum(max(0, min(end, last) - max(start, first)) for first, last in self._segments)


class Listener:
    """Runs Whisper on spans of a recording. A result that is stored is not computed again.

    Args:
        segments: The recording's segments of speech.
        read: Returns the audio of a span.
        load_whisper: Returns the model. It is called only if the model is needed.
        language: Whisper's code for the language.
        cache: Stores the results on disk. If it is None, they are only kept in memory.
        key: Identifies the recording, the model and the language in the cache.
    """

    def __init__(
        self,
        segments: Sequence[Span],
        read: Callable[[Span], Sound],
        load_whisper: Callable[[], Whisper],
        language: str,
        cache: ResultCache | None = None,
        key: tuple = (),
    ) -> None:
        self.segments = segments
        self.language = language
        self._read = read
        self._load_whisper = load_whisper
        self._cache = cache
        self._key = key
        self._results: dict[tuple, Any] = {}

    def transcribe(self, span: Span) -> str:
        """Return the transcript of a span."""
        return self._run("transcribe", span)

    def time_tokens(self, span: Span, text: str) -> list[tuple[str, float]]:
        """Return the tokens of a span's transcript, and their times within the span."""
        return self._run("time_tokens", span, text)

    def score(self, span: Span, texts: Sequence[str], context: str) -> list[float]:
        """Return the log probability of each text for a span."""
        return self._run("score", span, tuple(texts), context)

    def _run(self, method: str, span: Span, *arguments: object) -> Any:
        # The methods take different numbers of arguments, so their keys never collide.
        key = (self._key, span, *arguments)
        result = self._results.get(key)
        if result is None and self._cache:
            result = self._cache.get(key)
        if result is None:
            compute = getattr(self._load_whisper(), method)
            result = compute(self._read(span), self.language, *arguments)
            if self._cache:
                self._cache.put(key, result)
        self._results[key] = result
        return result
