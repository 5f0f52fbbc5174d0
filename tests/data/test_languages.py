"""One tokenizer reads the whole corpus, so it must suit all of it, and the voice it starts from."""

from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.data.config import DataConfig
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from lt_tts.data.transcripts import check_languages, choose_tokenizer
from lt_tts.models.vits.tokenizer import PiperTokenizer
from lt_tts.text.tokenizer import Tokenizer
from tests.data.corpora import make
from tests.speech import tone, write
from tests.voices import train_voice

ENGLISH = [each.text for each in read_corpus(DEMO_CORPUS).utterances]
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
# A language for which there is no list of words: 180 made-up ones.
UNLISTED = [" ".join(f"{a}a{b}u" for a in "bdgklmprst") for b in "bcdfghjklmnprstvwz"]
COMMANDS = ["lights on", "die", "open door", "pour tea", "van", "call Des", "la la land"] * 30


def corpus(name, texts, speakers=None):
    speakers = speakers or [name] * len(texts)
    ids = [f"{Path(name).name}{number}" for number in range(len(texts))]
    rows = ["id|speaker|text", *map("|".join, zip(ids, speakers, texts, strict=True))]
    return make(name, *(f"{each}.wav" for each in ids), metadata__csv="\n".join(rows))


def check(*paths, language="en-us", phonemes=True, **settings):
    tokenizer = PiperTokenizer(language=language, phonemes=phonemes)
    check_languages(DataConfig(**settings), read_corpus(*map(Path, paths)), tokenizer)


@pytest.mark.parametrize(
    ("first", "second", "language", "named"),
    [
        (ENGLISH * 20, GERMAN, "en-us", "like German"),
        (ENGLISH, GERMAN, "de", "like English"),
        (["one", "two", "three", "four"] * 9, GERMAN, "en-us", "like German"),
        (GERMAN, FRENCH, "de", "like French"),
        (ENGLISH, UNLISTED, "en-us", "like another language"),
    ],
)
def test_corpora_of_two_languages_are_refused(first, second, language, named):
    paths = corpus("all/a", first), corpus("all/b", second)
    for given in (paths, ["all"]):
        with pytest.raises(UserError, match=named):
            check(*given, language=language)


def test_two_languages_in_one_list_are_refused():
    with pytest.raises(UserError, match="other rows: like German"):
        check(corpus("rows", ENGLISH + GERMAN))
    with pytest.raises(UserError, match="the speaker luc: like French"):
        check(corpus("people", GERMAN + FRENCH, ["uwe"] * 4 + ["luc"] * 4), language="de")


@pytest.mark.parametrize(
    ("first", "second", "language"),
    [
        (ENGLISH[:12], ENGLISH[12:], "en-us"),
        (ENGLISH, COMMANDS, "en-us"),
        (ENGLISH, [*ENGLISH, FRENCH[0]], "en-us"),  # a quotation
        (GERMAN, [*GERMAN, "Er singt the Star of the County Down."], "de"),
        (UNLISTED, UNLISTED, "sw"),
        (ENGLISH, [text.replace("u", "\u0443") for text in UNLISTED], "hi"),  # espeak-ng switches
    ],
)
def test_ordinary_corpora_are_accepted(first, second, language):
    assert check(corpus("a", first), corpus("b", second), language=language) is None


def test_characters_are_refused_only_where_numbers_would_be_misread():
    english = corpus("english", ENGLISH)
    check(english, corpus("words", GERMAN), phonemes=False)
    with pytest.raises(UserError, match="in English, also in 'Es ist 3 Uhr"):
        check(english, corpus("digits", [*GERMAN, "Es ist 3 Uhr."]), phonemes=False)


def test_training_is_refused():
    for name in corpus("german", GERMAN).glob("*.wav"):
        write(name, tone(200, 3, 16_000), 16_000)
    paths = f"data.path=[{DEMO_CORPUS},german]"
    err = train_voice("conv_voice", paths, "data.text.phonemes=true", status=2).err
    assert "more than one language" in err and "pronounced as en-us" in err


@pytest.mark.parametrize("settings", [{"_resumed_text": {"language": "en"}}, {"max_left_out": 1}])
def test_a_resumed_or_permissive_run_is_warned(settings, caplog):
    check(DEMO_CORPUS, corpus("german", GERMAN), **settings)
    assert "more than one language" in caplog.text


def test_the_bases_language_is_not_assumed_of_a_corpus_in_another():
    base = PiperTokenizer(language="de", phonemes=True)
    assert choose_tokenizer(DataConfig(), GERMAN, base).language == "de"
    with pytest.raises(UserError, match=r"Set data\.text\.language"):
        choose_tokenizer(DataConfig(), FRENCH, base)


def test_a_new_lexicon_entry_replaces_an_inherited_one_in_any_letter_case():
    Path("words.txt").write_text("siobhan|shivawn\n")
    earlier = Tokenizer(language="en-us", lexicon={"Siobhan": "see oban"})
    config = DataConfig(text={"lexicon": "words.txt"})
    assert choose_tokenizer(config, ["It is the one."], earlier).lexicon == {"siobhan": "shivawn"}
    with pytest.raises(UserError, match="would have no effect"):
        choose_tokenizer(config, ["h\u0259l\u02c8o\u028a"], None)
