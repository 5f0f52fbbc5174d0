"""Homographs get the reading that their context calls for, in each voice's own phonemes."""

# ruff: noqa: RUF001

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lt_tts.data.config import DataConfig, TextSettings
from lt_tts.data.transcripts import choose_tokenizer
from lt_tts.models.kokoro.frontend import KokoroTable, KokoroTokenizer
from lt_tts.models.vits.tokenizer import PiperTokenizer
from lt_tts.text.espeak import piper_phonemes
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.homographs.choice import mark_homographs
from lt_tts.text.homographs.classes import classify
from lt_tts.text.homographs.readings import MARKS, load_homographs
from lt_tts.text.homographs.rules import load_rules
from lt_tts.text.symbols import SymbolTable
from lt_tts.text.tokenizer import Tokenizer

TOKENIZERS = [Tokenizer, PiperTokenizer, KokoroTokenizer]


def say(text, tokenizer_class=PiperTokenizer, language="en-us", **settings):
    tokenizer = tokenizer_class(language=language, phonemes=True, **settings)
    return tokenizer.tokenize(tokenizer.normalize(text))


@pytest.mark.parametrize("tokenizer_class", TOKENIZERS)
@pytest.mark.parametrize("language", ["en-us", "en-gb"])
@pytest.mark.parametrize(
    ("text", "rhyme"),
    [
        ("We read them last week.", "red"),
        ("Read me the news.", "reed"),
        ("Close the gate.", "cloze"),
        ("Wind the watch.", "wined"),
        ("Then tears ran down.", "tiers"),
        ("It tears easily.", "tares"),
        ("The pipe is made of lead.", "led"),
        ("Take a bow.", "bough"),
        ("She uses it.", "oozes"),
    ],
)
def test_a_homograph_sounds_like_its_homophone(text, rhyme, language, tokenizer_class):
    assert say(rhyme, tokenizer_class, language) in say(text, tokenizer_class, language)


@pytest.mark.parametrize(
    ("tokenizer_class", "language", "verb", "noun"),
    [
        (PiperTokenizer, "en-us", "ɹᵻkˈɔːɹd", "ɹˈɛkɚd"),
        (PiperTokenizer, "en", "ɹɪkˈɔːd", "ɹˈɛkɔːd"),
        (Tokenizer, "en", "ɹᵻkˈɔːɹd", "ɹˈɛkɚd"),
        (Tokenizer, "en-gb-scotland", "rɪkˈord", "rˈɛkɔrd"),
        (KokoroTokenizer, "en-us", "ɹəkˈɔɹd", "ɹˈɛkəɹd"),
        (KokoroTokenizer, "en-gb", "ɹɪkˈɔːd", "ɹˈɛkɔːd"),
    ],
)
def test_each_voice_gets_its_own_accent_and_symbols(tokenizer_class, language, verb, noun):
    words = say("Record a record", tokenizer_class, language).split()
    assert (words[0], words[-1]) == (verb, noun)


def test_neighbors_still_link_to_a_homograph():
    assert say("Tear it, the invalid said.", language="en-gb").startswith("tˈeəɹ ɪt, ðɪʲ ˈɪnvəlɪd")


def test_everyday_sentences():
    development = Path(__file__).with_name("homographs.txt").read_text().split("# Held out")[0]
    lines = [line for line in development.splitlines() if not line.startswith("#")]
    assert len(lines) > 100
    assert [mark_homographs(re.sub(f"[{MARKS}]", "", line)) for line in lines] == lines


@pytest.mark.parametrize("tokenizer_class", TOKENIZERS)
def test_nothing_changes_where_espeak_is_right(tokenizer_class):
    text = "At the last-minute, they met at a public-house on the subject."
    assert say(text, tokenizer_class) == say(text, tokenizer_class, homographs=False)


@pytest.mark.parametrize("language", ["en-us", "en-gb"])
@pytest.mark.slow
def test_every_reading_is_distinct_and_in_kokoros_symbols(language):
    for word, homograph in load_homographs().items():
        marked = [word + mark for mark in MARKS[: len(homograph.american)]]
        for tokenizer_class in (PiperTokenizer, KokoroTokenizer):
            tokenizer = tokenizer_class(language=language, phonemes=True, homographs=False)
            readings = {tokenizer.tokenize(each) for each in marked}
            assert len(readings) == len(marked), word
            # espeak-ng stops at a name that is not a phoneme.
            assert min(map(len, readings)) >= 0.5 * len(word), word
        assert set("".join(readings)) <= KokoroTable().known, word


