import json
import os
from pathlib import Path

import pytest

from lt_tts import UserError
from lt_tts.data.readers import DEMO_CORPUS, read_corpus
from tests.data.corpora import make, problems, put, said
from tests.speech import DEMO_CLIPS, speech

ONE, TWO, THREE = "It cost 5 pounds, sir.", "We left at dawn.", "Who goes there?"
PLAIN = [("a1", None, ONE), ("a2", None, TWO), ("a3", None, THREE)]
NAMED = [("a1", "ann", ONE), ("a2", "bob", TWO), ("a3", "ann", THREE)]


@pytest.fixture
def corpus():
    return make("corpus", "wavs/a1.wav", "wavs/a2.wav", "wavs/a3.wav")


def written(row, header=None):
    rows = [row.format(id=i, speaker=s, text=t, n=n) for n, (i, s, t) in enumerate(NAMED)]
    return "\n".join([header] * bool(header) + rows) + "\n"


@pytest.mark.parametrize(
    ("name", "header", "row", "expected"),
    [
        ("metadata.csv", None, "{id}|{text}", PLAIN),
        ("metadata.csv", None, "{id}|{text}|{text}", PLAIN),
        ("metadata.csv", None, "{id}||{text}", PLAIN),
        ("metadata.csv", None, "{id}|{text}|", PLAIN),
        ("metadata.csv", None, "{id}|{speaker}|{text}", NAMED),
        ("metadata.csv", None, "{id}|{speaker}|{text}|{text}", NAMED),
        ("metadata.csv", None, "{id}|{text}|{text}|checked", PLAIN),
        ("Metadata.CSV", None, "{text}|{id}", PLAIN),
        ("filelist.txt", None, "DUMMY1/{id}.wav|{text}", PLAIN),
        ("train.list", None, "wavs/{id}.wav|{speaker}|EN|{text}", NAMED),
        ("transcript.txt", None, "wavs/{id}.wav|{text}|{text}|{n}.25", PLAIN),
        ("transcripts.txt", None, "{id} {text}", PLAIN),
        ("prompts.data", None, '( {id} "{text}" )', PLAIN),
        (
            "x.csv",
            "audio_file|text|speaker_name|emotion",
            "wavs/{id}.wav|{text}|{speaker}|x",
            NAMED,
        ),
        ("metadata.csv", "transcription,file_name", '"{text}",wavs/{id}.wav', PLAIN),
        ("metadata.csv", "File Name;Speaker ID;Text", "{id}.wav;{speaker};{text}", NAMED),
        ("metadata.csv", "wav_filename,wav_filesize,transcript", '{id}.wav,9{n},"{text}"', PLAIN),
        ("metadata.csv", "Datei;Satz", "{id};{text}", PLAIN),
        ("metadata.csv", "Aufnahme,Text,id", '{id}.wav,"{text}",{id}', PLAIN),
        ("metadata.tsv", "text\tnormalized_text\tpath", "Other {n}\t{text}\t{id}", PLAIN),
        ("metadata.jsonl", None, '{{"file_name": "wavs/{id}.wav", "text": "{text}"}}', PLAIN),
        (
            "train_manifest.json",
            None,
            '{{"audio_filepath": "/gone/wavs/{id}.wav", "duration": 1.5, "text": "{text}", '
            '"speaker": "{speaker}"}}',
            NAMED,
        ),
        ("m.jsonl", None, '{{"audio": {{"path": "{id}.wav"}}, "sentence": "{text}"}},', PLAIN),
    ],
)
def test_a_list_is_found_and_read(corpus, name, header, row, expected):
    put(corpus / name, written(row, header))
    assert said(corpus) == said(corpus / name) == expected


def test_a_json_array(corpus):
    entries = [{"path": f"{name}.wav", "text": text, "speaker": 7} for name, _, text in PLAIN]
    entries.insert(1, {"path": "gone.wav"})
    path = put(corpus / "all.json", json.dumps(entries, indent=1))
    assert [(u.speaker, u.text) for u in read_corpus(path).utterances] == [
        ("7", text) for *_, text in PLAIN
    ]
    assert list(problems(path)) == ["all.json:7"]


