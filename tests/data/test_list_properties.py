"""What Python's own writers put in any dialect is read back."""

import csv
import io
import json
import string
import tempfile
import unicodedata
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from lt_tts import UserError
from lt_tts.data.readers import read_corpus
from tests.data.corpora import make, put, said

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

WESTERN = string.ascii_letters + "éüñß"
ANY = WESTERN + "жλ語한😀"
TITLES = {
    "id": ["id", "file_name", "Path", "audio_filepath"],
    "speaker": ["speaker", "Speaker ID", "client_id"],
    "text": ["text", "Sentence", "transcription"],
    "notes": ["notes"],
}


def sentences(letters, marks):
    word = st.text(letters, min_size=1, max_size=3).map(lambda inner: f"w{inner}d")
    mark = st.text(marks, max_size=2)
    marked = st.tuples(mark, word, mark).map("".join)
    return st.lists(marked, min_size=1, max_size=6).map(" ".join).map(str.strip)


@st.composite
def corpora(draw, marks):
    """Rows of (id, speaker, text), and a way to turn a list into bytes."""
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
    letters = WESTERN if encoding == "cp1252" else ANY
    form = "NFC" if encoding == "cp1252" else draw(st.sampled_from(["NFC", "NFD"]))
    stems = draw(st.lists(st.text("abé._- ", max_size=4), min_size=1, max_size=8))
    speakers = st.sampled_from(["ann", "Zoë B", "p225"])
    rows = [
        (f"u{stem}{number}", draw(speakers), draw(sentences(letters, marks)))
        for number, stem in enumerate(stems)
    ]
    return rows, lambda text: unicodedata.normalize(form, text).encode(encoding)


file_names = st.sampled_from(["{}", "{}.wav", "wavs/{}", "wavs\\{}.WAV", "D:\\takes\\{}.wav"])
line_ends = st.sampled_from(["\n", "\r\n", "\r", "\n\n"])


def read_back(rows, content):
    with tempfile.TemporaryDirectory() as folder:
        make(folder, *(f"wavs/{name}.wav" for name, *_ in rows))
        return said(put(Path(folder, "metadata.csv"), content))


@seeded
@given(
    corpus=corpora("\"',;|\t.\\#"),
    separator=st.sampled_from("|\t;,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations(list(TITLES)),
    trailing=st.booleans(),
    data=st.data(),
)
def test_a_spreadsheets_table_with_a_header(corpus, separator, quoting, order, trailing, data):
    (rows, encode), text = corpus, io.StringIO()
    end = data.draw(line_ends)
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows(data.draw(st.sampled_from([[], [["My corpus"], []]])))
    writer.writerow([data.draw(st.sampled_from(TITLES[c])) for c in order] + [""] * trailing)
    for name, speaker, words in rows:
        values = {"id": data.draw(file_names).format(name), "speaker": speaker, "text": words}
        writer.writerow([values.get(column, "") for column in order] + [""] * trailing)
    assert read_back(rows, encode(text.getvalue())) == rows


@seeded
@given(corpus=corpora("\"',;|\t."), separator=st.sampled_from("|\t;,"), end=line_ends)
def test_a_spreadsheets_table_with_no_header(corpus, separator, end):
    (rows, encode), text = corpus, io.StringIO()
    rows = [(name, speaker, f"Now {words}.") for name, speaker, words in rows]
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    assert read_back(rows, encode(text.getvalue())) == rows


@seeded
@given(
    corpus=corpora("\"',;."),
    separator=st.sampled_from(["|", " | ", "\t"]),
    copies=st.sampled_from([1, 2]),
    tokenizer=file_names,
    end=line_ends,
)
def test_a_typed_list_whose_quotes_are_text(corpus, separator, copies, tokenizer, end):
    rows, encode = corpus
    # A text wholly in quotes is the one thing that an author and a spreadsheet write alike.
    rows = [(name, None, text + "!" * (text[0] == text[-1] == '"')) for name, _, text in rows]
    lines = (separator.join([tokenizer.format(name), *[text] * copies]) for name, _, text in rows)
    assert read_back(rows, encode(end.join(lines))) == rows


@seeded
@given(corpus=corpora("\"',|\t\\{}[]#"), escaped=st.booleans(), end=line_ends)
def test_json_lines(corpus, escaped, end):
    rows, encode = corpus
    entries = ({"text": t, "speaker": s, "audio_filepath": f"wavs/{n}.wav"} for n, s, t in rows)
    lines = (json.dumps(entry, ensure_ascii=escaped) for entry in entries)
    assert read_back(rows, encode(end.join(lines))) == rows


PIECES = [
    b"a",
    b"a.wav",
    b"id",
    b"text",
    b"start",
    b"sep=",
    b"/",
    b"~",
    b"\0",
    b"\xe9",
    b"\xff\xfe",
]
PIECES += [bytes([byte]) for byte in b'|,;\t" \n\n\r{}[]():#1.\\']


@settings(seeded, max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join))
def test_any_bytes_give_rows_or_a_clear_error(content):
    with tempfile.TemporaryDirectory() as folder:
        make(folder, "in/a.wav")
        try:
            corpus = read_corpus(put(Path(folder, "in/metadata.csv"), content))
        except UserError as error:
            assert "metadata.csv" in str(error)
        else:
            assert all(u.audio.name == "a.wav" for u in corpus.utterances)
            assert all(p.where.startswith("metadata.csv:") for p in corpus.problems)
