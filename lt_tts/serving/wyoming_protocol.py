"""The Wyoming protocol, by which Home Assistant lists voices and asks for speech."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import Attribution, Describe, Info, TtsProgram, TtsVoice, TtsVoiceSpeaker
from wyoming.tts import Synthesize

from lt_tts.audio.encoders import as_pcm
from lt_tts.serving.service import PATIENCE_SECONDS, Refusal, Service, Speaker
from lt_tts.text.locales import family_of, named_region

_CHUNK_SAMPLES = 4096
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:[-_](?:[A-Za-z]{2}|\d{3}))?")  # not `en_US-amy-medium`


class _LimitedReader:
    """The library reads as many bytes as an event's header claims."""

    def __init__(self, reader: asyncio.StreamReader, most_bytes: int) -> None:
        self._reader, self._most_bytes, self.readline = reader, most_bytes, reader.readline

    async def readexactly(self, size: int) -> bytes:
        if size > self._most_bytes:
            message = f"The event is over {self._most_bytes:,} bytes. Send the text in parts."
            raise Refusal(message, "request_too_large")
        return await self._reader.readexactly(size)


async def converse(
    service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def send(message: Any) -> None:
        await asyncio.wait_for(async_write_event(message.event(), writer), PATIENCE_SECONDS)

    limited: Any = _LimitedReader(reader, service.max_bytes)
    with suppress(ConnectionError, TimeoutError, asyncio.IncompleteReadError):
        try:
            while event := await async_read_event(limited):
                if Describe.is_type(event.type):
                    await send(_info(service))
                elif Synthesize.is_type(event.type):
                    await _synthesize(service, event, send)
        except Refusal as error:  # Home Assistant waits for audio until the connection ends
            await send(Error(str(error), error.code))
        except (KeyError, TypeError, AttributeError):
            await send(Error("That is not a Wyoming event.", "invalid_value"))
        finally:
            writer.close()


async def _synthesize(service: Service, event: Event, send: Any) -> None:
    asked = Synthesize.from_event(event)
    service.require_short(asked.text)
    speaker = _speaker(service, asked)
    layout: Any = {"rate": speaker.voice.sample_rate, "width": 2, "channels": 1}
    has_begun = False
    with service.admitted():
        blocks = service.in_turns(lambda: speaker.stream(asked.text))
        async for block in blocks:
            if not has_begun:
                await send(AudioStart(**layout))
                has_begun = True
            for at in range(0, len(block), _CHUNK_SAMPLES):
                await send(
                    AudioChunk(audio=as_pcm(block[at : at + _CHUNK_SAMPLES]).tobytes(), **layout)
                )
    await send(AudioStop())


def _speaker(service: Service, asked: Synthesize) -> Speaker:
    name, within = None, None
    if asked.voice:  # the library may put a language that was asked for in the name
        name, within = asked.voice.name or asked.voice.language, asked.voice.speaker
    if name and name not in service.speakers and _LANGUAGE.fullmatch(name):
        name = _voice_of_language(service, name) or name
    name = name or next(iter(service.voices))
    return service.speaker(f"{name}/{within}" if within else name)


def _voice_of_language(service: Service, code: str) -> str | None:
    """Return the first voice of that accent, or else the first of that language."""
    family = family_of(code)
    for wanted in (f"{family}_{named_region(code)}", family):
        for name in service.voices:
            if wanted in _languages(service, name):
                return name
    return None


def _languages(service: Service, name: str) -> list[str]:
    """Return a voice's locale and its language, such as `en_GB` and `en`."""
    locale = service.voices[name].frontend.locale or "und"
    return list(dict.fromkeys([locale, locale.partition("_")[0]]))


def _info(service: Service) -> Info:
    common: Any = {"attribution": Attribution("lt_tts", ""), "installed": True, "version": None}
    voices = []
    for name, voice in service.voices.items():
        speakers = list(map(TtsVoiceSpeaker, voice.speakers)) if len(voice.speakers) > 1 else None
        details = {"languages": _languages(service, name), "speakers": speakers} | common
        voices.append(TtsVoice(name=name, description=name, **details))
    return Info(tts=[TtsProgram(name="lt_tts", description="lt_tts", voices=voices, **common)])