@pytest.mark.parametrize("tokenizer_class", TOKENIZERS)
def test_punctuation_never_loses_a_word(tokenizer_class):
    # espeak-ng alone reads "lead" as in "leader", so each of these words is given as phonemes.
    tokenizer = tokenizer_class(language="en-us", phonemes=True, homographs=False)
    rng = random.Random(0)
    marks = ["", " ", " ", '"', "'", "(", ")", ",", ".", "!", "?", ":", ";", "-", "—", "...", "/"]
    for _ in range(150):
        before, after = ("".join(rng.choices(marks, k=3)) for _ in range(2))
        text = f"fish {before}lead{MARKS[1]}{after} moon"
        assert re.search("fˈɪʃ.*l[ˈˌ]ɛd.*m[ˈˌ]uː?n", tokenizer.tokenize(text)), text


def test_brackets_in_the_text_are_not_phonemes():
    assert piper_phonemes("[[cat]] [[[dog]]]", "en-us").split() == ["kˈæt", "dˈɑːɡ"]


@pytest.mark.parametrize("tokenizer_class", TOKENIZERS)
def test_the_lexicon_takes_priority(tokenizer_class):
    assert say("Wind the clock", tokenizer_class, lexicon={"wind": "/wˈɪnd/"}).startswith("wˈɪnd")
    assert "ɹˈɛd" in say("Zyx read it yesterday", tokenizer_class, lexicon={"Zyx": "/zˈɪks/"})


def test_characters_and_other_languages_are_untouched():
    assert Tokenizer(language="en-us").tokenize("Close it.") == "close it."
    assert say("Die Mode ist live.", language="de") == piper_phonemes("Die Mode ist live.", "de")


@pytest.mark.parametrize("tokenizer_class", TOKENIZERS)
def test_interjections_are_not_spelled(tokenizer_class):
    spoken = say("Shhh, mm-hmm.", tokenizer_class)
    assert spoken.startswith("ʃʃ")
    assert "ɛ" not in spoken
    assert say("It is in mm.", tokenizer_class) == say(
        "It is in mm.", tokenizer_class, homographs=False
    )


def test_rules_name_only_known_words_and_classes():
    homographs = load_homographs()
    kinds = {homograph.kind.upper() for homograph in homographs.values()}
    source = Path(sys.modules[classify.__module__].__file__).read_text()
    for targets, _, pattern in load_rules():
        assert set(targets) <= {*homographs, *kinds}
        for name in re.findall("[A-Z]{2,}", pattern):
            assert f'"{name}"' in source, pattern


@pytest.mark.parametrize(
    ("resumed", "sound"),
    [
        (None, "z"),
        ({"language": "en-us", "homographs": True}, "z"),
        ({"language": "en-us", "homographs": False}, "s"),
        ({"language": "en-us"}, "s"),  # Earlier releases stored no such key.
    ],
)
def test_a_resumed_run_keeps_its_tokens_and_speaks_by_context(resumed, sound):
    text = "Close the gate."
    config = DataConfig(text=TextSettings(language="en-us", phonemes=True), _resumed_text=resumed)
    tokenizer = choose_tokenizer(config, [text], None)
    assert tokenizer.tokenize(text).startswith(f"klˈoʊ{sound}")

    header = TextFrontend(tokenizer, SymbolTable.from_tokens(set("abc")), [], 100).to_header()
    assert header.get("homographs", False) == (sound == "z")
    assert TextFrontend.from_header(header).tokenizer.tokenize(text).startswith("klˈoʊz")


def test_the_weights_load_only_for_a_homograph():
    script = """
import sys
from lt_tts.text.homographs import choice
choice.mark_homographs("Hello there.")
assert choice._load_weights.cache_info().currsize == 0
choice.mark_homographs("Muscles contract in the cold.")
assert choice._load_weights.cache_info().currsize == 1
assert not {"torch", "sklearn", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
