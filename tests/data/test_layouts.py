"""Tests for detecting and reading each corpus layout."""

import json
import os
from itertools import product
from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from tests.data.corpora import make_folder, read_problems, read_rows, write_file
from tests.speech import DEMO_CLIPS, speech

ONE = "It cost 5 pounds, sir."
TWO = "We left at dawn."
THREE = "Who goes there?"
ROWS = [("a1", None, ONE), ("a2", None, TWO), ("a3", None, THREE)]
SPEAKER_ROWS = [("a1", "ann", ONE), ("a2", "bob", TWO), ("a3", "ann", THREE)]


@pytest.fixture
def corpus():
    return make_folder("corpus", "wavs/a1.wav", "wavs/a2.wav", "wavs/a3.wav")


def format_list(template, header=None):
    """Return a list of the three utterances. In the template, {n} is the row's number."""
    lines = [header] if header else []
    for number, (name, speaker, text) in enumerate(SPEAKER_ROWS):
        lines.append(template.format(id=name, speaker=speaker, text=text, n=number))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("name", "header", "row", "expected"),
    [
        ("metadata.csv", None, "{id}|{text}", ROWS),
        ("metadata.csv", None, "{id}|{text}|{text}", ROWS),
        ("metadata.csv", None, "{id}||{text}", ROWS),
        ("metadata.csv", None, "{id}|{text}|", ROWS),
        ("metadata.csv", None, "{id}|{speaker}|{text}", SPEAKER_ROWS),
        ("metadata.csv", None, "{id}|{speaker}|{text}|{text}", SPEAKER_ROWS),
        ("metadata.csv", None, "{id}|{text}|{text}|checked", ROWS),
        ("Metadata.CSV", None, "{text}|{id}", ROWS),
        ("filelist.txt", None, "DUMMY1/{id}.wav|{text}", ROWS),
        ("train.list", None, "wavs/{id}.wav|{speaker}|EN|{text}", SPEAKER_ROWS),
        ("transcript.txt", None, "wavs/{id}.wav|{text}|{text}|{n}.25", ROWS),
        ("transcripts.txt", None, "{id} {text}", ROWS),
        ("prompts.data", None, '( {id} "{text}" )', ROWS),
        (
            "x.csv",
            "audio_file|text|speaker_name|emotion",
            "wavs/{id}.wav|{text}|{speaker}|x",
            SPEAKER_ROWS,
        ),
        ("metadata.csv", "transcription,file_name", '"{text}",wavs/{id}.wav', ROWS),
        ("metadata.csv", "File Name;Speaker ID;Text", "{id}.wav;{speaker};{text}", SPEAKER_ROWS),
        ("metadata.csv", "wav_filename,wav_filesize,transcript", '{id}.wav,9{n},"{text}"', ROWS),
        ("metadata.csv", "Datei;Satz", "{id};{text}", ROWS),
        ("metadata.csv", "Aufnahme,Text,id", '{id}.wav,"{text}",{id}', ROWS),
        ("metadata.tsv", "text\tnormalized_text\tpath", "Other {n}\t{text}\t{id}", ROWS),
        ("metadata.jsonl", None, '{{"file_name": "wavs/{id}.wav", "text": "{text}"}}', ROWS),
        (
            "train_manifest.json",
            None,
            '{{"audio_filepath": "/gone/wavs/{id}.wav", "duration": 1.5, "text": "{text}", '
            '"speaker": "{speaker}"}}',
            SPEAKER_ROWS,
        ),
        ("m.jsonl", None, '{{"audio": {{"path": "{id}.wav"}}, "sentence": "{text}"}},', ROWS),
    ],
)
def test_list_is_detected_and_read(corpus, name, header, row, expected):
    write_file(corpus / name, format_list(row, header))
    assert read_rows(corpus) == read_rows(corpus / name) == expected


def test_json_array(corpus):
    entries = [{"path": f"{name}.wav", "text": text, "speaker": 7} for name, _, text in ROWS]
    entries.insert(1, {"path": "gone.wav"})
    path = write_file(corpus / "all.json", json.dumps(entries, indent=1))
    assert [(item.speaker, item.text) for item in read_corpus(path).utterances] == [
        ("7", text) for *_, text in ROWS
    ]
    assert list(read_problems(path)) == ["all.json:7"]


