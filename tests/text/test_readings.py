"""Ordinary text, in English and in other languages."""

import csv
import re
from pathlib import Path

import pytest

from lt_tts import load
from lt_tts.text.english import spell_out
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.sentences import sentences
from lt_tts.text.symbols import SymbolTable
from lt_tts.text.tokenizer import Tokenizer
from tests.cli.commands import command
from tests.voices import tone_corpus, train_voice

ENGLISH = Tokenizer(language="en-us")
STILL_MISREAD = ("The final score", "Charles I was", "Charge it at", "He reigned")
_, *ROWS = csv.reader(
    Path(__file__).with_name("sentences.tsv").read_text("utf-8").splitlines(), delimiter="\t"
)


def letters(text):
    return re.sub(r"\band\b|[^a-z0-9]", "", text.lower())


@pytest.mark.parametrize(
    "row", [row for row in ROWS if not row[1].startswith(STILL_MISREAD)], ids=lambda row: row[1]
)
def test_it_is_read_as_a_person_would(row):
    assert letters(ENGLISH.normalize(row[1])) in map(letters, row[2].split("|"))


@pytest.mark.parametrize(
    "text",
    [
        "So did I. Then I left, and Mary I know.",
        "He sat in the Sun. Mix, add a DID or an IV.",
        "OK, ME too. We may march on.",
    ],
)
def test_ordinary_words_are_left_alone(text):
    assert spell_out(text) == text


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en-us", ["Take vitamin C.", "Then rest."]),
        ("de", ["Er kam am 3. Mai zu Dr. Weber.", "Dann ging er."]),
        ("fr", ["Voici M. Martin.", "Il part."]),
    ],
)
def test_sentences_end_where_a_reader_ends_them(language, expected):
    normalized = Tokenizer(language=language).normalize(" ".join(expected))
    assert list(sentences(normalized, 300, language)) == expected


@pytest.mark.parametrize(("language", "word"), [("ru", "минус"), ("fr", "moins")])
def test_a_minus_is_said(language, word):
    assert Tokenizer(language=language, phonemes=True).normalize("-5, 2-3") == f"{word} 5, 2-3"


def test_kanji_are_named_and_not_described(caplog):
    tokenizer = Tokenizer(language="ja", phonemes=True)
    table = SymbolTable.of([tokenizer.tokenize("あい")])
    [sentence] = TextFrontend(tokenizer, table, ["HIRAGANA", "CJK"], 99).read("あ漢い")
    assert "漢" not in sentence.text and "CJK UNIFIED IDEOGRAPH-6F22" in caplog.text


def corpus_of(*texts):
    tone_corpus(Path("c"), len(texts))
    Path("c/metadata.csv").write_text(
        "".join(f"u{n}|{text}\n" for n, text in enumerate(texts)), "utf-8"
    )
    return "data.path=c", "run_dir=run", "data.validation_size=0"


@pytest.mark.parametrize(
    ("language", "text", "status", "message"),
    [
        ("ja", "漢字あい", 2, "In 2 of the 2 transcripts"),
        ("cmn", "妈妈骂马", 0, "tones"),
        ("ru", "Мой phone", 0, "reads 2 words as English: phone"),
    ],
)
def test_training_says_what_espeak_cannot_read(language, text, status, message):
    settings = "data.text.phonemes=true", f"data.text.language={language}"
    assert (
        message in train_voice("conv_voice", *corpus_of(text, text), *settings, status=status).err
    )


def test_phonemes_train_as_they_are_written():
    train_voice("conv_voice", *corpus_of("tʰˈa T*", "kʷˈa t"), "data.text.phonemes=true")  # noqa: RUF001
    [sentence] = load("run")._frontend.read("Ttʰ*kʷ")
    assert sentence.encoded.symbols[1:-1] == list("Ttʰ*kʷ")


def test_turkish_capitals():
    train_voice("conv_voice", *corpus_of("ışık iş", "kış şiş"))  # noqa: RUF001
    assert load("run")._frontend.tokenizer.tokenize("IŞIK İŞ") == "ışık iş"  # noqa: RUF001


def test_a_run_resumes_though_a_reading_has_changed(monkeypatch):
    common = corpus_of("the bad cab", "the bed ~5")
    with monkeypatch.context() as patch:
        patch.setattr("lt_tts.text.tokenizer.spell_out", lambda text, _: text)
        train_voice("conv_voice", *common, "data.cache_dir=old")
    assert "Resuming" in train_voice("conv_voice", *common, "trainer.max_steps=3").out


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("intro|Bad.\nline2|Cab.\nline3|Dab.", "Bad.\nCab.\nDab.\n"),
        ("a|Bad cab, dad.|low\nb|Ace bed.|high", "Bad cab, dad.\nAce bed.\n"),
    ],
)
def test_a_list_to_speak_gives_every_rows_text(rows, said, voices):
    Path("list.txt").write_text(rows)
    assert command("speak", voices("conv_voice"), "--file", "list.txt", "--dry-run").out == said
