"""Which voice a Wyoming request gets."""

from unittest.mock import Mock

import pytest
from wyoming.tts import Synthesize, SynthesizeVoice

from lt_tts.serving.service import RequestError, Service
from lt_tts.serving.wyoming_voices import choose_speaker


def chosen_locale_and_speaker(**fields):
    voices = {
        locale: Mock(speakers=["a", "b"], frontend=Mock(locale=locale))
        for locale in ("de_DE", "en_US", "en_GB")
    }
    service = Service({f"{locale}-own": voice for locale, voice in voices.items()}, 10, 1)
    event = Synthesize("Hello.", SynthesizeVoice(**fields)).event()
    speaker = choose_speaker(service, Synthesize.from_event(event).voice)
    return speaker.voice.frontend.locale, speaker.name


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ("de_DE", "a")),
        ({"language": "en-GB"}, ("en_GB", "a")),
        ({"language": "en_AU"}, ("en_US", "a")),
        ({"name": "en_GB-own", "speaker": "b"}, ("en_GB", "b")),
        ({"name": "en_GB-own/b"}, ("en_GB", "b")),
        ({"name": "en_GB-own/b", "speaker": "a"}, ("en_GB", "a")),
    ],
)
def test_a_language_gets_a_voice_of_its_accent(fields, expected):
    assert chosen_locale_and_speaker(**fields) == expected


@pytest.mark.parametrize("fields", [{"name": "en_US-amy-medium"}, {"language": "fr"}])
def test_a_missing_voice_is_not_replaced_by_another(fields):
    with pytest.raises(RequestError, match="There is no voice"):
        chosen_locale_and_speaker(**fields)
