"""The Wyoming protocol, by which Home Assistant lists voices and asks for speech."""

import asyncio
from contextlib import suppress
from typing import Any

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import Attribution, Describe, Info, TtsProgram, TtsVoice, TtsVoiceSpeaker
from wyoming.tts import Synthesize

from lt_tts.audio.encoders import as_pcm
from lt_tts.serving.service import PATIENCE_SECONDS, Refusal, Service, Speaker

_CHUNK_SAMPLES = 4096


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
    name, within = (asked.voice.name, asked.voice.speaker) if asked.voice else (None, None)
    if name not in service.speakers:  # the library puts a language that was asked for here
        family = str(name or (asked.voice and asked.voice.language)).replace("_", "-").split("-")[0]
        name = next((n for n in service.voices if family in _languages(service, n)), name)
    return service.speaker(f"{name}/{within}" if name and within else name)


def _languages(service: Service, name: str) -> list[str]:
    family, _, region = (service.voices[name]._frontend.tokenizer.language or "und").partition("-")
    family = {"cmn": "zh"}.get(family, family)
    return [f"{family}_{region.upper()}", family] if len(region) == 2 else [family]


def _info(service: Service) -> Info:
    common: Any = {"attribution": Attribution("lt_tts", ""), "installed": True, "version": None}
    voices = []
    for name, voice in service.voices.items():
        speakers = list(map(TtsVoiceSpeaker, voice.speakers)) if len(voice.speakers) > 1 else None
        details = {"languages": _languages(service, name), "speakers": speakers} | common
        voices.append(TtsVoice(name=name, description=name, **details))
    return Info(tts=[TtsProgram(name="lt_tts", description="lt_tts", voices=voices, **common)])
