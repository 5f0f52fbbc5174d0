"""The state that both protocols share: the voices, the request limits and the synthesis thread."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from lt_tts.errors import UserError, suggest_choice
from lt_tts.inference import Voice

T = TypeVar("T")

#: A client that accepts no audio for this long is dropped, which frees its place for another.
SEND_TIMEOUT_SECONDS = 120

# JSON escapes a character outside the Basic Multilingual Plane as two `\uXXXX` sequences.
_MAX_BYTES_PER_CHARACTER = 12
_MAX_OVERHEAD_BYTES = 32_768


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
class Speaker:
    """One of the speakers of a voice.

    Args:
        voice: The voice.
        name: One of the voice's `speakers`.
    """

    voice: Voice
    name: str

    def stream(self, text: str, speed: float | None = None) -> Iterator[np.ndarray]:
        """Yield the audio of each sentence. The text is read as Markdown, as chat models write."""
        return self.voice.stream(text, speaker=self.name, speed=speed, markdown=True)


class Service:
    """Synthesizes speech for all clients on one thread.

    The thread produces one sentence of each request in turn, so a long text does not block others.

    Args:
        voices: The voices, by the names under which they are served. The first is the default.
        max_characters: The length of the longest text that is accepted.
        max_requests: The number of requests that may be in progress at once.
    """

    def __init__(self, voices: Mapping[str, Voice], max_characters: int, max_requests: int) -> None:
        self.voices = voices
        #: Each voice's first speaker under the voice's name, and all speakers as `voice/speaker`.
        self.speakers: dict[str, Speaker] = {}
        for voice_name, voice in voices.items():
            self.speakers[voice_name] = Speaker(voice, voice.speakers[0])
            if len(voice.speakers) > 1:
                for speaker_name in voice.speakers:
                    self.speakers[f"{voice_name}/{speaker_name}"] = Speaker(voice, speaker_name)
        self._max_characters = max_characters
        self._max_requests = max_requests
        self._active_requests = 0
        self._executor = ThreadPoolExecutor(max_workers=1)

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

    def check_text_length(self, text: str) -> None:
        """Refuse a text that is longer than the limit."""
        if len(text) > self._max_characters:
            raise RequestError(
                f"The text has {len(text):,} characters, and the limit is "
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
        """Call `start`, and advance the iterator that it returns, on the synthesis thread.

        Each item is computed only when it is requested, so a client that has left costs nothing.
        """

        def items() -> Iterator[T]:
            try:
                iterator = start()
            except UserError as error:
                raise RequestError(str(error), "invalid_value", "input") from error
            yield from iterator

        loop = asyncio.get_running_loop()
        source = items()
        while (item := await loop.run_in_executor(self._executor, next, source, None)) is not None:
            yield item
