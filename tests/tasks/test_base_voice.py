"""Tests of the recipe, the published voices and the phonemes that cloning starts from."""

import pytest

from lt_tts import UserError
from lt_tts.artifacts.info import ModelInfo
from lt_tts.models.vits.base_voice import _list_candidates, choose_phoneme_language
from tests.cli.test_configs import compose_config

PUBLISHED_VOICES = """
    es_AR-a-high es_ES-b-medium es_ES-c-low es_MX-d-medium nl_BE-e-medium nl_NL-f-low no_NO-g-medium
    pt_BR-h-medium pt_BR-i-medium pt_BR-j-medium pt_BR-k-medium pt_PT-l-low zh_CN-m-medium
"""


@pytest.fixture(autouse=True)
def _mock_catalog(monkeypatch):
    voices = {
        name: {"language": {"family": name[:2]}, "quality": name.split("-")[2], "num_speakers": 1}
        for name in PUBLISHED_VOICES.split()
    }
    monkeypatch.setattr("lt_tts.models.vits.piper.hub.catalogue", lambda: voices)


def list_candidate_locales(language):
    return {name.partition("-")[0] for name in _list_candidates(language)}


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", "en_US"),
        ("en-us", "en_US"),
        ("en-gb", "en_GB"),
        ("en-gb-x-rp", "en_GB"),
        ("en-gb-scotland", "en_GB"),
        ("pt", "pt_PT"),
        ("pt-br", "pt_BR"),
        ("es", "es_ES"),
        ("es-mx", "es_MX"),
        ("es-419", "es_AR es_MX"),
        ("es-co", "es_AR es_MX"),
        ("nl", "nl_NL"),
        ("nl-be", "nl_BE"),
        ("cmn", "zh_CN"),
        ("nb", "no_NO"),
    ],
)
def test_candidates_have_the_requested_accent(language, expected, caplog):
    assert list_candidate_locales(language) == set(expected.split())
    assert not caplog.text


def test_other_accents_are_the_fallback(caplog):
    assert list_candidate_locales("en-029") == {"en_US"}
    assert "no voice with the accent of en-029" in caplog.text
    with pytest.raises(UserError, match="no voice in the language eo"):
        _list_candidates("eo")


@pytest.mark.parametrize(
    ("source", "base_language", "requested", "in_adaptation", "in_fine_tuning"),
    [
        ("piper:en_US-john-medium", "en", "en-us", "en", "en"),
        ("piper:en_US-john-medium", "en", "en_US", "en", "en"),
        ("piper:en_GB-alan-medium", "en-gb-x-rp", "en-gb", "en-gb-x-rp", "en-gb-x-rp"),
        ("piper:en_US-amy-medium", "en-us", "en", "en-us", "en-us"),
        ("piper:en_US-amy-medium", "en-us", "en-gb", "en-us", "en-gb"),
        ("piper:es_MX-ald-medium", "es-419", "es", "es-419", "es-419"),
        ("piper:es_MX-ald-medium", "es", "es-419", "es", "es"),
        ("piper:zh_CN-huayan-medium", "cmn", "zh", "cmn", "cmn"),
        ("Piper's voice.onnx", "en", "en-us", "en", "en"),
        (None, "pt-br", "pt-pt", "pt-br", "pt-pt"),
    ],
)
def test_base_voice_keeps_its_phonemes(
    source, base_language, requested, in_adaptation, in_fine_tuning
):
    base = ModelInfo(text={"language": base_language, "phonemes": True}, imported_from=source)
    assert choose_phoneme_language(requested, base, trains_encoder=False) == in_adaptation
    assert choose_phoneme_language(requested, base, trains_encoder=True) == in_fine_tuning


@pytest.mark.parametrize("has_gpu", [False, True])
def test_clone_recipe_uses_adaptation_on_any_device(has_gpu, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
    assert compose_config("experiment=clone")[0]["model"]["task"] == "adaptation"
    assert compose_config("experiment=clone", "model=vits_finetune")[0]["model"]["task"] == "vits"
