"""Tests for lists as editors, Windows and spreadsheets save them."""

import unicodedata
from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.data.readers import read_corpus
from tests.data.corpora import make_folder, read_problems, read_rows, write_file


@pytest.fixture(autouse=True)
def _audio_files():
    make_folder("wavs", "a.wav", "b.1.FLAC", "c.wav")


def read_texts(content):
    return [text for *_, text in read_rows(write_file("metadata.csv", content))]


LIST = 'a|"Two cafés, 2|"Two cafés, two\nb.1|He said “no”."\n\nc.wav| Last. \n'
EXPECTED = [("a", None, '"Two cafés, two'), ("b.1", None, 'He said “no”."'), ("c", None, "Last.")]


@pytest.mark.parametrize(
    "saved",
    [
        LIST,
        LIST.replace("\n", "\r\n").encode("utf-8-sig"),
        LIST.replace("\n", "\r").encode("utf-16"),
        f"\ufeff{LIST}".encode("utf-16-be"),
        LIST[:32].encode() + LIST[32:].encode("utf-8-sig") + b"\x1a",
        unicodedata.normalize("NFD", LIST),
        LIST.replace("|", "\t"),
        LIST.replace("|", " | "),
        LIST.replace("\n", "|\n") + "||\n",
        "id|text\n" + LIST.replace("\n\n", "\nid|text\n"),
        "My recordings\n\n" + LIST,
        "My recordings||\nID|Text|Normalised text\n" + LIST,
        "Name|My corpus\nExported|2024-01-05\n\nid|text|normalized\n" + LIST,
        f"```csv\nsep=|\n# a remark\n{LIST}```\n",
    ],
)
def test_differently_saved_lists_give_the_same_rows(saved):
    assert read_rows(write_file("metadata.csv", saved)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a|"Open, and\nc|closed."', ['"Open, and', 'closed."']),
        ('a,"Open and\nc,closed."', ['"Open and', 'closed."']),
        ('a|"No."\nc|Yes.', ['"No."', "Yes."]),
        ('a|"No," he said, "no."', ['"No," he said, "no."']),
        ('a|"He said ""no""."\nb.1|"No."\nc|A 5" nail.', ['He said "no".', '"No."', 'A 5" nail.']),
        ('"a"|"No."\n"c"|"Yes."', ["No.", "Yes."]),
        ('a|"This | that."\nc|Yes.', ["This | that.", "Yes."]),
        ('a\t"No, sir."\nc\tYes.', ["No, sir.", "Yes."]),
        ('a;"One; two"\nc;"Three"', ["One; two", "Three"]),
        ('a,"One,\nand two"\nc,Three', ["One, and two", "Three"]),
        ('a|"One\r\ntwo"\r\nc|Three', ["One two", "Three"]),
        ('a, "One, two"\nc, Three', ["One, two", "Three"]),
        ("a,One, two, three.\nc,Four, five.", ["One, two, three.", "Four, five."]),
        ("a, One, two.\nc, Four.", ["One, two.", "Four."]),
        ("id,text,speaker\na,One, two.,ann\nc,Three., ann", ["One, two.", "Three."]),
        ('"a|One, ""two""."\nc|Three.', ['One, "two".', "Three."]),
        ("a|One\u2028two\x0cthree\nc|NA", ["One\u2028two\x0cthree", "NA"]),
    ],
)
def test_quotes_and_separators_inside_text(content, expected):
    assert read_texts(content) == expected


@pytest.mark.parametrize(
    "name",
    [
        "b.1",
        "b.1.FLAC",
        "B.1.flac",
        "b.1.wav",
        "wavs/b.1",
        "./wavs/b.1.FLAC",
        "WAVS\\b.1.FLAC",
        "C:\\Users\\me\\takes\\b.1.flac",
        "/old/place/wavs/b.1.FLAC",
    ],
)
def test_ways_to_name_a_file(name):
    (utterance,) = read_corpus(write_file("metadata.csv", f"{name}|Hello.")).utterances
    assert (utterance.id, utterance.audio) == ("b.1", Path("wavs/b.1.FLAC"))


