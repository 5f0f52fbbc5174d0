"""The state that both protocols share: the voices, the request limits and the turns."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from lt_tts.errors import UserError, suggest_choice
from lt_tts.inference.voice import Voice
from lt_tts.serving.turns import Turns
from lt_tts.text.frontend import NothingToSayError

T = TypeVar("T")

_SILENCE_SECONDS = 0.25

# JSON escapes a character outside the Basic Multilingual Plane as two `\uXXXX` sequences.
_MAX_BYTES_PER_CHARACTER = 12
_MAX_OVERHEAD_BYTES = 32_768

log = logging.getLogger(__name__)


class RequestError(UserError):
    """An error that is reported to the client.

    Args:
        message: What is wrong, and how to fix it.
        code: A machine-readable name for the error.
        parameter: The field of the request that caused it, if there is one.
        status: The HTTP status.
    """

    def __init__(
        self, message: str, code: str, parameter: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.code = code
        self.parameter = parameter
        self.status = status


@dataclass(frozen=True)
class Timeouts:
    """How many seconds the server waits for a client before it closes the connection.

    Args:
        request: For a whole request, or the next one.
        stream: For the client to accept more audio, or to send more of a streamed text.
    """

    request: float = 30
    stream: float = 120


@dataclass(frozen=True)
class Speaker:
    """One of the speakers of a voice.

    Args:
        voice: The voice.
        name: One of the voice's `speakers`.
        loudness: The level of the audio in LUFS, or None for the network's own level.
    """

    voice: Voice
    name: str
    loudness: float | None

    def stream(self, text: str, speed: float | None = None) -> Iterator[np.ndarray]:
        """Yield the audio of `text` in pieces, or a short silence if it has nothing to say.

        Chat clients send each fragment of a reply, even an emoji, and stop the reply at an error.
        """
        try:
            return self.stream_words(text, speed)
        except NothingToSayError:
            log.info("A text had nothing that the voice can say, and got silence.")
            return iter([self.silence()])

    def stream_words(self, text: str, speed: float | None = None) -> Iterator[np.ndarray]:
        """Yield the audio of `text` in pieces. The text is read as Markdown, as chat models write.

        Raises:
            NothingToSayError: If there are no words, before the first piece is requested.
        """
        pieces = self.voice.stream_sentences(
            text,
            self.name,
            seed=0,
            markdown=True,
            controls={"speed": speed},
            loudness=self.loudness,
            in_pieces=True,
        )
        return (audio for audio, _ in pieces)

    def silence(self, seconds: float = _SILENCE_SECONDS) -> np.ndarray:
        """Return silence at the voice's sample rate."""
        return np.zeros(round(seconds * self.voice.sample_rate), np.float32)


class Service:
    """Synthesizes speech for all clients.

    It produces one piece of each request in turn, so a long text does not block others.

    Args:
        voices: The voices, by the names under which they are served. The first is the default.
        max_characters: The length of the longest text that is accepted.
        max_requests: The number of requests that may be in progress at once.
        loudness: The level of the audio in LUFS, or None for each network's own level.
    """

    def __init__(
        self,
        voices: Mapping[str, Voice],
        max_characters: int,
        max_requests: int,
        loudness: float | None = None,
    ) -> None:
        self.voices = voices
        self.timeouts = Timeouts()
        #: Each voice's first speaker under the voice's name, and all speakers as `voice/speaker`.
        self.speakers: dict[str, Speaker] = {}
        for voice_name, voice in voices.items():
            self.speakers[voice_name] = Speaker(voice, voice.speakers[0], loudness)
            if len(voice.speakers) > 1:
                for speaker_name in voice.speakers:
                    speaker = Speaker(voice, speaker_name, loudness)
                    self.speakers[f"{voice_name}/{speaker_name}"] = speaker
            # SSML's <voice> may name a served voice, but never a model to load.
            voice.use_voices(self._find_served_voice)
        self._max_characters = max_characters
        self._max_requests = max_requests
        self._active_requests = 0
        self._turns = Turns()

    @property
    def max_bytes(self) -> int:
        """The size of the largest request that is read."""
        return _MAX_BYTES_PER_CHARACTER * self._max_characters + _MAX_OVERHEAD_BYTES

    def find_speaker(self, name: str | None) -> Speaker:
        """Return the entry of `speakers` with this name, or the default for None."""
        if name is None:
            return next(iter(self.speakers.values()))
        if name not in self.speakers:
            message = f"There is no voice {name[:80]!r}. {suggest_choice(name[:80], self.speakers)}"
            raise RequestError(message, "unknown_voice", "voice")
        return self.speakers[name]

    def _find_served_voice(self, name: str) -> tuple[Voice, str]:
        speaker = self.find_speaker(name)
        return speaker.voice, speaker.name

    def check_text_length(self, length: int) -> None:
        """Refuse a text that has more characters than the limit."""
        if length > self._max_characters:
            raise RequestError(
                f"The text has {length:,} characters, and the limit is "
                f"{self._max_characters:,}. Send it in parts.",
                "string_above_max_length",
                "input",
            )

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        """Count a request as in progress, or refuse it if there are too many."""
        if self._active_requests >= self._max_requests:
            message = f"{self._active_requests} requests are already waiting. Try again shortly."
            raise RequestError(message, "rate_limit_exceeded", status=429)
        self._active_requests += 1
        try:
            yield
        finally:
            self._active_requests -= 1

    async def iterate_in_worker(self, start: Callable[[], Iterator[T]]) -> AsyncIterator[T]:
        """Call `start`, and advance the iterator that it returns, in turn with other requests.

        Each item is computed only when it is requested, so a client that has left costs nothing.
        """

        def items() -> Iterator[T]:
            try:
                yield from start()
            except UserError as error:
                raise RequestError(str(error), "invalid_value", "input") from error

        source = items()
        while (item := await self._turns.run(lambda: next(source, None))) is not None:
            yield item
