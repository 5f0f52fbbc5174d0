import io
from pathlib import Path

import pytest
import soundfile

from lt_tts import UserError, load
from lt_tts.text.lexicon import read_lexicon
from lt_tts.text.piper import PiperTokenizer
from lt_tts.text.prose import paragraphs
from lt_tts.text.tokenizer import Tokenizer
from tests.cli.commands import command
from tests.voices import heard, train_voice


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("The **red** door, _ajar_.", ["The red door, ajar."]),
        ("## Two\n\nOne\nline.\n\n* * *\n\nBye~", ["Two.", "One line.", "Bye"]),
        ("Title\n=====\n    Indented.", ["Title.", "Indented."]),
        ("- a\n- b\n\n3. c\n4. d", ["a", "b", "3, c", "4, d"]),
        ("42.", ["42."]),
        ("See [this](http://a.b)![a cat](c.png).[^1]", ["See this."]),
        ("---\ntitle: A\n---\n> Hi <em>you</em><!-- no -->\n```\nx\n```", ["Hi you"]),
        ("5*3*2, ~5, x < y > z, C#, a_b", ["5 \u00d7 3 \u00d7 2, ~5, x < y > z, C#, a_b"]),
        ("| a | b |\n|-|-|\n| c | d |", ["a", "b", "c", "d"]),
        (f"Title\n{'word ' * 30}", ["Title", " ".join(["word"] * 30)]),
    ],
)
def test_markup_is_not_read(written, read):
    assert [" ".join(each.text.split()) for each in paragraphs(written)] == read


def test_a_chapter_has_longer_pauses_and_is_decoded_like_any_text(voices, monkeypatch):
    voice, speak = load(voices("conv_voice")), ["speak", voices("conv_voice"), "--speaker", "low"]
    sentence, paragraph, heading = (
        len(voice.speak(text, speaker="low")) for text in ("Ab. Cd.", "Ab.\n\nCd.", "# Ab\nCd.")
    )
    assert [paragraph - sentence, heading - sentence] == [4000, 8000]
    Path("chapter.md").write_bytes("# B\u00e9d\r\n\r\n*cab*".encode("cp1252"))
    command(*speak, "--text-file", "chapter.md", "-o", "book.flac")
    assert heard(soundfile.read("book.flac")[0]) == "bedcab"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("B\u00e9d. Cab".encode("utf-16"))))
    assert command(*speak, "-", "--dry-run").out == "B\u00e9d.\nCab\n"
    assert "--text-file" in command(*speak, "chapter.md", "-o", "a.wav", status=2).err
    Path("long.txt").write_bytes(b"a\n" * 4_000_001)
    assert "limit" in command(*speak, "--text-file", "long.txt", "-o", "a.wav", status=2).err


def test_a_lexicon_matches_whole_words_by_its_own_case():
    entries = {
        "siobhan": "shivawn",
        "US": "you ess",
        "New York": "noo yawk",
        "C++": "see plus plus",
    }
    said = Tokenizer(lexicon=entries | {".NET": "dot net"}).normalize(
        "Siobhan's US, us; SIOBHAN in New  York, New Yorker, C++ and .NET, Siobhans"
    )
    assert (
        said == "Shivawn's You ess, us; Shivawn in Noo yawk, New Yorker, "
        "See plus plus and dot net, Siobhans"
    )


@pytest.mark.parametrize("kind", [Tokenizer, PiperTokenizer])
def test_a_lexicons_phonemes_are_kept_as_written(kind):
    tokenizer = kind(language="en-us", phonemes=True, lexicon={"Nguyen": "/wʰen/"})
    tokens = tokenizer.tokenize(tokenizer.normalize("Go, Nguyen. Nguyen's 2"))
    assert tokens == "ɡˈoʊ, wʰen. wʰenz tˈuː"  # noqa: RUF001
    with pytest.raises(UserError, match="reads characters"):
        kind(lexicon=tokenizer.lexicon)


@pytest.mark.parametrize("rows", ["a,b", "a|", "a|/b", "a|b|c", "a|b\na|c"])
def test_a_bad_row_is_named(rows):
    Path("words.txt").write_text(f"# mine\n{rows}")
    with pytest.raises(UserError, match=r"words\.txt:[23]: "):
        read_lexicon("words.txt")


def test_training_reads_by_the_lexicon_and_the_voice_keeps_it(tones):
    Path("words.txt").write_text("xyz|bad\n")
    common = f"data.path={tones}", "run_dir=run", "data.text.lexicon=words.txt"
    train_voice("conv_voice", *common)
    Path("words.txt").write_text("xyz|cab\n")
    assert "data.text.lexicon" in train_voice("conv_voice", *common, status=2).err
    assert command("speak", "run", "xyz", "--dry-run").out == "bad\n"
    assert command("speak", "run", "xyz", "--dry-run", "--lexicon", "words.txt").out == "cab\n"