def test_exact_name_wins_and_ambiguous_name_is_reported():
    make_folder("wavs", "A.wav", "a.mp3", "007.wav", "xy.wav", "XY.wav", "e\u0301, 2.wav")
    corpus = read_corpus(write_file("metadata.csv", "A|x\na|x\na.mp3|x\n7|x\né, 2|x\nXy|x\n"))
    names = [item.audio.name for item in corpus.utterances]
    assert names == ["A.wav", "a.wav", "a.mp3", "007.wav", "e\u0301, 2.wav"]
    assert "does not say which file" in corpus.problems[0].message


def test_file_with_the_same_name_in_another_folder_is_not_used():
    make_folder(".", "ann/1.wav", "ann/2.wav", "bob/2.wav", "bob/3.wav")
    path = write_file(
        "metadata.csv", "bob/1.wav|No.\ncy/3.wav|No.\n2|No.\n3|Yes.\nD:\\x\\ann\\2.wav|Yes."
    )
    assert [item.file for item in read_corpus(path).utterances] == ["bob/3.wav", "ann/2.wav"]
    assert list(read_problems(path)) == [f"metadata.csv:{line}" for line in (1, 2, 3)]


def test_bad_rows_are_reported_with_their_line():
    rows = ["gone|text", "a|Fine.", "b.1,Commas.", "c|This | that.", "|No id.", "b.11|Mistyped."]
    problems = read_problems(write_file("metadata.csv", "\n".join(rows)))
    assert [item.id for item in read_corpus(Path()).utterances] == ["a"]
    assert list(problems) == [f"metadata.csv:{line}" for line in (1, 3, 4, 5, 6)]
    assert "has no |" in problems["metadata.csv:3"]
    assert "more fields" in problems["metadata.csv:4"]
    assert "Did you mean b.1?" in problems["metadata.csv:6"]


def test_line_numbers_account_for_multiline_cells():
    assert list(read_problems(write_file("metadata.csv", 'a,"One\n\ntwo"\ngone,Three'))) == [
        "metadata.csv:4"
    ]


def test_ambiguous_comma_is_reported():
    path = write_file("metadata.csv", "id,text\na,It cost 1,000 pounds.\nc,Fine.")
    assert "more fields" in read_problems(path)["metadata.csv:2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a|Fine.\nc|Le café.".encode("cp1252"), ":2 is not valid UTF-8"),
        ("a|Fine.".encode("utf-16-le"), ":1 contains a NUL character"),
        ("a|Fine.".encode("utf-32"), ":1 contains a NUL character"),
        ("a|Fine.\nc|Привет всем".encode("cp1251"), ":2 is not valid UTF-8"),
        ("a|今天天气很好".encode("gbk"), ":1 is not valid UTF-8"),
        ("a|今日はいい天気ですね".encode("shift_jis"), ":1 is not valid UTF-8"),
        ("a|Déjà vu, été".encode()[:-1], ":1 is not valid UTF-8"),
        ("a|Fine.".encode("utf-16")[:-1], "is not valid UTF-16"),
        (b"PK\3\4 a workbook", "save it as CSV"),
        (b"a|Fine.\nc|" + b"x" * 1_000_000, ":2 is over 1,000,000 characters"),
    ],
    ids=range(10),
)
def test_undecodable_list_is_rejected(content, message):
    with pytest.raises(UserError, match=message):
        read_texts(content)


@pytest.mark.parametrize("piece", ['"', '",', '"|', ", ", "|", "(", " ", '\n"x,'])
def test_very_long_line_does_not_affect_other_rows(piece):
    path = write_file("metadata.csv", f"a|Fine.\nb.1|Fine.\nc|{piece * 100_000}")
    assert [item.text for item in read_corpus(path).utterances[:2]] == ["Fine.", "Fine."]
