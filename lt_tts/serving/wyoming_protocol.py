"""The Wyoming protocol, through which Home Assistant lists voices and requests speech."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import Describe
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeStopped,
    SynthesizeVoice,
)

from lt_tts.audio.writing import to_pcm16
from lt_tts.serving.service import RequestError, Service, Speaker
from lt_tts.serving.text_stream import TextStream
from lt_tts.serving.wyoming_voices import choose_speaker, describe

_CHUNK_SAMPLES = 4096
# A language model that is silent for this long has probably ended a sentence to call a tool.
_STALL_SECONDS = 1.0

log = logging.getLogger(__name__)


class _LimitedReader:
    """Limits the size of an event. The library would read as many bytes as the header claims."""

    def __init__(self, reader: asyncio.StreamReader, max_bytes: int) -> None:
        self._reader = reader
        self._max_bytes = max_bytes

    def at_eof(self) -> bool:
        return self._reader.at_eof()

    async def readline(self) -> bytes:
        return await self._reader.readline()

    async def readexactly(self, size: int) -> bytes:
        if size > self._max_bytes:
            message = f"The event is over {self._max_bytes:,} bytes. Send the text in parts."
            raise RequestError(message, "request_too_large")
        return await self._reader.readexactly(size)


async def handle_connection(
    service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Answer a client's events until it disconnects or a request fails."""
    address = (writer.get_extra_info("peername") or ["an unknown address"])[0]
    connection = _Connection(service, reader, writer)
    try:
        await connection.answer_events()
    # An error ends the connection, because older Home Assistants wait for audio until it does.
    except RequestError as error:
        log.warning("Refused a Wyoming request from %s: %s", address, error)
        await connection.send_error(str(error), error.code)
    except (ConnectionError, asyncio.IncompleteReadError):
        log.info("%s left in the middle of a Wyoming request.", address)
    except TimeoutError:
        log.info("Closed a Wyoming connection from %s, which had stalled.", address)
        writer.transport.abort()  # Closing would wait for the client to read what is left.
    except Exception:
        log.exception("A Wyoming request from %s failed.", address)
        await connection.send_error("The server failed. Its log says why.", "server_error")
    finally:
        writer.close()