def test_a_bad_line_of_a_manifest_costs_no_other(corpus):
    lines = ['{"path": "a1", "te', '{"path": "a2"}', '{"wave": "a3"}', "[" * 5 + '{"a":' * 9999]
    found = problems(put(corpus / "m.jsonl", "\n".join(lines)))
    assert list(found) == ["m.jsonl:1", "m.jsonl:3", "m.jsonl:4"]
    assert "Its keys are wave" in found["m.jsonl:3"]


@pytest.mark.parametrize(
    ("row", "reading"),
    [("{id}|{speaker}|{text}", "id|speaker|text"), ("{id}|{text}|{n}", "id|text|speaker")],
)
def test_a_guess_at_the_columns_is_told_and_can_be_overruled(corpus, row, reading, caplog):
    put(corpus / "metadata.csv", written(row))
    assert [text for *_, text in said(corpus)] == [ONE, TWO, THREE]
    assert f"are read as {reading}. If that is wrong" in caplog.text
    assert "data.columns=" in caplog.text
    caplog.clear()
    assert said(corpus, columns=reading.replace("speaker", "skip")) == PLAIN
    assert not caplog.text
    with pytest.raises(UserError, match="Did you mean speaker"):
        said(corpus, columns=["id", "speeker"])
    with pytest.raises(UserError, match="must include id or audio"):
        said(corpus, columns="text")


def test_one_odd_name_does_not_make_a_column_text(corpus):
    put(corpus / "metadata.csv", written("{id}|{speaker}|{text}").replace("bob", "Bob Jr."))
    assert said(corpus)[:2] == [NAMED[0], ("a2", "Bob Jr.", TWO)]


def test_votes_are_no_text_and_a_list_without_any_is_told(corpus, caplog):
    path = put(corpus / "votes.tsv", written("{id}.wav\t{n}", "path\tup_votes"))
    assert said(path) == said(corpus) == [(name, None, None) for name, *_ in PLAIN]
    assert "votes.tsv gives none of the audio a transcript" in caplog.text


def test_single_words_and_speakers_with_longer_names():
    rows = [(f"{d}_{s}", s, d) for s in ("jackson", "yweweler") for d in ("one", "two", "six")]
    make(".", *(f"{name}.wav" for name, *_ in rows), metadata__csv="\n".join(map("|".join, rows)))
    assert said(".") == rows


def test_lists_in_a_folder_of_their_own(corpus):
    assert said(put(corpus / "filelists/x.txt", written("wavs/{id}.wav|{text}"))) == PLAIN
    assert said(put(corpus / "etc/txt.done.data", written('({id} "{text}")'))) == PLAIN
    assert said(corpus) == PLAIN


def test_lists_of_other_names_count_only_if_they_describe_most_of_the_audio(corpus, caplog):
    put(corpus / "test.txt", f"a3|{THREE}")
    put(corpus / "README.txt", "Recorded at home, in 2020.\n")
    assert [text for *_, text in said(corpus)] == [None] * 3
    assert "Only some of the audio is listed in test.txt" in caplog.text
    put(corpus / "other.txt", f"a1|{ONE}\na2|{TWO}")
    assert said(corpus) == PLAIN
    assert "these are used: other.txt, test.txt" in caplog.text


def test_audio_that_a_cut_list_has_lost_is_remarked_on(corpus, caplog):
    put(corpus / "metadata.csv", f"a1|{ONE}")
    said(corpus)
    assert "lists them: a2.wav, a3.wav" in caplog.text


def test_arctic(corpus):
    (corpus / "wavs").rename(corpus / "wav")
    put(corpus / "etc/txt.done.data", '( a1 "One (1)." )\n(a2 "A \\"b\\".")\nnonsense\n')
    assert [u.text for u in read_corpus(corpus).utterances] == ["One (1).", 'A "b".']
    assert list(problems(corpus)) == ["txt.done.data:3"]


