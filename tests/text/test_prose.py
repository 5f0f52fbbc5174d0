"""Tests of splitting plain text and Markdown into paragraphs."""

import io
import random
import re
from pathlib import Path

import pytest
import soundfile

from lt_tts import load
from lt_tts.preparing.transcript import read_transcript
from lt_tts.text.markdown import markdown_paragraphs
from lt_tts.text.prose import plain_paragraphs
from tests.cli.commands import command
from tests.text.test_frontend import frontend
from tests.voices import recognize_tones


def texts(paragraphs):
    return [paragraph.text for paragraph in paragraphs]


@pytest.mark.parametrize("paragraphs", [plain_paragraphs, markdown_paragraphs])
@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("The **red** door, _ajar_.", ["The red door, ajar."]),
        ("## Two\n\nOne\nline.\n\n* * *\n\nBye~", ["Two.", "One line.", "Bye"]),
        ("Title\n=====\n    Indented.\n\n\tAgain.", ["Title.", "Indented.", "Again."]),
        ("- a\n- b\n\n> c", ["a", "b", "c"]),
        ("42.", ["42."]),
        ("\x1b[1;32mAll\x1b[0m passed", ["All passed"]),
        ("2**3 and 2**4", ["2^3 and 2^4"]),
        ("It was\n1984. Don`t go.", ["It was 1984. Don't go."]),
        ("5*3*2, ~5, x < y > z, C#, a_b", ["5 \u00d7 3 \u00d7 2, ~5, x < y > z, C#, a_b"]),
        ("| a | b |\n|-|-|\n| c | d | e |", ["a", "b", "c", "d", "e"]),
        (f"Title\n{'word ' * 30}", ["Title", " ".join(["word"] * 30)]),
        ("One.\n\n~~~\n\nTwo.", ["One.", "Two."]),
        ("One.\n~~~\nTwo.\n~~~\nThree.", ["One.", "Two.", "Three."]),
        ("~~~ Part Two ~~~\n\nOne.\n\n~~~\nTwo.", ["Part Two", "One.", "Two."]),
        ("One.\n```\nTwo (or x=3).", ["One.", "Two (or x=3)."]),
        ("```\nRoses are red.\n```", ["Roses are red."]),
        ("[Anna]: Ready?\n\n[Anna]: Yes, go.", ["[Anna]: Ready?", "[Anna]: Yes, go."]),
        ("[Anna]: #winning", ["[Anna]: #winning"]),
        ("He [sic](really) left.", ["He [sic](really) left."]),
        ("She said <i am here>, <b>, <sigh>.", ["She said <i am here>, <b>, <sigh>."]),
        ("---\nNote: it rained.\n---\nGo.", ["Note: it rained.", "Go."]),
        ("Type [^abc] or <!-- this", ["Type [^abc] or <!-- this"]),
    ],
)
def test_markup_is_removed_and_words_are_kept(paragraphs, written, read, caplog):
    assert texts(paragraphs(written)) == read
    assert not caplog.text


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("3. c\n4. d\n5. - e", ["3, c", "4, d", "5, e"]),
        ("See [this](http://a.b)![a cat](c.png).[^1]\n\n[^1]: Note", ["See this."]),
        ("See [this][1] and [it].\n\n[1]: a.md\n[it]: https://a.b", ["See this and it."]),
        ("<!--\nno\n\nno\n-->\n> Hi <em>you</em><!-- no -->", ["Hi you"]),
        ('<p align="center">a<br>b <img src="c.png"> `<em>`</p>', ["a b <em>"]),
        ("10<sup>3</sup>", ["10³"]),
        ("```text\nSee [this](a.md).\n```", ["See this."]),
        (f"{'>' * 200} deep\n\nend", ["deep", "end"]),
    ],
)
def test_markdown_is_read_as_rendered(written, read, caplog):
    assert texts(markdown_paragraphs(written)) == read
    assert not caplog.text


