"""Tests of reading text files in the encodings that editors and spreadsheets write."""

import unicodedata
from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.text.lines import read_lines, read_prose

LINES = ["a|Two cafés", "", "b|“Привет”, 今日は 🙂"]


def write(content):
    path = Path("list.csv")
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_supported_encodings_give_the_same_lines(mark, encoding, line_end):
    lines = LINES * 5000  # long enough that chunks end inside characters
    text = unicodedata.normalize("NFD", line_end.join(lines) + line_end)
    path = write((mark + text).encode(encoding))
    assert read_lines(path).lines == lines
    assert read_prose(path) == "\n".join(lines)


@pytest.mark.parametrize(("content", "lines"), [(b"", []), (b"a", ["a"]), (b"\xef\xbb\xbf", [])])
def test_files_no_longer_than_a_byte_order_mark(content, lines):
    assert read_lines(write(content)).lines == lines


def test_concatenated_files_lose_their_inner_marks():
    content = "a|é\r\n".encode("utf-8-sig") + "b|è".encode("utf-8-sig") + b"\x1a"
    assert read_lines(write(content)).lines == ["a|é", "b|è"]


@pytest.mark.parametrize("read", [read_lines, read_prose])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a|Fine.\r\nb|Le café.".encode("cp1252"), ":2 is not valid UTF-8"),
        ("a|Fine.\rb|Le café.".encode("mac_roman"), ":2 is not valid UTF-8"),
        (("a|Fine.\r\n" * 30_000 + "b|Żółć").encode("cp1250"), ":30001 is not valid UTF-8"),
        ("a|今天天气很好".encode("gbk"), ":1 is not valid UTF-8"),
        ("a|été".encode()[:-1], ":1 is not valid UTF-8"),
        ("a|Fine.\nb|Cut".encode("utf-16")[:-1], ":2 is not valid UTF-16"),
        ("Привет\n".encode("utf-16-le"), ":2 contains a NUL"),
        ("a|Fine.".encode("utf-16-be"), ":1 contains a NUL"),
        ("a|Fine.".encode("utf-32"), ":1 contains a NUL"),
    ],
    ids=range(9),
)
def test_undecodable_file_names_the_line_and_the_fix(read, content, message):
    with pytest.raises(UserError, match=f"list.csv{message}.*Save the file as UTF-8"):
        read(write(content))