def test_transcripts_beside_the_audio(corpus):
    make(corpus / "wavs", a1__txt=ONE.encode("utf-16"), a2__LAB=f"\n{TWO}\r\n", README__txt="Hi")
    put(corpus / "wavs/a3.wav.txt", THREE.replace(" ", "\n"))
    assert said(corpus) == PLAIN
    (corpus / "wavs/a2.wav").unlink()
    assert "is missing" in problems(corpus)["wavs/a2.LAB"]


def test_libritts():
    chapter = make("dev/84/121/", "84_121_000008_000001.wav", "84_121.trans.tsv")
    put(chapter / "84_121_000008_000001.original.txt", "Mr. Lee.")
    put(chapter / "84_121_000008_000001.normalized.txt", "Mister Lee.")
    assert said(".") == [("84_121_000008_000001", "84", "Mister Lee.")]


def test_librispeech():
    chapter = make("dev/61/709", "61-709-0000.flac", "61-709-0001.flac")
    put(chapter / "61-709.trans.txt", "61-709-0000 HE BEGAN\n61-709-0001 GIVE NOT\n")
    assert said(".") == [("61-709-0000", "61", "HE BEGAN"), ("61-709-0001", "61", "GIVE NOT")]
    (chapter / "61-709-0001.flac").unlink()
    assert list(problems(".")) == ["dev/61/709/61-709.trans.txt:2"]


@pytest.mark.parametrize(
    ("folder", "endings"),
    [("wav48", [".wav"]), ("wav48_silence_trimmed", ["_mic1.flac", "_mic2.flac"])],
)
def test_vctk(folder, endings):
    names = ("p225/p225_001", "s5/s5_002", "p315/p315_001")
    make(folder, *(name + ending for name in names for ending in endings))
    make("txt", **{"p225/p225_001.txt": ONE, "s5/s5_002.txt": TWO})
    assert said(".") == [
        ("p225_001", "p225", ONE),
        ("p315_001", "p315", None),
        ("s5_002", "s5", TWO),
    ]
    assert all(u.file.endswith(endings[0]) for u in read_corpus(Path()).utterances)


def test_common_voice():
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tlocale\n"
    rows = ['c1\tx_1.mp3\tf1\t"Stop, he said.\t2\ten\n', 'c2\tx_2.mp3\tf2\tNo."\t2\ten\n']
    make("cv/en", "clips/x_1.mp3", "clips/x_2.mp3", "clips/x_3.mp3")
    make("cv/en", validated__tsv=header + "".join(rows), dev__tsv=header + rows[1])
    assert said("cv") == [("x_1", "c1", '"Stop, he said.'), ("x_2", "c2", 'No."')]
    assert said("cv/en/dev.tsv") == [("x_2", "c2", 'No."')]


def test_kaldi_with_segments_and_a_command_that_is_not_run():
    make("recipe", "audio/long one.flac")
    make(
        "recipe/data/train",
        wav__scp="r1 audio/long one.flac\nr2 touch was-run |\n",
        segments="u1 r1 0 1.5\nu2\tr1 1.5 -1\n"
        "u3 r2 0 1\nu4 r9 0 1\nu5 r1 2 1\nu6 r1 x 1\nu1 r1 0 9",
        text=f"u1 {ONE}\nu2\t{TWO}\nu7 {THREE}\n",
        utt2spk="u1 ann\nu2 bob\n",
    )
    for path in ("recipe", "recipe/data/train", "recipe/data/train/wav.scp"):
        assert [(u.id, u.speaker, u.text, u.span) for u in read_corpus(Path(path)).utterances] == [
            ("u1", "ann", ONE, (0, 1.5)),
            ("u2", "bob", TWO, (1.5, None)),
        ]
    found = problems("recipe/data/train")
    assert list(found) == [*(f"segments:{line}" for line in range(3, 8)), "text:3"]
    assert "commands are never run" in found["segments:3"]
    assert not list(Path().rglob("was-run"))


def test_kaldi_without_segments_or_speakers(corpus):
    scp = written(f"u{{n}} {corpus.absolute()}/wavs/{{id}}.wav")
    make("data", wav__SCP=scp, text=written("u{n} {text}"), utt2spk=written("u{n} u{n}"))
    assert said("data") == [("u0", None, ONE), ("u1", None, TWO), ("u2", None, THREE)]


