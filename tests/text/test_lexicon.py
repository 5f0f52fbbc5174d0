"""Tests of reading and applying pronunciation lexicons."""

from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.models.vits.tokenizer import PiperTokenizer
from lt_tts.text.lexicon import read_lexicon
from lt_tts.text.tokenizer import Tokenizer
from tests.cli.commands import command
from tests.text.test_frontend import frontend, read
from tests.voices import train_voice

ENTRIES = {"Siobhan": "shivawn", "C#": "see sharp", "Nguyen": "/wen/", "Smith, J": "smith"}


@pytest.mark.parametrize(
    "content",
    [
        "word|respelling\nSiobhan|shivawn  # Irish | name\nC#|see sharp\n"
        "# a|b\nNguyen | /wen/#x\nSmith, J|smith // no\n",
        '"Siobhan|shivawn"\n"# a, b"\n"C#"|"see sharp"\nNguyen|/wen/|\nSmith, J|smith',
        '\ufeffWord,Pronunciation\r\nSiobhan, shivawn # Irish, a name\r\n,\r\nC#,"see sharp"\r\n'
        'Nguyen,/wen/,# x\r\n"Smith, J",smith\r\n',
        "respelling|word\nshivawn # Irish|Siobhan\nsee sharp|C#\n/wen/|Nguyen\nsmith|Smith, J",
        "sep=;\nSiobhan;shivawn;\nC#;see sharp;\nNguyen;/wen/;\nSmith, J;smith;\n;;\n",
        "Notes\tHow to say it\tTerm\n\tshivawn\tSiobhan\nmusic\tsee sharp\tC#\n"
        "\t/wen/\tNguyen\n\tsmith\tSmith, J\n",
    ],
)
def test_file_variants_give_the_same_entries(content):
    Path("words.csv").write_bytes(content.encode())
    assert read_lexicon("words.csv") == ENTRIES


def test_entries_that_resemble_comments_or_headers_are_kept():
    Path("words.txt").write_text('word|wurd\n"#MeToo"|me too\nRoom #A|the #1 room\nF#m|F# minor')
    assert read_lexicon("words.txt") == {
        "word": "wurd",
        "#MeToo": "me too",
        "Room #A": "the #1 room",
        "F#m": "F# minor",
    }


def test_entries_match_whole_words_and_respect_case():
    entries = {
        "siobhan": "shivawn",
        "US": "you ess",
        "New York": "noo yawk",
        "C++": "see plus plus",
    }
    spoken = Tokenizer(lexicon=entries | {".NET": "dot net"}).normalize(
        "Siobhan's US, us; SIOBHAN in New  York, New Yorker, C++ and .NET, Siobhans"
    )
    assert (
        spoken == "Shivawn's You ess, us; Shivawn in Noo yawk, New Yorker, "
        "See plus plus and dot net, Siobhans"
    )


def test_new_lexicon_overrides_stored_one_in_any_case():
    reader = frontend(lexicon={"Siobhan": "old", "Lee": "kept"}).with_lexicon({"siobhan": "new"})
    assert read(reader, "Siobhan, Lee") == ["new, kept"]
    with pytest.raises(UserError, match="cannot use a lexicon"):
        frontend(language=None, as_written=True).with_lexicon({"a": "b"})


@pytest.mark.parametrize("tokenizer_class", [Tokenizer, PiperTokenizer])
def test_lexicon_phonemes_are_kept_as_written(tokenizer_class):
    tokenizer = tokenizer_class(language="en-us", phonemes=True, lexicon={"Nguyen": "/wʰen/"})
    tokens = tokenizer.tokenize(tokenizer.normalize("Go, Nguyen². Nguyen's 2"))
    assert tokens == "ɡˈoʊ, wʰen. wʰenz tˈuː"  # noqa: RUF001
    with pytest.raises(UserError, match="reads characters"):
        tokenizer_class(lexicon=tokenizer.lexicon)


@pytest.mark.parametrize("rows", ["a b", "a,b,c", "a|# b", "a|", "a|/b", "a|b|c", "a|b\na|c"])
def test_invalid_row_is_reported_with_its_line(rows):
    Path("words.txt").write_text(f"# mine\n{rows}")
    with pytest.raises(UserError, match=r"words\.txt:[23]: "):
        read_lexicon("words.txt")


def test_voice_keeps_its_training_lexicon(tones):
    Path("words.txt").write_text("xyz|bad\n")
    overrides = f"data.path={tones}", "run_dir=run", "data.text.lexicon=words.txt"
    train_voice("conv_voice", *overrides)
    Path("words.txt").write_text("xyz|cab\n")
    assert "data.text.lexicon" in train_voice("conv_voice", *overrides, status=2).err
    assert command("speak", "run", "xyz", "--dry-run").out == "bad\n"
    assert command("speak", "run", "xyz", "--dry-run", "--lexicon", "words.txt").out == "cab\n"


@pytest.mark.parametrize(
    ("stored", "spoken"),
    [
        ({"word": "respelling", "xyz": "bad # a note"}, "word bad\n"),
        ({"word": "respelling"}, "word xyz\n"),
    ],
)
def test_run_with_stored_header_and_comments_resumes(stored, spoken, tones, monkeypatch):
    Path("words.txt").write_text("\n".join(map("|".join, stored.items())))
    overrides = f"data.path={tones}", "run_dir=run", "data.text.lexicon=words.txt"
    with monkeypatch.context() as patch:
        patch.setattr("lt_tts.data.transcripts.read_lexicon", lambda _: stored)
        train_voice("conv_voice", *overrides)
    assert command("speak", "run", "word xyz", "--dry-run").out == spoken
    assert "Resuming" in train_voice("conv_voice", *overrides, "trainer.max_steps=3").out
