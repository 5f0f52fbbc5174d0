"""Property tests that lists from Python's own writers are read back, in any dialect."""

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
from tests.data.corpora import make_folder, read_rows, write_file

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

LATIN_LETTERS = string.ascii_letters + "éüñß"
ALL_LETTERS = LATIN_LETTERS + "жλ語한😀"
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
    """Draw rows of (id, speaker, text), and a function that encodes a list as bytes."""
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    form = draw(st.sampled_from(["NFC", "NFD"]))
    stems = draw(st.lists(st.text("abé._- ", max_size=4), min_size=1, max_size=8))
    speakers = st.sampled_from(["ann", "Zoë B", "p225"])
    rows = [
        (f"u{stem}{number}", draw(speakers), draw(sentences(ALL_LETTERS, marks)))
        for number, stem in enumerate(stems)
    ]
    return rows, lambda text: unicodedata.normalize(form, text).encode(encoding)


file_names = st.sampled_from(["{}", "{}.wav", "wavs/{}", "wavs\\{}.WAV", "D:\\takes\\{}.wav"])
line_ends = st.sampled_from(["\n", "\r\n", "\r", "\n\n"])


def read_back(rows, content):
    with tempfile.TemporaryDirectory() as folder:
        make_folder(folder, *(f"wavs/{name}.wav" for name, *_ in rows))
        return read_rows(write_file(Path(folder, "metadata.csv"), content))


@seeded
@given(
    corpus=corpora("\"',;|\t.\\#"),
    separator=st.sampled_from("|\t;,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations(list(TITLES)),
    trailing=st.booleans(),
    data=st.data(),
)
def test_spreadsheet_table_with_a_header(corpus, separator, quoting, order, trailing, data):
    rows, encode = corpus
    text = io.StringIO()
    end = data.draw(line_ends)
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows(data.draw(st.sampled_from([[], [["My corpus"], []]])))
    padding = [""] if trailing else []
    writer.writerow([data.draw(st.sampled_from(TITLES[column])) for column in order] + padding)
    for name, speaker, words in rows:
        values = {"id": data.draw(file_names).format(name), "speaker": speaker, "text": words}
        writer.writerow([values.get(column, "") for column in order] + padding)
    assert read_back(rows, encode(text.getvalue())) == rows


@seeded
@given(corpus=corpora("\"',;|\t."), separator=st.sampled_from("|\t;,"), end=line_ends)
def test_spreadsheet_table_without_a_header(corpus, separator, end):
    rows, encode = corpus
    text = io.StringIO()
    rows = [(name, speaker, f"Now {words}.") for name, speaker, words in rows]
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    assert read_back(rows, encode(text.getvalue())) == rows


@seeded
@given(
    corpus=corpora("\"',;."),
    separator=st.sampled_from(["|", " | ", "\t"]),
    copies=st.sampled_from([1, 2]),
    name_template=file_names,
    end=line_ends,
)
def test_typed_list_keeps_its_quotes(corpus, separator, copies, name_template, end):
    rows, encode = corpus
    # A fully quoted text is ambiguous, because a spreadsheet writes it the same way.
    rows = [
        (name, None, f"{text}!" if text[0] == text[-1] == '"' else text) for name, _, text in rows
    ]
    lines = (
        separator.join([name_template.format(name), *[text] * copies]) for name, _, text in rows
    )
    assert read_back(rows, encode(end.join(lines))) == rows


@seeded
@given(corpus=corpora("\"',|\t\\{}[]#"), escaped=st.booleans(), end=line_ends)
def test_json_lines(corpus, escaped, end):
    rows, encode = corpus
    entries = (
        {"text": text, "speaker": speaker, "audio_filepath": f"wavs/{name}.wav"}
        for name, speaker, text in rows
    )
    lines = (json.dumps(entry, ensure_ascii=escaped) for entry in entries)
    assert read_back(rows, encode(end.join(lines))) == rows


PIECES = [
    *b"a a.wav id text start sep= / ~ \0 \xe9 \xff\xfe".split(),
    *(bytes([byte]) for byte in b'|,;\t" \n\n\r{}[]():#1.\\'),
]


@settings(seeded, max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join))
def test_any_bytes_give_rows_or_a_clear_error(content):
    with tempfile.TemporaryDirectory() as folder:
        make_folder(folder, "in/a.wav")
        try:
            corpus = read_corpus(write_file(Path(folder, "in/metadata.csv"), content))
        except UserError as error:
            assert "metadata.csv" in str(error)
        else:
            assert all(item.audio.name == "a.wav" for item in corpus.utterances)
            assert all(problem.where.startswith("metadata.csv:") for problem in corpus.problems)