class _Connection:
    """The exchange with one client."""

    def __init__(
        self, service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._service = service
        self._reader: Any = _LimitedReader(reader, service.max_bytes)
        self._writer = writer
        self._has_started_audio = False

    async def answer_events(self) -> None:
        """Answer each event. As the protocol asks, one of an unknown type is ignored."""
        while event := await self._receive(self._service.timeouts.request):
            if Synthesize.is_type(event.type):
                await self._speak_whole_text(event)
            elif SynthesizeStart.is_type(event.type):
                await self._speak_streamed_text(event)
            elif SynthesizeChunk.is_type(event.type) or SynthesizeStop.is_type(event.type):
                raise RequestError(f"Send synthesize-start before {event.type}.", "invalid_value")
            else:
                await self._answer_query(event)

    async def send_error(self, message: str, code: str) -> None:
        """Report an error, if the client is still there."""
        # The message may quote lone surrogates from the request, which UTF-8 cannot encode.
        with suppress(ConnectionError, TimeoutError):
            await self._send(Error(message.encode(errors="replace").decode(), code))

    async def _answer_query(self, event: Event) -> None:
        if Describe.is_type(event.type):
            await self._send(describe(self._service))
        elif Ping.is_type(event.type):
            await self._send(Pong(Ping.from_event(event).text))

    async def _speak_whole_text(self, event: Event) -> None:
        text = _read_text(event)
        self._service.check_text_length(len(text))
        speaker = choose_speaker(self._service, _read_voice(event))
        with self._service.request_slot():
            await self._send_audio(speaker, partial(speaker.stream, text))
        await self._end_audio()

    async def _speak_streamed_text(self, start: Event) -> None:
        """Speak the chunks up to `synthesize-stop`, as one stream of audio."""
        speaker = choose_speaker(self._service, _read_voice(start))
        stream = TextStream(speaker)
        length = 0
        with self._service.request_slot():
            while True:
                event = await self._receive_in_stream(speaker, stream)
                if SynthesizeStop.is_type(event.type):
                    break
                if SynthesizeStart.is_type(event.type):
                    raise RequestError("Send synthesize-stop before a new text.", "invalid_value")
                # Clients repeat the whole text in `synthesize`, for servers that cannot stream.
                is_only_text = Synthesize.is_type(event.type) and length == 0
                if SynthesizeChunk.is_type(event.type) or is_only_text:
                    text = _read_text(event)
                    length += len(text)
                    self._service.check_text_length(length)
                    await self._send_audio(speaker, partial(stream.add, text))
                else:
                    await self._answer_query(event)
            await self._send_audio(speaker, stream.finish)
        await self._end_audio()
        await self._send(SynthesizeStopped())

    async def _receive_in_stream(self, speaker: Speaker, stream: TextStream) -> Event:
        """Wait for the next event, and speak a finished sentence if it is slow to come."""
        receiving = asyncio.create_task(self._receive(self._service.timeouts.stream))
        try:
            finished, _ = await asyncio.wait([receiving], timeout=_STALL_SECONDS)
            if not finished:
                await self._send_audio(speaker, stream.catch_up)
            event = await receiving
        finally:
            receiving.cancel()
            # This collects an error of the task, which asyncio would otherwise log.
            await asyncio.gather(receiving, return_exceptions=True)
        if event is None:
            raise ConnectionResetError
        return event

    async def _receive(self, timeout_seconds: float) -> Event | None:
        """Return the next event, or None if the client has closed the connection."""
        try:
            async with asyncio.timeout(timeout_seconds):
                event = await async_read_event(self._reader)
            # The library also returns None for a line that is too long or is not JSON.
            if event is None and self._reader.at_eof():
                return None
        except (KeyError, TypeError, AttributeError, RecursionError):
            event = None
        if event is None or not isinstance(event.data, dict):
            raise RequestError("That is not a Wyoming event, or it is too long.", "invalid_value")
        return event

    async def _send(self, message: Eventable) -> None:
        # Writing to a closed connection would only log a warning for each chunk.
        if self._writer.is_closing():
            raise ConnectionResetError
        async with asyncio.timeout(self._service.timeouts.stream):
            await async_write_event(message.event(), self._writer)

    async def _send_audio(
        self, speaker: Speaker, start: Callable[[], Iterator[np.ndarray]]
    ) -> None:
        audio_format: Any = {"rate": speaker.voice.sample_rate, "width": 2, "channels": 1}
        async for block in self._service.iterate_in_worker(start):
            if len(block) and not self._has_started_audio:
                await self._send(AudioStart(**audio_format))
                self._has_started_audio = True
            for offset in range(0, len(block), _CHUNK_SAMPLES):
                samples = to_pcm16(block[offset : offset + _CHUNK_SAMPLES])
                await self._send(AudioChunk(audio=samples.tobytes(), **audio_format))

    async def _end_audio(self) -> None:
        await self._send(AudioStop())
        self._has_started_audio = False


def _read_text(event: Event) -> str:
    text = event.data.get("text")
    if not isinstance(text, str):
        raise RequestError(f"The event {event.type} needs a string as its text.", "invalid_value")
    return text


def _read_voice(event: Event) -> SynthesizeVoice:
    voice = event.data.get("voice") or {}
    if isinstance(voice, dict):
        fields = {key: voice.get(key) for key in ("name", "language", "speaker")}
        if all(isinstance(value, str | None) for value in fields.values()):
            return SynthesizeVoice(**fields)
    raise RequestError("The voice's name, language and speaker must be strings.", "invalid_value")
