import unicodedata

import pytest

from lt_tts import UserError
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from tests.speech import DEMO_CLIPS, speech, tone, write


def rows(path):
    return [(u.id, u.audio.name, u.text) for u in read_corpus(path).utterances]


@pytest.fixture
def corpus(tmp_path):
    for name in ("a.wav", "b.1.FLAC", "c.wav"):
        write(tmp_path / "wavs" / name, tone(200, 0.1, 8000), 8000)
    return tmp_path


LIST = 'a|"Two cafés, 2|"Two cafés, two\nb.1|He said "no.\n\nc.wav| Last. \n'
EXPECTED = [
    ("a", "a.wav", '"Two cafés, two'),
    ("b.1", "b.1.FLAC", 'He said "no.'),
    ("c", "c.wav", "Last."),
]


@pytest.mark.parametrize(
    "saved",
    [
        LIST.encode(),
        LIST.replace("\n", "\r\n").encode("utf-8-sig"),
        LIST.replace("\n", "\r").encode("utf-16"),
        unicodedata.normalize("NFD", LIST).encode(),
        ("id|text\n" + LIST.replace("\n", "|\n")).encode(),
    ],
)
def test_ljspeech(corpus, saved):
    (corpus / "metadata.csv").write_bytes(saved)
    assert rows(corpus) == rows(corpus / "metadata.csv") == EXPECTED
    assert not read_corpus(corpus).problems


def test_a_spreadsheets_quotes_are_taken_off_and_an_authors_stay(corpus):
    (corpus / "metadata.csv").write_text('a|"He said ""no""."\nb.1|"No."\nc|"No," he said, "no."')
    assert [text for *_, text in rows(corpus)] == ['He said "no".', '"No."', '"No," he said, "no."']


def test_bad_rows_are_named_by_line(corpus):
    (corpus / "metadata.csv").write_text("a|Fine.\ngone|Missing.\nb.1,Commas.\nc|1|2|3\n")
    found = read_corpus(corpus)
    assert [u.id for u in found.utterances] == ["a"]
    assert [problem.where for problem in found.problems] == [f"metadata.csv:{n}" for n in (2, 3, 4)]


def test_a_list_in_an_unknown_encoding_is_refused(corpus):
    (corpus / "metadata.csv").write_bytes("a|Fine.\nc|Café.".encode("cp1252"))
    with pytest.raises(UserError, match=r"metadata.csv:2 is not UTF-8"):
        read_corpus(corpus)


def test_arctic(corpus):
    (corpus / "wavs").rename(corpus / "wav")
    (corpus / "etc").mkdir()
    (corpus / "etc/txt.done.data").write_text('( a "One (1)." )\n(c "A \\"b\\".")\nnonsense\n')
    assert rows(corpus) == [("a", "a.wav", "One (1)."), ("c", "c.wav", 'A "b".')]
    assert rows(corpus / "etc/txt.done.data") == rows(corpus)
    assert [problem.where for problem in read_corpus(corpus).problems] == ["txt.done.data:3"]


def test_a_bare_folder_leaves_out_litter_and_generated_samples(corpus):
    for name in ("._a.wav", ".hidden/x.wav", "runs/melgan/samples/x.wav", "other/a.wav"):
        write(corpus / name, tone(200, 0.1, 8000), 8000)
    (corpus / "runs/melgan/run.json").write_text("{}")
    (corpus / "wavs/loop").symlink_to(corpus)
    assert [u.id for u in read_corpus(corpus).utterances] == [
        "other/a",
        "wavs/a",
        "wavs/b.1",
        "wavs/c",
    ]


def test_a_mistyped_path(corpus):
    with pytest.raises(UserError, match=r"Did you mean .*wavs"):
        read_corpus(corpus / "wavz")


def test_the_demo_corpus():
    assert len(read_corpus(DEMO_CORPUS).utterances) == len(DEMO_CLIPS)
    assert 80 < sum(len(speech(i)) for i in range(len(DEMO_CLIPS))) / 22_050 < 100
    assert sum(path.stat().st_size for path in DEMO_CORPUS.rglob("*.*")) < 2_500_000
