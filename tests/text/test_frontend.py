"""Tests of converting text to a voice's symbols."""

import sys

import pytest

from lt_tts import UserError
from lt_tts.text.frontend import TextFrontend, scripts_in
from lt_tts.text.phonemes import load_backend
from lt_tts.text.prose import split_sentences
from lt_tts.text.symbols import MUTE, PAUSE, SOUND, SymbolTable, classify_symbols
from lt_tts.text.tokenizer import Tokenizer

PANGRAM = "The quick brown fox, jumps over the lazy dog."


def frontend(corpus=PANGRAM, **settings):
    """Build the frontend of a voice that was trained on the text `corpus`."""
    tokenizer = Tokenizer(**{"language": "en-us"} | settings)
    table = SymbolTable.from_tokens([tokenizer.tokenize(tokenizer.normalize(corpus))])
    return TextFrontend(tokenizer, table, scripts_in([corpus]), longest=100)


def read(frontend, text):
    """Return the tokens of each sentence, without the start and end symbols."""
    return ["".join(sentence.encoded.symbols[1:-1]) for sentence in frontend.read(text)]


@pytest.mark.parametrize("text", ["Привет, мир.", "你好。", "नमस्ते दुनिया।", "مرحبا بكم", "Ǆ ß ğ ệ"])
def test_any_script_is_read_as_characters(text, caplog):
    reader = frontend(text, language=None)
    assert read(reader, text) == [reader.tokenizer.normalize(text).lower()]
    assert not caplog.text


def test_unseen_korean_syllables_are_built_from_jamo(caplog):
    assert len(read(frontend("한국", language=None), "학군")[0]) == 6
    assert not caplog.text


def test_unknown_symbol_is_reported_once(caplog):
    assert read(frontend(), "Café ж ж! Yes/no ж") == ["cafe .", "yes no"]
    assert "'é' (LATIN SMALL LETTER E WITH ACUTE), read as 'e'" in caplog.text
    assert caplog.text.count("'ж' (CYRILLIC SMALL LETTER ZHE), left out") == 1
    assert "'/' (SOLIDUS)" in caplog.text


@pytest.mark.parametrize("phonemes", [False, True])
@pytest.mark.parametrize("text", ["", " \n\t", "...", "?! —", "你好", "🙂", "\x00", "\udcff"])
def test_text_with_nothing_to_say_is_rejected(text, phonemes):
    with pytest.raises(UserError, match="nothing to say") as caught:
        read(frontend(phonemes=phonemes), text)
    assert ("CJK UNIFIED IDEOGRAPH-4F60" in str(caught.value)) == (text == "你好")


def test_phonemes_keep_punctuation_and_read_money_in_order():
    tokenizer = Tokenizer(language="en-us", phonemes=True)
    tokens = tokenizer.tokenize(tokenizer.normalize("“Don\u2019t,” pay $3.50!"))
    plain = tokens.translate(dict.fromkeys([0x2C8, 0x2CC, 0x2D0]))
    assert plain == '"doʊnt," peɪ θɹi dɑlɚz ænd fɪfti sɛnts!'  # noqa: RUF001


def test_phonemes_follow_the_language():
    assert Tokenizer(language="de", phonemes=True).tokenize("3").startswith("dɾ")
    assert Tokenizer(language="fr", phonemes=True).tokenize("3").startswith("tʁw")
    assert Tokenizer(language="cmn", phonemes=True).tokenize("你好,世界").count(",") == 1


def test_foreign_letters_are_not_described_aloud(caplog):
    reader = frontend(phonemes=True)
    assert read(reader, "The 中 fox 🙂") == read(reader, "The fox")
    assert "SLIGHTLY SMILING FACE" in caplog.text


def test_phonemes_need_a_known_language_and_the_extra(monkeypatch):
    with pytest.raises(UserError, match="Did you mean en-us"):
        Tokenizer(language="en-uss", phonemes=True)
    with pytest.raises(UserError, match=r"data\.text\.language"):
        Tokenizer(phonemes=True)
    load_backend.cache_clear()
    monkeypatch.setitem(sys.modules, "espeakng_loader", None)
    with pytest.raises(UserError, match=r"pip install \"\.\[phonemes\]\""):
        Tokenizer(language="en-us", phonemes=True)


def test_text_is_split_at_sentences_but_not_abbreviations():
    text = "Dr. Who paid $1.50. 3 men came... and\nwent\n\nthe end"
    assert [sentence.text for sentence in frontend().read(text)] == [
        "Doctor Who paid one dollar and fifty cents.",
        "Three men came, and went",
        "the end",
    ]
    assert list(split_sentences("你好。再见!好", 50)) == ["你好。", "再见!", "好"]


@pytest.mark.parametrize("text", ["one, two and three, " * 30, "word " * 200, "字" * 333])
def test_long_sentence_is_split_without_loss(text):
    pieces = list(split_sentences(text, 60))
    assert all(10 < len(piece) <= 60 for piece in pieces)
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")
    assert all(piece.endswith((",", "word", "字")) for piece in pieces)


def test_only_first_pause_of_a_run_has_a_duration():
    symbols = ["<start>", '"', "\u02c8", "a", ",", " ", "b", ".", "<end>"]
    assert classify_symbols(symbols) == [PAUSE, MUTE, MUTE, SOUND, PAUSE, MUTE, SOUND, PAUSE, MUTE]
