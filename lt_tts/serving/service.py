"""What both protocols share: the voices by name, the limits, and one worker that takes turns."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from lt_tts.errors import UserError, suggestion
from lt_tts.inference import Voice

T = TypeVar("T")

#: A client that takes no audio for this long is dropped, so that it does not keep its place.
PATIENCE_SECONDS = 120


class Refusal(UserError):
    """`status` is HTTP's. `parameter` is the field of the request that is at fault."""

    def __init__(
        self, message: str, code: str, parameter: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.code, self.parameter, self.status = code, parameter, status


@dataclass(frozen=True)
class Speaker:
    voice: Voice
    name: str  # within the voice

    def stream(self, text: str, speed: float = 1.0) -> Iterator[np.ndarray]:
        """Clients send a chat model's replies, so the text is read as Markdown."""
        return self.voice.stream(text, speaker=self.name, speed=speed, markdown=True)


class Service:
    """The worker makes one sentence of each request in turn, so a long text delays no other."""

    def __init__(self, voices: Mapping[str, Voice], max_characters: int, max_requests: int) -> None:
        self.voices, self.max_characters, self._max_requests = voices, max_characters, max_requests
        self.speakers: dict[str, Speaker] = {}
        for name, voice in voices.items():
            self.speakers[name] = Speaker(voice, voice.speakers[0])
            for speaker in voice.speakers if len(voice.speakers) > 1 else ():
                self.speakers[f"{name}/{speaker}"] = Speaker(voice, speaker)
        self.requests = 0
        self._worker = ThreadPoolExecutor(1)

    @property
    def max_bytes(self) -> int:
        """Of a request. JSON may take twelve for a character."""
        return 12 * self.max_characters + 32_768

    def speaker(self, name: str | None) -> Speaker:
        """None is the first voice."""
        if name is not None and name not in self.speakers:
            message = f"There is no voice {name[:80]!r}. {suggestion(name[:80], self.speakers)}"
            raise Refusal(message, "unknown_voice", "voice")
        return self.speakers[name or next(iter(self.speakers))]

    def require_short(self, text: str) -> None:
        if len(text) > self.max_characters:
            raise Refusal(
                f"The text has {len(text):,} characters, and the limit is {self.max_characters:,}. "
                "Send it in parts.",
                "string_above_max_length",
                "input",
            )

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if self.requests >= self._max_requests:
            message = f"{self.requests} requests are already waiting. Try again shortly."
            raise Refusal(message, "rate_limit_exceeded", status=429)
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    async def in_turns(self, make: Callable[[], Iterator[T]]) -> AsyncIterator[T]:
        """Nothing is made until it is asked for, so a client that has gone costs no more."""

        def pieces() -> Iterator[T]:
            try:
                made = make()
            except UserError as error:
                raise Refusal(str(error), "invalid_value", "input") from error
            yield from made

        loop, source = asyncio.get_running_loop(), pieces()
        while (piece := await loop.run_in_executor(self._worker, next, source, None)) is not None:
            yield piece
