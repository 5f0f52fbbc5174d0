"""List the voices in Wyoming's terms, and find the one that a Wyoming request names."""

import re
from typing import Any

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice, TtsVoiceSpeaker
from wyoming.tts import SynthesizeVoice

from lt_tts.serving.service import Service, Speaker
from lt_tts.text.locales import explicit_region, language_family

# This matches a language code such as `en` or `en_US`, but not a name such as `en_US-amy-medium`.
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(?:[-_](?:[A-Za-z]{2}|\d{3}))?")


def describe(service: Service) -> Info:
    """List the voices. Each speaker is also a voice, because Home Assistant shows only voices."""
    metadata: Any = {"attribution": Attribution("lt_tts", ""), "installed": True, "version": None}
    voices = []
    for name, speaker in service.speakers.items():
        speakers = None
        if name in service.voices and len(speaker.voice.speakers) > 1:
            speakers = [TtsVoiceSpeaker(speaker_name) for speaker_name in speaker.voice.speakers]
        languages = _speaker_languages(speaker)
        voices.append(
            TtsVoice(
                name=name, description=name, languages=languages, speakers=speakers, **metadata
            )
        )
    program = TtsProgram(
        name="lt_tts",
        description="lt_tts",
        voices=voices,
        supports_synthesize_streaming=True,
        **metadata,
    )
    return Info(tts=[program])


def choose_speaker(service: Service, requested: SynthesizeVoice | None) -> Speaker:
    """Return the speaker that a request names, directly or by a language."""
    requested = requested or SynthesizeVoice()
    name = requested.name or requested.language or next(iter(service.voices))
    # The library may deliver a requested language in the field for the name.
    if name not in service.speakers and _LANGUAGE_CODE.fullmatch(name):
        name = _find_voice_by_language(service, name) or name
    if requested.speaker:
        name = f"{name.partition('/')[0]}/{requested.speaker}"
    return service.find_speaker(name)


def _find_voice_by_language(service: Service, code: str) -> str | None:
    """Return the first voice or speaker with that accent, or else the first in that language."""
    family = language_family(code)
    for language in (f"{family}_{explicit_region(code)}", family):
        for name, speaker in service.speakers.items():
            if language in _speaker_languages(speaker):
                return name
    return None


def _speaker_languages(speaker: Speaker) -> list[str]:
    """Return a speaker's own locale and its language, such as `en_GB` and `en`."""
    locale = speaker.voice.frontend.for_speaker(speaker.name).locale or "und"
    return list(dict.fromkeys([locale, locale.partition("_")[0]]))