def test_parts_of_files(corpus, caplog):
    def spans(path):
        return [(u.id, u.span) for u in read_corpus(path).utterances]

    rows = [{"audio_filepath": "a1.wav", "offset": at, "duration": 2} for at in (0, 2.5)]
    assert spans(put(corpus / "m.json", "\n".join(map(json.dumps, rows)))) == [
        ("a1@0.00", (0, 2)),
        ("a1@2.50", (2.5, 4.5)),
    ]
    table = "file;start;end\na1;0,5;1:02.5\n{};70;71\n"
    assert spans(put(corpus / "x.csv", table.format("a1")))[0] == ("a1@0.50", (0.5, 62.5))
    assert spans(put(corpus / "x.csv", table.format("a2"))) == [("a1", None), ("a2", None)]
    assert "its start and end are not used" in caplog.text
    assert "not a time" in problems(put(corpus / "x.csv", "file;start;end\na1;;3"))["x.csv:2"]


def test_a_bare_folder_leaves_out_litter_and_generated_samples(corpus):
    litter = ("wavs/._a1.wav", ".hidden/x.wav", "__MACOSX/x.wav", "Thumbs.db", "wavs/a1.m4a")
    make(corpus, *litter, "runs/melgan/samples/x.wav", "runs/melgan/run.json", "B.WAV", "c.m4a")
    (corpus / "wavs/loop").symlink_to(corpus.absolute())
    assert [name for name, *_ in said(corpus)] == ["B", "c", "a1", "a2", "a3"]


def test_folders_tell_namesakes_apart_and_may_name_speakers(caplog):
    make("all", "ann/1.wav", "bob/day/1.wav", **{"ann/1.txt": ONE, "bob/day/1.txt": TWO})
    assert said("all") == [("ann/1", None, ONE), ("bob/day/1", None, TWO)]
    assert "data.speaker_folders=true" in caplog.text
    assert [speaker for _, speaker, _ in said("all", speaker_folders=True)] == ["ann", "bob"]


def test_several_corpora(corpus, caplog):
    put(corpus / "metadata.csv", written("{id}|{text}"))
    other = make("deep/other", "b.wav", metadata__csv=f"id|speaker|text\nb|cy|{TWO}\nc|cy|{ONE}")
    both = read_corpus(corpus, other)
    assert [(u.id, u.speaker) for u in both.utterances[2:]] == [("a3", "corpus"), ("b", "cy")]
    assert [problem.where for problem in both.problems] == ["other/metadata.csv:3"]
    assert "count as one speaker each: corpus" in caplog.text

    make(other, "a1.wav", metadata__csv=f"a1|{TWO}")
    expected = [
        *((f"corpus/{name}", None, text) for name, _, text in PLAIN),
        ("other/a1", None, TWO),
    ]
    assert said(corpus, other, speaker_folders=False) == expected
    assert [name for name, *_ in said(".")][2:] == ["corpus/a3", "deep/other/a1"]
    with pytest.raises(UserError, match="empty holds no recordings"):
        said(corpus, make("empty", "notes.md"))


def test_names_that_are_not_utf_8():
    os.mknod(b"caf\xe9.wav")
    assert said(".") == [("café", None, None)]
    assert said(put("list.csv", f"café|{ONE}")) == [("café", None, ONE)]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("corpus/wavz", "Did you mean corpus/wavs?"),
        ("Corpsu/wavs", "Did you mean corpus/wavs?"),
        ("corpus,corpus/wavs", "Write several as [corpus,corpus/wavs]"),
        ("x" * 300, "holds corpus"),
    ],
)
def test_a_mistyped_path(corpus, path, advice):
    with pytest.raises(UserError) as caught:
        read_corpus(Path(path))
    assert advice in str(caught.value)


def test_the_demo_corpus():
    assert len(said(DEMO_CORPUS)) == len(DEMO_CLIPS)
    assert 80 < sum(len(speech(i)) for i in range(len(DEMO_CLIPS))) / 22_050 < 100
    assert sum(path.stat().st_size for path in DEMO_CORPUS.rglob("*.*")) < 2_500_000
