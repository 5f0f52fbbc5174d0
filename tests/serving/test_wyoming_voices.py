"""Which voice a Wyoming request gets."""

from unittest.mock import Mock

import pytest
from wyoming.tts import Synthesize, SynthesizeVoice

from lt_tts.serving.service import RequestError, Service
from lt_tts.serving.wyoming_voices import choose_speaker
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.symbols import SymbolTable
from lt_tts.text.tokenizer import Tokenizer


def make_frontend(locale, **languages):
    tokenizer = Tokenizer(language=locale.lower().replace("_", "-"))
    return TextFrontend(tokenizer, SymbolTable.from_tokens(set("a")), [], 9, locale, **languages)


def chosen_locale_and_speaker(**fields):
    voices = {
        locale: Mock(speakers=["a", "b"], frontend=make_frontend(locale))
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


def test_a_language_gets_the_speaker_whose_own_it_is():
    own = {"anna": "en-us", "uwe": "de"}
    frontend = make_frontend("en_US", languages=["en-us", "de"], speaker_languages=own)
    service = Service({"both": Mock(speakers=list(own), frontend=frontend)}, 10, 1)
    assert choose_speaker(service, SynthesizeVoice(language="de_DE")).name == "uwe"
    assert choose_speaker(service, SynthesizeVoice(language="en")).name == "anna"
