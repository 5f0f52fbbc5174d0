"""The Wyoming protocol, through which Home Assistant lists voices and requests speech."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Eventable, async_read_event, async_write_event
from wyoming.info import Attribution, Describe, Info, TtsProgram, TtsVoice, TtsVoiceSpeaker
from wyoming.tts import Synthesize

from lt_tts.audio.writing import to_pcm16
from lt_tts.serving.service import SEND_TIMEOUT_SECONDS, RequestError, Service, Speaker
from lt_tts.text.locales import explicit_region, language_family

_CHUNK_SAMPLES = 4096
# This matches a language code such as `en` or `en_US`, but not a name such as `en_US-amy-medium`.
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(?:[-_](?:[A-Za-z]{2}|\d{3}))?")


class _LimitedReader:
    """Limits the size of an event. The library would read as many bytes as the header claims."""

    def __init__(self, reader: asyncio.StreamReader, max_bytes: int) -> None:
        self._reader = reader
        self._max_bytes = max_bytes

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

    async def send(message: Eventable) -> None:
        await asyncio.wait_for(async_write_event(message.event(), writer), SEND_TIMEOUT_SECONDS)

    limited_reader: Any = _LimitedReader(reader, service.max_bytes)
    with suppress(ConnectionError, TimeoutError, asyncio.IncompleteReadError):
        try:
            while event := await async_read_event(limited_reader):
                if Describe.is_type(event.type):
                    await send(_describe(service))
                elif Synthesize.is_type(event.type):
                    await _synthesize(service, Synthesize.from_event(event), send)
        # An error ends the connection, because Home Assistant waits for audio until it does.
        except RequestError as error:
            await send(Error(str(error), error.code))
        except (KeyError, TypeError, AttributeError):
            await send(Error("That is not a Wyoming event.", "invalid_value"))
        finally:
            writer.close()


async def _synthesize(
    service: Service, request: Synthesize, send: Callable[[Eventable], Awaitable[None]]
) -> None:
    service.check_text_length(request.text)
    speaker = choose_speaker(service, request)
    audio_format: Any = {"rate": speaker.voice.sample_rate, "width": 2, "channels": 1}
    has_started = False
    with service.request_slot():
        async for block in service.iterate_in_worker(lambda: speaker.stream(request.text)):
            if not has_started:
                await send(AudioStart(**audio_format))
                has_started = True
            for start in range(0, len(block), _CHUNK_SAMPLES):
                samples = to_pcm16(block[start : start + _CHUNK_SAMPLES])
                await send(AudioChunk(audio=samples.tobytes(), **audio_format))
    await send(AudioStop())


def choose_speaker(service: Service, request: Synthesize) -> Speaker:
    """Return the speaker that a request names, directly or by a language."""
    voice_name = None
    speaker_name = None
    if request.voice:
        voice_name = request.voice.name or request.voice.language
        speaker_name = request.voice.speaker
    # The library may deliver a requested language in the field for the name.
    if voice_name and voice_name not in service.speakers and _LANGUAGE_CODE.fullmatch(voice_name):
        voice_name = _find_voice_by_language(service, voice_name) or voice_name
    voice_name = voice_name or next(iter(service.voices))
    return service.find_speaker(f"{voice_name}/{speaker_name}" if speaker_name else voice_name)


def _find_voice_by_language(service: Service, code: str) -> str | None:
    """Return the first voice with that accent, or else the first in that language."""
    family = language_family(code)
    for language in (f"{family}_{explicit_region(code)}", family):
        for name in service.voices:
            if language in _voice_languages(service, name):
                return name
    return None


def _voice_languages(service: Service, name: str) -> list[str]:
    """Return a voice's locale and its language, such as `en_GB` and `en`."""
    locale = service.voices[name].frontend.locale or "und"
    return list(dict.fromkeys([locale, locale.partition("_")[0]]))


def _describe(service: Service) -> Info:
    metadata: Any = {"attribution": Attribution("lt_tts", ""), "installed": True, "version": None}
    voices = []
    for name, voice in service.voices.items():
        speakers = None
        if len(voice.speakers) > 1:
            speakers = [TtsVoiceSpeaker(speaker) for speaker in voice.speakers]
        languages = _voice_languages(service, name)
        voices.append(
            TtsVoice(
                name=name, description=name, languages=languages, speakers=speakers, **metadata
            )
        )
    return Info(tts=[TtsProgram(name="lt_tts", description="lt_tts", voices=voices, **metadata)])