def test_bad_manifest_line_does_not_affect_other_lines(corpus):
    lines = ['{"path": "a1", "te', '{"path": "a2"}', '{"wave": "a3"}', "[" * 5 + '{"a":' * 9999]
    problems = read_problems(write_file(corpus / "m.jsonl", "\n".join(lines)))
    assert list(problems) == ["m.jsonl:1", "m.jsonl:3", "m.jsonl:4"]
    assert "Its keys are wave" in problems["m.jsonl:3"]


@pytest.mark.parametrize(
    ("row", "columns"),
    [("{id}|{speaker}|{text}", "id|speaker|text"), ("{id}|{text}|{n}", "id|text|speaker")],
)
def test_guessed_columns_are_reported_and_can_be_overridden(corpus, row, columns, caplog):
    write_file(corpus / "metadata.csv", format_list(row))
    assert [text for *_, text in read_rows(corpus)] == [ONE, TWO, THREE]
    assert f"are read as {columns}. If that is wrong" in caplog.text
    assert "data.columns=" in caplog.text
    caplog.clear()
    assert read_rows(corpus, columns=columns.replace("speaker", "skip")) == ROWS
    assert not caplog.text
    with pytest.raises(UserError, match="Did you mean speaker"):
        read_rows(corpus, columns=["id", "speeker"])
    with pytest.raises(UserError, match="must include id or audio"):
        read_rows(corpus, columns="text")


def test_one_unusual_speaker_name_does_not_make_a_text_column(corpus):
    write_file(
        corpus / "metadata.csv", format_list("{id}|{speaker}|{text}").replace("bob", "Bob Jr.")
    )
    assert read_rows(corpus)[:2] == [SPEAKER_ROWS[0], ("a2", "Bob Jr.", TWO)]


def test_numeric_column_is_not_text_and_list_without_text_is_reported(corpus, caplog):
    path = write_file(corpus / "votes.tsv", format_list("{id}.wav\t{n}", "path\tup_votes"))
    assert read_rows(path) == read_rows(corpus) == [(name, None, None) for name, *_ in ROWS]
    assert "votes.tsv, which has no transcript for any of the audio" in caplog.text


def test_single_word_texts_with_longer_speaker_names():
    rows = [
        (f"{digit}_{speaker}", speaker, digit)
        for speaker, digit in product(("jackson", "yweweler"), ("one", "two", "six"))
    ]
    make_folder(
        ".", *(f"{name}.wav" for name, *_ in rows), metadata__csv="\n".join(map("|".join, rows))
    )
    assert read_rows(".") == rows


def test_list_in_a_subfolder(corpus):
    assert (
        read_rows(write_file(corpus / "filelists/x.txt", format_list("wavs/{id}.wav|{text}")))
        == ROWS
    )
    assert (
        read_rows(write_file(corpus / "etc/txt.done.data", format_list('({id} "{text}")'))) == ROWS
    )
    assert read_rows(corpus) == ROWS


def test_nonstandard_lists_are_used_only_if_they_cover_most_audio(corpus, caplog):
    write_file(corpus / "test.txt", f"a3|{THREE}")
    write_file(corpus / "README.txt", "Recorded at home, in 2020.\n")
    assert [text for *_, text in read_rows(corpus)] == [None] * 3
    assert "Only some of the audio is listed in test.txt" in caplog.text
    write_file(corpus / "other.txt", f"a1|{ONE}\na2|{TWO}")
    assert read_rows(corpus) == ROWS
    assert "these are used: other.txt, test.txt" in caplog.text


def test_undecodable_list_with_another_name_gets_a_warning(corpus, caplog):
    write_file(corpus / "train.csv", format_list("{id}|Café {text}").encode("cp1252"))
    assert [text for *_, text in read_rows(corpus)] == [None] * 3
    assert "train.csv:1 is not valid UTF-8" in caplog.text


def test_undecodable_transcript_is_reported_and_its_audio_is_kept(corpus):
    make_folder(corpus / "wavs", a1__txt="Café.".encode("cp1252"), a2__txt=TWO, a3__txt=THREE)
    assert [item.text for item in read_corpus(corpus).utterances] == ["", TWO, THREE]
    assert "a1.txt:1 is not valid UTF-8" in read_problems(corpus)["wavs/a1.wav"]


def test_unlisted_audio_is_reported(corpus, caplog):
    write_file(corpus / "metadata.csv", f"a1|{ONE}")
    read_rows(corpus)
    assert "lists them: a2.wav, a3.wav" in caplog.text


def test_arctic(corpus):
    (corpus / "wavs").rename(corpus / "wav")
    write_file(corpus / "etc/txt.done.data", '( a1 "One (1)." )\n(a2 "A \\"b\\".")\nnonsense\n')
    assert [item.text for item in read_corpus(corpus).utterances] == ["One (1).", 'A "b".']
    assert list(read_problems(corpus)) == ["txt.done.data:3"]


