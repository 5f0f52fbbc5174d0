import sys

import pytest

from lt_tts import UserError
from lt_tts.text.frontend import TextFrontend, scripts_in
from lt_tts.text.phonemes import espeak_for
from lt_tts.text.sentences import sentences
from lt_tts.text.symbol_types import MUTE, PAUSE, SOUND, symbol_types_of
from lt_tts.text.symbols import SymbolTable
from lt_tts.text.tokenizer import Tokenizer

PANGRAM = "The quick brown fox, jumps over the lazy dog."


def frontend(corpus=PANGRAM, **settings):
    tokenizer = Tokenizer(**{"language": "en-us"} | settings)
    table = SymbolTable.of([tokenizer.tokenize(tokenizer.normalize(corpus))])
    return TextFrontend(tokenizer, table, scripts_in([corpus]), longest=100)


def read(frontend, text):
    return ["".join(sentence.encoded.symbols[1:-1]) for sentence in frontend.read(text)]


@pytest.mark.parametrize("text", ["Привет, мир.", "你好。", "नमस्ते दुनिया।", "مرحبا بكم", "Ǆ ß ğ ệ"])
def test_any_script_is_read_by_its_own_characters(text, caplog):
    own = frontend(text, language=None)
    assert read(own, text) == [own.tokenizer.normalize(text).lower()]
    assert not caplog.text


def test_korean_syllables_that_were_never_seen_are_made_from_their_parts(caplog):
    assert len(read(frontend("한국", language=None), "학군")[0]) == 6
    assert not caplog.text


def test_an_unknown_symbol_is_named_once_and_the_rest_is_read(caplog):
    assert read(frontend(), "Café ж ж! Yes/no ж") == ["cafe .", "yes no"]
    assert "'é' (LATIN SMALL LETTER E WITH ACUTE), read as 'e'" in caplog.text
    assert caplog.text.count("'ж' (CYRILLIC SMALL LETTER ZHE), left out") == 1
    assert "'/' (SOLIDUS)" in caplog.text


@pytest.mark.parametrize("phonemes", [False, True])
@pytest.mark.parametrize("text", ["", " \n\t", "...", "?! —", "你好", "🙂", "\x00", "\udcff"])
def test_text_with_nothing_to_say_is_an_error(text, phonemes):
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


def test_phonemes_do_not_describe_a_foreign_letter_aloud(caplog):
    own = frontend(phonemes=True)
    assert read(own, "The 中 fox 🙂") == read(own, "The fox")
    assert "SLIGHTLY SMILING FACE" in caplog.text


def test_phonemes_need_a_known_language_and_their_extra(monkeypatch):
    with pytest.raises(UserError, match="Did you mean en-us"):
        Tokenizer(language="en-uss", phonemes=True)
    with pytest.raises(UserError, match=r"data\.text\.language"):
        Tokenizer(phonemes=True)
    espeak_for.cache_clear()
    monkeypatch.setitem(sys.modules, "espeakng_loader", None)
    with pytest.raises(UserError, match=r"pip install \"\.\[phonemes\]\""):
        Tokenizer(language="en-us", phonemes=True)


def test_text_is_cut_at_sentences_and_paragraphs_but_not_at_abbreviations():
    text = "Dr. Who paid $1.50. 3 men came... and\nwent\n\nthe end"
    assert [sentence.text for sentence in frontend().read(text)] == [
        "Doctor Who paid one dollar and fifty cents.",
        "Three men came... and went",
        "the end",
    ]
    assert list(sentences("你好。再见!好", 50)) == ["你好。", "再见!", "好"]


@pytest.mark.parametrize("text", ["one, two and three, " * 30, "word " * 200, "字" * 333])
def test_an_endless_sentence_is_cut_and_loses_nothing(text):
    pieces = list(sentences(text, 60))
    assert all(10 < len(piece) <= 60 for piece in pieces)
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")
    assert all(piece.endswith((",", "word", "字")) for piece in pieces)


def test_one_symbol_of_each_run_of_pauses_can_take_time():
    symbols = ["<start>", '"', "\u02c8", "a", ",", " ", "b", ".", "<end>"]
    assert symbol_types_of(symbols) == [PAUSE, MUTE, MUTE, SOUND, PAUSE, MUTE, SOUND, PAUSE, MUTE]
