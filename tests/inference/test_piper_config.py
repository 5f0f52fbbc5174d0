"""The language in the config that `export --piper` writes."""

from types import SimpleNamespace

import pytest

from lt_tts import UserError
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import append_locale
from lt_tts.audio import MelConfig
from lt_tts.models.vits.piper.exporter import build_config, check_language


def voice(language, phonemes=True, source=None):
    text = {"language": language, "phonemes": phonemes, "id_map": {}, "symbols": []}
    return ModelInfo(text=text, mel=MelConfig(), speakers=["me"], imported_from=source)


def config_of(info):
    return build_config(SimpleNamespace(controls={"noise": 0, "duration_noise": 0}), info, "me")


@pytest.mark.parametrize(
    ("info", "name", "locale"),
    [
        (voice("en-us"), "en-us", "en_US"),
        (voice("en-gb"), "en", "en_GB"),
        (voice("en-gb-x-rp"), "en-gb-x-rp", "en_GB"),
        (voice("fr-fr"), "fr", "fr_FR"),
        (voice("de"), "de", "de_DE"),
        (voice("es-mx"), "es-419", "es_MX"),
        (voice("pt"), "pt", "pt_PT"),
        (voice("zh"), "cmn", "zh_CN"),
        (voice("cmn"), "cmn", "zh_CN"),
        (voice("no"), "nb", "no_NO"),
        (voice("eo"), "eo", "eo"),
        (voice("en", source="piper:en_US-john-medium"), "en", "en_US"),
        (voice("en", source="Piper's en_GB-cori-high.onnx"), "en", "en_GB"),
        (voice("nl", source=append_locale("Piper's my_TV.onnx", "nl_BE")), "nl", "nl_BE"),
        (voice("es-419", source="piper:es_AR-daniela-high"), "es-419", "es_AR"),
        (voice("pt-pt", source="piper:pt_BR-cadu-medium"), "pt", "pt_PT"),
        (voice("de", source="piper:en_US-john-medium"), "de", "de_DE"),
        (voice("de", phonemes=False), "de", "de_DE"),
        (voice("yo", phonemes=False), "", "yo"),
        (voice(None, phonemes=False), "", "und"),
        (voice(None, phonemes=False, source="piper:en_US-john-medium"), "", "und"),
        (voice(None, phonemes=False, source="piper:uk_UA-ukrainian_tts-medium"), "", "uk_UA"),
    ],
)
def test_the_voice_name_and_the_locale(info, name, locale):
    config = config_of(info)
    check_language(config, info)
    assert (config["espeak"]["voice"], config["language"]["code"]) == (name, locale)
    assert config["language"]["family"] == locale.partition("_")[0]


@pytest.mark.parametrize(
    ("language", "name"), [("en-gb", "en-gb"), ("fr-fr", "fr-fr"), ("zh", "zh"), ("en-gb", "en-us")]
)
def test_the_check_refuses_a_name_that_selects_no_voice_or_another(language, name):
    info = voice(language)
    with pytest.raises(UserError, match="cannot be selected"):
        check_language(config_of(info) | {"espeak": {"voice": name}}, info)