def test_transcripts_beside_the_audio(corpus):
    make_folder(
        corpus / "wavs", a1__txt=ONE.encode("utf-16"), a2__LAB=f"\n{TWO}\r\n", README__txt="Hi"
    )
    write_file(corpus / "wavs/a3.wav.txt", THREE.replace(" ", "\n"))
    assert read_rows(corpus) == ROWS
    (corpus / "wavs/a2.wav").unlink()
    assert "is missing" in read_problems(corpus)["wavs/a2.LAB"]


def test_libritts():
    chapter = make_folder("dev/84/121/", "84_121_000008_000001.wav", "84_121.trans.tsv")
    write_file(chapter / "84_121_000008_000001.original.txt", "Mr. Lee.")
    write_file(chapter / "84_121_000008_000001.normalized.txt", "Mister Lee.")
    assert read_rows(".") == [("84_121_000008_000001", "84", "Mister Lee.")]


def test_librispeech():
    chapter = make_folder("dev/61/709", "61-709-0000.flac", "61-709-0001.flac")
    write_file(chapter / "61-709.trans.txt", "61-709-0000 HE BEGAN\n61-709-0001 GIVE NOT\n")
    assert read_rows(".") == [("61-709-0000", "61", "HE BEGAN"), ("61-709-0001", "61", "GIVE NOT")]
    (chapter / "61-709-0001.flac").unlink()
    assert list(read_problems(".")) == ["dev/61/709/61-709.trans.txt:2"]


@pytest.mark.parametrize(
    ("folder", "endings"),
    [("wav48", [".wav"]), ("wav48_silence_trimmed", ["_mic1.flac", "_mic2.flac"])],
)
def test_vctk(folder, endings):
    names = ("p225/p225_001", "s5/s5_002", "p315/p315_001")
    make_folder(folder, *(name + ending for name, ending in product(names, endings)))
    make_folder("txt", **{"p225/p225_001.txt": ONE, "s5/s5_002.txt": TWO})
    assert read_rows(".") == [
        ("p225_001", "p225", ONE),
        ("p315_001", "p315", None),
        ("s5_002", "s5", TWO),
    ]
    assert all(item.file.endswith(endings[0]) for item in read_corpus(Path()).utterances)


def test_common_voice():
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tlocale\n"
    rows = ['c1\tx_1.mp3\tf1\t"Stop, he said.\t2\ten\n', 'c2\tx_2.mp3\tf2\tNo."\t2\ten\n']
    make_folder("cv/en", "clips/x_1.mp3", "clips/x_2.mp3", "clips/x_3.mp3")
    make_folder("cv/en", validated__tsv=header + "".join(rows), dev__tsv=header + rows[1])
    assert read_rows("cv") == [("x_1", "c1", '"Stop, he said.'), ("x_2", "c2", 'No."')]
    assert read_rows("cv/en/dev.tsv") == [("x_2", "c2", 'No."')]


def test_kaldi_reads_segments_and_never_runs_commands():
    make_folder("recipe", "audio/long one.flac")
    make_folder(
        "recipe/data/train",
        wav__scp="r1 audio/long one.flac\nr2 touch was-run |\n",
        segments="u1 r1 0 1.5\nu2\tr1 1.5 -1\n"
        "u3 r2 0 1\nu4 r9 0 1\nu5 r1 2 1\nu6 r1 x 1\nu1 r1 0 9",
        text=f"u1 {ONE}\nu2\t{TWO}\nu7 {THREE}\n",
        utt2spk="u1 ann\nu2 bob\n",
    )
    for path in ("recipe", "recipe/data/train", "recipe/data/train/wav.scp"):
        assert [
            (item.id, item.speaker, item.text, item.span)
            for item in read_corpus(Path(path)).utterances
        ] == [
            ("u1", "ann", ONE, (0, 1.5)),
            ("u2", "bob", TWO, (1.5, None)),
        ]
    problems = read_problems("recipe/data/train")
    assert list(problems) == [*(f"segments:{line}" for line in range(3, 8)), "text:3"]
    assert "commands are never run" in problems["segments:3"]
    assert not list(Path().rglob("was-run"))


def test_kaldi_without_segments_or_speakers(corpus):
    scp = format_list(f"u{{n}} {corpus.absolute()}/wavs/{{id}}.wav")
    make_folder(
        "data", wav__SCP=scp, text=format_list("u{n} {text}"), utt2spk=format_list("u{n} u{n}")
    )
    assert read_rows("data") == [("u0", None, ONE), ("u1", None, TWO), ("u2", None, THREE)]


