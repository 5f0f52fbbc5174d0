"""Tests of reading the notation of books, sensors and chat replies. Readings are model-labelled."""

import random
import re
import subprocess
import sys

import pytest

from lt_tts.text.espeak import piper_phonemes
from lt_tts.text.footnotes import count_footnotes
from lt_tts.text.markdown import markdown_paragraphs
from lt_tts.text.notation import rewrite_notation
from lt_tts.text.prose import HEADING_PAUSE, plain_paragraphs
from lt_tts.text.tokenizer import Tokenizer

ENGLISH = Tokenizer(language="en-us")
TAG = "\U00100000"
both_formats = pytest.mark.parametrize("split", [plain_paragraphs, markdown_paragraphs])

READINGS = {
    "ellipses": [
        ("Well... no . . . never…", "Well, no, never."),
        ('"I only…" he began.... Rain fell.', '"I only," he began. Rain fell.'),
        ("…and you mean...?", "and you mean?"),
        ("It rose [...] by...5 kg", "It rose, by, five kilograms"),
        ("1, 2, ..., 9", "one, two, and so on, nine"),
    ],
    "units": [
        ("It pulls 3 A in seat 3 A.", "It pulls three amps in seat three A."),
        ("a 13A fuse", "a thirteen amp fuse"),
        ("Flat 13A", "Flat thirteen A"),
        ("at 77 K on a 4K screen", "at seventy seven kelvin on a four K screen"),
        ("He earns 50 K a year.", "He earns fifty K a year."),
        ("12 in (30 cm), 3 in 10", "twelve inches (thirty centimeters), three in ten"),
        ("30s left in the 30s", "thirty seconds left in the thirties"),
        ("1 lx, 2 inHg", "one lux, two inches of mercury"),
        ("7 L/100km", "seven liters per one hundred kilometers"),
        ("5 BTU/(h⋅ft²)", "five B-T-U per hour per square foot"),
        ("8 bit/s, 8-bit", "eight bits per second, eight-bit"),
    ],
    "timestamps": [
        ("2031-04-09T17:20. Go", "April ninth, twenty thirty one, five twenty P-M. Go"),
        ("2031-04-09 00:00:00", "April ninth, twenty thirty one, twelve A-M"),
        ("20310409T081500Z", "April ninth, twenty thirty one, eight fifteen UTC"),
        (
            "2031-04-09T08:00-03:30",
            "April ninth, twenty thirty one, eight o'clock UTC minus three thirty",
        ),
        ("2031-04-09 08:00-09:00", "April ninth, twenty thirty one eight o'clock to nine o'clock"),
        ("9 PM. Rain at 5 p.m. Friday", "nine P-M. Rain at five P-M Friday"),
        ("at 21:15:01", "at nine fifteen P-M and one second"),
        ("in 21:15:01", "in twenty one hours fifteen minutes and one second"),
    ],
    "menus": [
        ("Open **Tools** > Save As... > PDF.", "Open Tools, Save As, PDF."),
        ("Edit -> Undo, View \u203a Zoom", "Edit, Undo, View, Zoom"),
        ("Radio > Pair, cats > dogs", "Radio, Pair, cats more than dogs"),
        ("Oslo → Bergen", "Oslo to Bergen"),
        ("It went 5 → 8.", "It went five to eight."),
        ("Open it if Heat > Limit.", "Open it if Heat more than Limit."),
        ("Choose x > 3.", "Choose x more than three."),
        ("Use the → key.", "Use the → key."),
    ],
    "formulas": [
        ("$5 for $n$ and $6. Pay 7$", "five dollars for n and six dollars. Pay seven dollars"),
        (r"\(x_{i} * y_{i} \le 2m\)", "x sub i times y sub i is less than or equal to two m"),
        ("So\n$$\n- \\frac{n + 1}{k}\n$$", "So minus n plus one, over k"),
        (r"$f(x) = 2(x - 1)^3$", "f of (x) equals two times (x minus one) cubed"),
        (r"$\sum_{k=1}^n k!$", "the sum from k equals one to n of k factorial"),
        (r"$3\,\text{m/s}^2$, the $n$-th", "three meters per second squared, the nth"),
        (r"$\unheard{x}$", "unheard x"),
    ],
    "hyphens": [
        ("a moun-\ntain in Wash-\r\n ington", "a mountain in Washington"),
        ("a well-\nknown Anglo-\nSaxon col-\nour", "a well-known Anglo-Saxon colour"),
        ("a thou-\nsand pre-\nand post-war", "a thousand pre- and post-war"),
        ("a son-in-\nlaw, a car\u00ad\npet", "a son-in-law, a carpet"),
        ("ella quiere can-\ntar canciones", "ella quiere cantar canciones"),
    ],
    "capitals": [
        ("GIVE IT TO US. I AM THE US NAVY.", "Give it to us. I am the US navy."),
        ("NONE OF US WANTS IT", "None of us wants it"),
        ("IT was late.", "It was late."),
        ("WHO LED NASA AND THE FBI?", "Who led NASA and the FBI?"),
        ("DR. LEE MET HENRY VIII", "Doctor Lee met Henry the eighth"),
        ("much TOO far for the IT desk", "much too far for the IT desk"),
        ("CALL AT&T AT NOON, CO₂", "Call A-T and T at noon, C-O two"),
        ("US 15/US 9, a USB LED", "US fifteen/US nine, a USB LED"),
    ],
    "headings": [
        ("IV. Winter\n\n## XII\n\nI. The Sea", "Four. Winter Twelve. One. The Sea"),
        ("# I\n\nGo.\n\nV\n\nStop.", "One. Go. Five. Stop."),
        ("# H\n\nHat\n\n# I\n\nInk", "H. Hat I. Ink"),
        ("I. M. Pei\n\nV. Lee wrote it.", "I M Pei V Lee wrote it."),
        ("Chapter 07, scene iii, agent 007", "Chapter seven, scene three, agent zero zero seven"),
        ("parts II and III, an IV drip", "parts two and three, an I-V drip"),
    ],
    "footnotes": [
        ("The town[4] fell.[a][note 2] So did we [5].", "The town fell. So did we."),
        ("It may be so.[citation needed] Go.[7]: 45 Stop.", "It may be so. Go. Stop."),
        ("Rome⁽¹⁾ fell.ᵃ Go. ² Stop.[iv]", "Rome fell. Go. Stop."),
        ("a[3], the rule[s], see [3].", "a(three), the rule(s), see (three)."),
    ],
}