@pytest.mark.parametrize(
    ("skipped", "warning"),
    [
        ("--- \ntitle: A\ntags:\n  - b\n--- ", "front matter on lines 1 to 5"),
        ("\n```python\nimport os\n```", "code on line 2"),
        ("~~~sh\nls\n~~~", "code on line 1"),
        ("```\nx = f(1)\n```", "code on line 1"),
    ],
)
def test_skipped_markdown_is_reported(skipped, warning, caplog):
    assert texts(markdown_paragraphs(f"{skipped}\nGo.")) == ["Go."]
    assert warning in caplog.text


WORDS = ["a", "i", "b", "em", "title", "python", "anna", "ready", "here", "fox"]
MARKS = [
    *"*_~`#>-+=|[]()<>!?:;.\\&^{}\"'",
    "\n",
    "\n",
    "\n\n",
    "\r\n",
    "\n    ",
    "\t",
    "\f",
    "\n~~~\n",
    "\n```",
    "\n---\n",
    "\n[",
    "]: ",
    "](",
    "![",
    "[^",
    "</",
    "<!--",
    "-->",
    "\n|-|-|\n",
    "\n# ",
    "\n- ",
    "\n> ",
]


def test_every_word_of_plain_text_is_spoken_in_order():
    rng = random.Random(0)
    reader = frontend(language=None)
    separators = MARKS + [" "] * 20
    for _ in range(1500):
        words = rng.choices(WORDS, k=rng.randint(1, 12))
        text = ""
        for word in words:
            gap = "".join(rng.choices(separators, k=rng.randint(1, 3)))
            text += gap + word
        spoken = " ".join(sentence.text for sentence in reader.read(text))
        assert re.findall("[a-z]+", spoken) == words, text


def test_markdown_needs_its_suffix_or_flag(voices, monkeypatch):
    text = "[bad](cab.de)"
    model = voices("conv_voice")
    for name in ("a.txt", "a.MD"):
        Path(name).write_text(text)
    Path("list.csv").write_text(f"one|{text}\n")

    def spoken_words(*arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return re.findall("bad|cab", command("speak", model, *arguments, "--dry-run").out)

    for source in ([text], ["-"], ["--text-file", "a.txt"], ["--file", "list.csv"]):
        assert spoken_words(*source) == ["bad", "cab"]
        assert spoken_words(*source, "--markdown") == ["bad"]
    assert spoken_words("--text-file", "a.MD") == ["bad"]
    assert spoken_words("--text-file", "a.MD", "--no-markdown") == ["bad", "cab"]
    assert [read_transcript(Path(name)) for name in ("a.txt", "a.MD")] == [text, "bad"]

    voice = load(model)
    assert "cab" in recognize_tones(voice.speak(text, speaker="low"))
    assert recognize_tones(voice.speak(text, speaker="low", markdown=True)) == "bad"
    command("speak", model, "--text-file", "a.MD", "-o", "a.wav", "--speaker", "low")
    command("speak", model, "--file", "list.csv", "--markdown", "-o", "out", "--speaker", "low")
    assert [recognize_tones(soundfile.read(name)[0]) for name in ("a.wav", "out/one.wav")] == [
        "bad"
    ] * 2


def test_chapter_has_longer_pauses_and_is_decoded_like_any_text(voices, monkeypatch):
    voice = load(voices("conv_voice"))
    speak = ["speak", voices("conv_voice"), "--speaker", "low"]
    sentence, paragraph, heading = (
        len(voice.speak(text, speaker="low")) for text in ("Ab. Cd.", "Ab.\n\nCd.", "# Ab\nCd.")
    )
    assert [paragraph - sentence, heading - sentence] == [4000, 8000]
    Path("chapter.md").write_bytes("# B\u00e9d\r\n\r\n*cab*".encode("utf-8-sig"))
    command(*speak, "--text-file", "chapter.md", "-o", "book.flac")
    assert recognize_tones(soundfile.read("book.flac")[0]) == "bedcab"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("B\u00e9d. Cab".encode("utf-16"))))
    assert command(*speak, "-", "--dry-run").out == "B\u00e9d.\nCab\n"
    assert "--text-file" in command(*speak, "chapter.md", "-o", "a.wav", status=2).err
    Path("long.txt").write_bytes(b"a\n" * 4_000_001)
    assert "limit" in command(*speak, "--text-file", "long.txt", "-o", "a.wav", status=2).err
