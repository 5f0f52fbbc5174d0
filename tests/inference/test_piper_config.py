"""The language in the config that `export --piper` writes."""

from types import SimpleNamespace

import pytest

from lt_tts import UserError
from lt_tts.artifacts.info import ModelInfo
from lt_tts.artifacts.locale import append_locale
from lt_tts.audio import MelConfig
from lt_tts.models.vits.piper.exporter import build_config, check_language


def voice_info(language, phonemes=True, source=None):
    text = {"language": language, "phonemes": phonemes, "id_map": {}, "symbols": []}
    return ModelInfo(text=text, mel=MelConfig(), speakers=["me"], imported_from=source)


def piper_config(info):
    return build_config(SimpleNamespace(controls={"noise": 0, "duration_noise": 0}), info, "me")


@pytest.mark.parametrize(
    ("info", "name", "locale"),
    [
        (voice_info("en-us"), "en-us", "en_US"),
        (voice_info("en-gb"), "en", "en_GB"),
        (voice_info("en-gb-x-rp"), "en-gb-x-rp", "en_GB"),
        (voice_info("fr-fr"), "fr", "fr_FR"),
        (voice_info("de"), "de", "de_DE"),
        (voice_info("es-mx"), "es-419", "es_MX"),
        (voice_info("pt"), "pt", "pt_PT"),
        (voice_info("zh"), "cmn", "zh_CN"),
        (voice_info("cmn"), "cmn", "zh_CN"),
        (voice_info("no"), "nb", "no_NO"),
        (voice_info("eo"), "eo", "eo"),
        (voice_info("en", source="piper:en_US-john-medium"), "en", "en_US"),
        (voice_info("en", source="Piper's en_GB-cori-high.onnx"), "en", "en_GB"),
        (voice_info("nl", source=append_locale("Piper's my_TV.onnx", "nl_BE")), "nl", "nl_BE"),
        (voice_info("es-419", source="piper:es_AR-daniela-high"), "es-419", "es_AR"),
        (voice_info("pt-pt", source="piper:pt_BR-cadu-medium"), "pt", "pt_PT"),
        (voice_info("de", source="piper:en_US-john-medium"), "de", "de_DE"),
        (voice_info("de", phonemes=False), "de", "de_DE"),
        (voice_info("yo", phonemes=False), "", "yo"),
        (voice_info(None, phonemes=False), "", "und"),
        (voice_info(None, phonemes=False, source="piper:en_US-john-medium"), "", "und"),
        (voice_info(None, phonemes=False, source="piper:uk_UA-ukrainian_tts-medium"), "", "uk_UA"),
    ],
)
def test_the_voice_name_and_the_locale(info, name, locale):
    config = piper_config(info)
    check_language(config, info)
    assert (config["espeak"]["voice"], config["language"]["code"]) == (name, locale)
    assert config["language"]["family"] == locale.partition("_")[0]


@pytest.mark.parametrize(
    ("language", "name"), [("en-gb", "en-gb"), ("fr-fr", "fr-fr"), ("zh", "zh"), ("en-gb", "en-us")]
)
def test_the_check_refuses_a_name_that_selects_no_voice_or_another(language, name):
    info = voice_info(language)
    with pytest.raises(UserError, match="cannot be selected"):
        check_language(piper_config(info) | {"espeak": {"voice": name}}, info)