def read(text, split=plain_paragraphs):
    paragraphs = split(text)
    return " ".join(ENGLISH.normalize(rewrite_notation(part.text, True)) for part in paragraphs)


@both_formats
@pytest.mark.parametrize("kind", READINGS)
def test_notation_is_read(kind, split):
    spoken = [(written, read(written, split)) for written, _ in READINGS[kind]]
    assert spoken == READINGS[kind]


@pytest.mark.parametrize(
    ("written", "equivalent"),
    [
        ("TELL US ABOUT IT", "Tell us about it"),
        ("It was much TOO far", "It was much too far"),
        ("II. Winter", "Two. Winter"),
        ("Well... no", "Well, no"),
    ],
)
def test_phonemes_are_those_of_the_plain_words(written, equivalent):
    expected = piper_phonemes(equivalent, "en-us")
    assert piper_phonemes(written, "en-us") != expected
    assert piper_phonemes(read(written), "en-us") == expected


@pytest.mark.parametrize("written", ["Then $a + b$ grows.", "Then $a$ grows."])
def test_variable_is_not_read_as_the_article(written):
    assert "e\u026a" in piper_phonemes(read(written), "en-us")


def test_other_languages_get_no_english_words():
    text = rewrite_notation(r"IV. Na ja... Datei > Export > PDF, $x \le 2 - y$", is_english=False)
    assert text == "IV. Na ja, Datei, Export, PDF, x ≤ 2 \u2212 y"


def test_ellipses_can_be_kept():
    assert rewrite_notation("Well… $x$...", True, keep_ellipses=True) == "Well… x..."


def test_transcripts_keep_their_punctuation():
    assert ENGLISH.normalize("Well... no") == "Well... no"


def test_chapter_line_is_a_heading():
    heading, first = plain_paragraphs("Chapter 2\nIt rained.")
    assert (heading.text, first.text, first.pause) == ("Chapter 2.", "It rained.", HEADING_PAUSE)


@pytest.mark.parametrize(
    ("text", "markdown", "spoken", "count"),
    [
        ("Go.² Stop.[1][2] Add 2² and a[3].", False, "Go. Stop. Add two squared and a(three).", 3),
        ("Go[^a]: now[^a].\n\n[^a]: One\ntwo.\n\n    Three.\n\nEnd.", True, "Go: now. End.", 1),
        ("Go.^[A note.] Stop [[1]](https://a.org).<sup>2</sup>", True, "Go. Stop.", 3),
        ("Type `word[3]` or [^abc].", True, "Type word(three) or (^abc).", 0),
    ],
)
def test_footnotes_are_counted_as_they_are_skipped(text, markdown, spoken, count):
    assert read(text, markdown_paragraphs if markdown else plain_paragraphs) == spoken
    assert count_footnotes(text, markdown) == count


@both_formats
@pytest.mark.parametrize("text", ["Dear <your name>,", "a <b and c> d", "if a <b x=1> d"])
def test_angle_brackets_that_are_not_html_are_kept(text, split):
    assert [paragraph.text for paragraph in split(text)] == [text]


@both_formats
def test_placeholders_do_not_hide_markup(split):
    paragraphs = split(f"{TAG}# IV. Go{TAG}\n\n{TAG}- a **{TAG}b{TAG}** c")
    texts = [rewrite_notation(paragraph.text, True) for paragraph in paragraphs]
    assert texts == [f"{TAG}Four. Go.{TAG}", f"{TAG}a {TAG}b{TAG} c"]


@both_formats
def test_random_notation_loses_no_word_or_placeholder(split):
    rng = random.Random(0)
    marks = [*"$$$>→….{}^_|()  ", "...", "\\(", "\\)", "\\frac ", "\\sqrt ", "-\n", "\n", "9", TAG]
    for _ in range(300):
        words = rng.choices(["lamp", "Moon", "RAIN"], k=rng.randint(1, 6))
        text = "".join(f"{''.join(rng.choices(marks, k=3))} {word} " for word in words)
        spoken = read(text, split)
        assert re.findall("lamp|moon|rain", re.sub("[ -]", "", spoken.lower())) == [
            word.lower() for word in words
        ], text
        assert spoken.count(TAG) == text.count(TAG), text


def test_ordinary_text_needs_no_heavy_import():
    program = (
        "import sys; from lt_tts.text import notation, prose; "
        "notation.rewrite_notation(prose.plain_paragraphs('A well-known\\ntune.')[0].text, True); "
        "print({'torch', 'numpy', 'spellchecker', 'markdown_it'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
