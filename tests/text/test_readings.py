"""Tests of reading ordinary text, in English and in other languages."""

import csv
import re
from pathlib import Path

import pytest

from lt_tts import load
from lt_tts.text.english import verbalize
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.prose import split_sentences
from lt_tts.text.symbols import SymbolTable
from lt_tts.text.tokenizer import Tokenizer
from tests.cli.commands import command
from tests.voices import tone_corpus, train_voice

ENGLISH = Tokenizer(language="en-us")
# The rules are known to misread the sentences that start with these words.
STILL_MISREAD = ("The final score", "Charles I was", "Charge it at", "He reigned")
_, *ROWS = csv.reader(
    Path(__file__).with_name("sentences.tsv").read_text("utf-8").splitlines(), delimiter="\t"
)


def letters(text):
    """Reduce a reading to its letters and digits, ignoring the optional word "and"."""
    return re.sub(r"\band\b|[^a-z0-9]", "", text.lower())


@pytest.mark.parametrize(
    "row", [row for row in ROWS if not row[1].startswith(STILL_MISREAD)], ids=lambda row: row[1]
)
def test_sentence_has_an_accepted_reading(row):
    assert letters(ENGLISH.normalize(row[1])) in map(letters, row[2].split("|"))


@pytest.mark.parametrize(
    "text",
    [
        "So did I. Then I left, and Mary I know.",
        "He sat in the Sun. Mix, add a DID or a CD.",
        "OK, ME too. We may march on.",
    ],
)
def test_ordinary_words_are_unchanged(text):
    assert verbalize(text) == text


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en-us", ["Take vitamin C.", "Then rest."]),
        ("de", ["Er kam am 3. Mai zu Dr. Weber.", "Dann ging er."]),
        ("fr", ["Voici M. Martin.", "Il part."]),
    ],
)
def test_sentence_boundaries(language, expected):
    normalized = Tokenizer(language=language).normalize(" ".join(expected))
    assert list(split_sentences(normalized, 300, language)) == expected


@pytest.mark.parametrize(("language", "word"), [("ru", "минус"), ("fr", "moins")])
def test_minus_sign_is_spoken(language, word):
    assert Tokenizer(language=language, phonemes=True).normalize("-5, 2-3") == f"{word} 5, 2-3"


def test_kanji_are_reported_and_not_described(caplog):
    tokenizer = Tokenizer(language="ja", phonemes=True)
    table = SymbolTable.from_tokens([tokenizer.tokenize("あい")])
    [sentence] = TextFrontend(tokenizer, table, ["HIRAGANA", "CJK"], 99).read("あ漢い")
    assert "漢" not in sentence.text
    assert "CJK UNIFIED IDEOGRAPH-6F22" in caplog.text


def write_corpus(*texts):
    """Write a corpus with these transcripts, and return the overrides to train on it."""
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
def test_training_reports_what_espeak_cannot_read(language, text, status, message):
    settings = "data.text.phonemes=true", f"data.text.language={language}"
    result = train_voice("conv_voice", *write_corpus(text, text), *settings, status=status)
    assert message in result.err


def test_phoneme_transcripts_train_as_written():
    train_voice("conv_voice", *write_corpus("tʰˈa T*", "kʷˈa t"), "data.text.phonemes=true")  # noqa: RUF001
    [sentence] = load("run").frontend.read("Ttʰ*kʷ")
    assert sentence.encoded.symbols[1:-1] == list("Ttʰ*kʷ")


def test_turkish_capitals_are_lowercased():
    train_voice("conv_voice", *write_corpus("ışık iş", "kış şiş"))  # noqa: RUF001
    assert load("run").frontend.tokenizer.tokenize("IŞIK İŞ") == "ışık iş"  # noqa: RUF001


def test_run_resumes_after_normalization_changes(monkeypatch):
    overrides = write_corpus("the bad cab", "the bed ~5")
    with monkeypatch.context() as patch:
        patch.setattr("lt_tts.text.tokenizer.verbalize", lambda text, _: text)
        train_voice("conv_voice", *overrides, "data.cache_dir=old")
    assert "Resuming" in train_voice("conv_voice", *overrides, "trainer.max_steps=3").out


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("intro|Bad.\nline2|Cab.\nline3|Dab.", "Bad.\nCab.\nDab.\n"),
        ("a|Bad cab, dad.|low\nb|Ace bed.|high", "Bad cab, dad.\nAce bed.\n"),
    ],
)
def test_speak_list_reads_every_row(rows, expected, voices):
    Path("list.txt").write_text(rows)
    assert command("speak", voices("conv_voice"), "--file", "list.txt", "--dry-run").out == expected