def test_rows_with_start_and_end_times(corpus, caplog):
    def spans(path):
        return [(item.id, item.span) for item in read_corpus(path).utterances]

    rows = [{"audio_filepath": "a1.wav", "offset": start, "duration": 2} for start in (0, 2.5)]
    assert spans(write_file(corpus / "m.json", "\n".join(map(json.dumps, rows)))) == [
        ("a1@0.00", (0, 2)),
        ("a1@2.50", (2.5, 4.5)),
    ]
    table = "file;start;end\na1;0,5;1:02.5\n{};70;71\n"
    assert spans(write_file(corpus / "x.csv", table.format("a1")))[0] == ("a1@0.50", (0.5, 62.5))
    assert spans(write_file(corpus / "x.csv", table.format("a2"))) == [("a1", None), ("a2", None)]
    assert "its start and end are not used" in caplog.text
    assert (
        "not a time"
        in read_problems(write_file(corpus / "x.csv", "file;start;end\na1;;3"))["x.csv:2"]
    )


def test_audio_folder_ignores_junk_files_and_generated_samples(corpus):
    junk_files = ("wavs/._a1.wav", ".hidden/x.wav", "__MACOSX/x.wav", "Thumbs.db", "wavs/a1.m4a")
    make_folder(
        corpus, *junk_files, "runs/melgan/samples/x.wav", "runs/melgan/run.json", "B.WAV", "c.m4a"
    )
    (corpus / "wavs/loop").symlink_to(corpus.absolute())
    assert [name for name, *_ in read_rows(corpus)] == ["B", "c", "a1", "a2", "a3"]


def test_folders_make_ids_unique_and_can_name_speakers(caplog):
    make_folder("all", "ann/1.wav", "bob/day/1.wav", **{"ann/1.txt": ONE, "bob/day/1.txt": TWO})
    assert read_rows("all") == [("ann/1", None, ONE), ("bob/day/1", None, TWO)]
    assert "data.speaker_folders=true" in caplog.text
    assert [speaker for _, speaker, _ in read_rows("all", speaker_folders=True)] == ["ann", "bob"]


def test_several_corpora(corpus, caplog):
    write_file(corpus / "metadata.csv", format_list("{id}|{text}"))
    other = make_folder(
        "deep/other", "b.wav", metadata__csv=f"id|speaker|text\nb|cy|{TWO}\nc|cy|{ONE}"
    )
    both = read_corpus(corpus, other)
    assert [(item.id, item.speaker) for item in both.utterances[2:]] == [
        ("a3", "corpus"),
        ("b", "cy"),
    ]
    assert [problem.where for problem in both.problems] == ["other/metadata.csv:3"]
    assert "count as one speaker each: corpus" in caplog.text

    make_folder(other, "a1.wav", metadata__csv=f"a1|{TWO}")
    expected = [
        *((f"corpus/{name}", None, text) for name, _, text in ROWS),
        ("other/a1", None, TWO),
    ]
    assert read_rows(corpus, other, speaker_folders=False) == expected
    assert [name for name, *_ in read_rows(".")][2:] == ["corpus/a3", "deep/other/a1"]
    with pytest.raises(UserError, match="empty holds no recordings"):
        read_rows(corpus, make_folder("empty", "notes.md"))


def test_file_names_that_are_not_utf_8():
    os.mknod(b"caf\xe9.wav")
    assert read_rows(".") == [("café", None, None)]
    assert read_rows(write_file("list.csv", f"café|{ONE}")) == [("café", None, ONE)]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("corpus/wavz", "Did you mean corpus/wavs?"),
        ("Corpsu/wavs", "Did you mean corpus/wavs?"),
        ("corpus,corpus/wavs", "Write several as [corpus,corpus/wavs]"),
        ("x" * 300, "holds corpus"),
    ],
)
def test_mistyped_path_gets_a_suggestion(corpus, path, advice):
    with pytest.raises(UserError) as caught:
        read_corpus(Path(path))
    assert advice in str(caught.value)


def test_demo_corpus_is_complete_and_small():
    assert len(read_rows(DEMO_CORPUS)) == len(DEMO_CLIPS)
    assert 80 < sum(len(speech(i)) for i in range(len(DEMO_CLIPS))) / 22_050 < 100
    assert sum(path.stat().st_size for path in DEMO_CORPUS.rglob("*.*")) < 2_500_000
