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
def test_each_way_of_saving_gives_the_same_entries(content):
    Path("words.csv").write_bytes(content.encode())
    assert read_lexicon("words.csv") == ENTRIES


def test_entries_that_resemble_comments_or_a_header_are_kept():
    Path("words.txt").write_text('word|wurd\n"#MeToo"|me too\nRoom #A|the #1 room\nF#m|F# minor')
    assert read_lexicon("words.txt") == {
        "word": "wurd",
        "#MeToo": "me too",
        "Room #A": "the #1 room",
        "F#m": "F# minor",
    }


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


def test_a_new_lexicon_comes_before_the_voices_own_in_any_case():
    own = frontend(lexicon={"Siobhan": "old", "Lee": "kept"}).with_lexicon({"siobhan": "new"})
    assert read(own, "Siobhan, Lee") == ["new, kept"]
    with pytest.raises(UserError, match="cannot use a lexicon"):
        frontend(language=None, as_written=True).with_lexicon({"a": "b"})


@pytest.mark.parametrize("kind", [Tokenizer, PiperTokenizer])
def test_a_lexicons_phonemes_are_kept_as_written(kind):
    tokenizer = kind(language="en-us", phonemes=True, lexicon={"Nguyen": "/wʰen/"})
    tokens = tokenizer.tokenize(tokenizer.normalize("Go, Nguyen². Nguyen's 2"))
    assert tokens == "ɡˈoʊ, wʰen. wʰenz tˈuː"  # noqa: RUF001
    with pytest.raises(UserError, match="reads characters"):
        kind(lexicon=tokenizer.lexicon)


@pytest.mark.parametrize("rows", ["a b", "a,b,c", "a|# b", "a|", "a|/b", "a|b|c", "a|b\na|c"])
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


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        ({"word": "respelling", "xyz": "bad # a note"}, "word bad\n"),
        ({"word": "respelling"}, "word xyz\n"),
    ],
)
def test_a_run_that_stored_a_header_and_comments_resumes(stored, said, tones, monkeypatch):
    Path("words.txt").write_text("\n".join(map("|".join, stored.items())))
    common = f"data.path={tones}", "run_dir=run", "data.text.lexicon=words.txt"
    with monkeypatch.context() as patch:
        patch.setattr("lt_tts.data.transcripts.read_lexicon", lambda _: stored)
        train_voice("conv_voice", *common)
    assert command("speak", "run", "word xyz", "--dry-run").out == said
    assert "Resuming" in train_voice("conv_voice", *common, "trainer.max_steps=3").out
