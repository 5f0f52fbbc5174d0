"""Tests that a corpus's languages suit the one tokenizer that reads all of it."""

from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.data.config import DataConfig
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.data.transcripts import check_languages, choose_tokenizer
from lt_tts.models.vits.tokenizer import PiperTokenizer
from lt_tts.text.tokenizer import Tokenizer
from tests.data.corpora import make_folder
from tests.speech import tone, write
from tests.voices import train_voice

ENGLISH = [utterance.text for utterance in read_corpus(DEMO_CORPUS).utterances]
GERMAN = [
    "Die Fähre war schon weg, und wir standen im Regen.",
    "Ich habe den Schlüssel nicht auf dem Tisch gefunden.",
    "Das ist eine Frage, die sich jeder stellt.",
    "Sie kommt morgen mit dem Zug aus Bremen.",
]
FRENCH = [
    "Le bateau est parti avant le lever du soleil.",
    "Je ne trouve pas la clé dans cette maison.",
    "Nous avons une question pour vous et les enfants.",
    "Elle arrive demain avec le train de Lyon.",
]
# These 180 invented words stand for a language that has no word list.
UNLISTED = [" ".join(f"{a}a{b}u" for a in "bdgklmprst") for b in "bcdfghjklmnprstvwz"]
COMMANDS = ["lights on", "die", "open door", "pour tea", "van", "call Des", "la la land"] * 30


def make_corpus(name, texts, speakers=None):
    """Write a corpus with empty audio files. By default, its one speaker has its name."""
    speakers = speakers or [name] * len(texts)
    ids = [f"{Path(name).name}{number}" for number in range(len(texts))]
    rows = ["id|speaker|text", *map("|".join, zip(ids, speakers, texts, strict=True))]
    return make_folder(
        name, *(f"{utterance_id}.wav" for utterance_id in ids), metadata__csv="\n".join(rows)
    )


def check(*paths, language="en-us", phonemes=True, **settings):
    tokenizer = PiperTokenizer(language=language, phonemes=phonemes)
    check_languages(DataConfig(**settings), read_corpus(*map(Path, paths)), tokenizer)


@pytest.mark.parametrize(
    ("first", "second", "language", "message"),
    [
        (ENGLISH * 20, GERMAN, "en-us", "like German"),
        (ENGLISH, GERMAN, "de", "like English"),
        (["one", "two", "three", "four"] * 9, GERMAN, "en-us", "like German"),
        (GERMAN, FRENCH, "de", "like French"),
        (ENGLISH, UNLISTED, "en-us", "like another language"),
    ],
)
def test_corpora_in_two_languages_are_rejected(first, second, language, message):
    paths = make_corpus("all/a", first), make_corpus("all/b", second)
    for arguments in (paths, ["all"]):
        with pytest.raises(UserError, match=message):
            check(*arguments, language=language)


def test_two_languages_in_one_list_are_rejected():
    with pytest.raises(UserError, match="other rows: looks like German"):
        check(make_corpus("rows", ENGLISH + GERMAN))
    with pytest.raises(UserError, match="the speaker luc: looks like French"):
        check(make_corpus("people", GERMAN + FRENCH, ["uwe"] * 4 + ["luc"] * 4), language="de")


@pytest.mark.parametrize(
    ("first", "second", "language"),
    [
        (ENGLISH[:12], ENGLISH[12:], "en-us"),
        (ENGLISH, COMMANDS, "en-us"),
        # A single quotation is not a second language.
        (ENGLISH, [*ENGLISH, FRENCH[0]], "en-us"),
        (GERMAN, [*GERMAN, "Er singt the Star of the County Down."], "de"),
        (UNLISTED, UNLISTED, "sw"),
        # For Hindi, espeak-ng reads English words as English.
        (ENGLISH, [text.replace("u", "\u0443") for text in UNLISTED], "hi"),
    ],
)
def test_ordinary_corpora_are_accepted(first, second, language):
    assert check(make_corpus("a", first), make_corpus("b", second), language=language) is None


def test_character_input_is_rejected_only_if_numbers_would_be_misread():
    english = make_corpus("english", ENGLISH)
    check(english, make_corpus("words", GERMAN), phonemes=False)
    with pytest.raises(UserError, match="in English, including those in 'Es ist 3 Uhr"):
        check(english, make_corpus("digits", [*GERMAN, "Es ist 3 Uhr."]), phonemes=False)


def test_training_on_two_languages_is_rejected():
    for name in make_corpus("german", GERMAN).glob("*.wav"):
        write(name, tone(200, 3, 16_000), 16_000)
    paths = f"data.path=[{DEMO_CORPUS},german]"
    err = train_voice("conv_voice", paths, "data.text.phonemes=true", status=2).err
    assert "more than one language" in err
    assert "pronounced as en-us" in err


@pytest.mark.parametrize("settings", [{"_resumed_text": {"language": "en"}}, {"max_left_out": 1}])
def test_resumed_or_permissive_run_only_gets_a_warning(settings, caplog):
    check(DEMO_CORPUS, make_corpus("german", GERMAN), **settings)
    assert "more than one language" in caplog.text


def test_base_language_is_not_inherited_by_a_corpus_in_another_language():
    base = PiperTokenizer(language="de", phonemes=True)
    assert choose_tokenizer(DataConfig(), GERMAN, base).language == "de"
    with pytest.raises(UserError, match=r"Set data\.text\.language"):
        choose_tokenizer(DataConfig(), FRENCH, base)


def test_new_lexicon_entry_replaces_inherited_entry_in_any_letter_case():
    Path("words.txt").write_text("siobhan|shivawn\n")
    inherited = Tokenizer(language="en-us", lexicon={"Siobhan": "see oban"})
    config = DataConfig(text={"lexicon": "words.txt"})
    assert choose_tokenizer(config, ["It is the one."], inherited).lexicon == {"siobhan": "shivawn"}
    with pytest.raises(UserError, match="would have no effect"):
        choose_tokenizer(config, ["h\u0259l\u02c8o\u028a"], None)
