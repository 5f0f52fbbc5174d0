"""Tests for running `prepare` on a folder that already contains a corpus."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import soundfile

from lt_tts.cli.main import main
from tests.cli.commands import command
from tests.data.corpora import read_rows
from tests.folders import killed_states, snapshot, unpack_release
from tests.preparing.readings import SENTENCES, record, replace_models, replace_whisper

METADATA = Path("corpus/metadata.csv")


@pytest.fixture
def corpus(monkeypatch):
    """Prepare the folder `corpus` from a.wav, which has the first three sentences."""
    replace_models(monkeypatch)
    prepare(record("a.wav", 0, 1, 2))


def prepare(*arguments, status=0):
    return command("prepare", *arguments, "-o", "corpus", status=status)


def read_texts():
    """Return the text of each clip by id, as training reads it."""
    return {clip_id: text for clip_id, _, text in read_rows("corpus")}


def trim_clip(path):
    """Edit a clip as a user might, and return its new content."""
    samples, rate = soundfile.read(path)
    soundfile.write(path, samples[2000:], rate)
    return Path(path).read_bytes()


def replace_in_file(path, old, new):
    content = Path(path).read_text()
    assert old in content
    Path(path).write_text(content.replace(old, new))


def test_recordings_are_added_and_identified_by_content(corpus):
    first = snapshot("corpus/wavs")
    prepare(record("b.wav", 3))
    prepare(record("tuesday/A.wav", 4))
    Path("a.wav").rename("renamed.wav")
    prepare("renamed.wav", shutil.copy("renamed.wav", "copy.wav"), "--text", "a.txt")
    assert "has changed since it was added" in prepare(record("b.wav", 5)).err
    ids = ["a-0001", "a-0002", "a-0003", "b-0001", "A_2-0001", "b_2-0001"]
    assert read_texts() == dict(zip(ids, SENTENCES, strict=False))
    assert snapshot("corpus/wavs").items() >= first.items()
    assert [row.split(",")[0] for row in Path("corpus/clips.csv").read_text().split()] == [
        "id",
        *ids,
    ]


@pytest.mark.parametrize("right_sentences", [0, 1])
def test_wrong_transcript_changes_nothing(corpus, right_sentences):
    Path("wrong.txt").write_text("\n".join([*SENTENCES[:right_sentences], *SENTENCES[10:12]]))
    before = snapshot()
    error = prepare("a.wav", "--text", "wrong.txt", "--whisper", "other", status=2).err
    assert "Check the text" in error
    assert snapshot() == before


def test_escape_codes_in_a_name_are_shown_as_text(corpus):
    name = "b\x1b]0;title\x07.wav"
    for result in (prepare(record(name, 3)), prepare(f"missing {name}", status=2)):
        assert r"b\x1b]0;title\x07." in result.out + result.err
        assert "\x1b" not in result.out + result.err


def test_failed_command_leaves_no_folder_and_keeps_its_transcriptions(monkeypatch):
    replace_models(monkeypatch)
    record("a.wav", 0, 1)
    Path("wrong.txt").write_text(SENTENCES[10])
    assert SENTENCES[0].lower() in prepare("a.wav", "--text", "wrong.txt", status=2).err
    assert not Path("corpus").exists()
    monkeypatch.delattr("lt_tts.metrics.whisper.Whisper.transcribe")
    prepare("a.wav")
    assert list(read_texts().values()) == SENTENCES[:2]


def test_edits_survive_until_overwrite(corpus):
    original = snapshot("corpus")
    trimmed = trim_clip("corpus/wavs/a-0001.wav")
    METADATA.write_text(f"a-0001|{SENTENCES[0]}\na-0002|Corrected.")
    assert "a-0001, a-0002, a-0003" in prepare("a.wav").out
    prepare("a.wav", record("b.wav", 3))
    assert read_texts() == {"a-0001": SENTENCES[0], "a-0002": "Corrected.", "b-0001": SENTENCES[3]}
    assert Path("corpus/wavs/a-0001.wav").read_bytes() == trimmed

    replace_in_file(METADATA, SENTENCES[3], "Another recording's edit.")
    prepare("a.wav", "--overwrite")
    assert sorted(read_texts().values()) == sorted([*SENTENCES[:3], "Another recording's edit."])
    assert Path("corpus/wavs/a-0001.wav").read_bytes() == original["wavs/a-0001.wav"]


def test_deleted_clip_stays_deleted(corpus):
    Path("corpus/wavs/a-0002.wav").unlink()
    replace_in_file(METADATA, f"a-0002|{SENTENCES[1]}\n", "")
    before = snapshot()
    prepare("a.wav")
    assert snapshot() == before


def test_changed_transcript_gives_the_same_corpus_as_a_fresh_run(corpus):
    without_second = [SENTENCES[0].upper(), SENTENCES[2]]
    for number, lines in enumerate([without_second, SENTENCES[:3]]):
        Path("a.txt").write_text("\n".join(lines))
        prepare("a.wav")
        command("prepare", "a.wav", "-o", f"fresh{number}")
        assert snapshot("corpus/wavs") == snapshot(f"fresh{number}/wavs")
        for name in ("metadata.csv", "clips.csv", "left_out.csv"):
            assert Path("corpus", name).read_text() == Path(f"fresh{number}", name).read_text()
        assert list(read_texts().values()) == lines


def test_left_out_clip_keeps_its_audio_until_it_is_usable(corpus):
    original = Path("corpus/wavs/a-0002.wav").read_bytes()
    replace_in_file("a.txt", SENTENCES[1], "")
    assert "Their audio is in corpus/left_out" in prepare("a.wav").err
    assert snapshot("corpus/left_out") == {"a-0002.wav": original}
    [row] = csv.DictReader(Path("corpus/left_out.csv").read_text().splitlines())
    assert (row["id"], row["heard"]) == ("a-0002", SENTENCES[1].lower())
    assert "No problems" in command("check", "corpus").out

    before = snapshot("corpus")
    prepare("a.wav")
    assert snapshot("corpus") == before
    prepare(record("a.wav", 0, 1, 2))
    assert not snapshot("corpus/left_out")
    assert Path("corpus/wavs/a-0002.wav").read_bytes() == original


def test_summary_counts_the_whole_corpus_without_its_harmful_clips(corpus):
    samples, rate = soundfile.read("corpus/wavs/a-0002.wav")
    soundfile.write("corpus/wavs/a-0002.wav", (12 * samples).clip(-1, 1), rate)
    result = prepare(record("b.wav", *range(3, 24)))
    assert "a-0002 is clipped" in result.err
    seconds = [soundfile.info(path).duration for path in sorted(Path("corpus/wavs").iterdir())]
    minutes = (sum(seconds) - seconds[1]) / 60
    assert f"{minutes:.1f} minutes of usable speech in 23 clips" in result.out
    assert "About 9 more minutes" in result.out

    Path("corpus/accepted.txt").write_text("a-0002\n")
    assert "in 24 clips" in prepare("b.wav").out


def test_edited_clip_is_kept_when_its_sentence_is_removed(corpus):
    trimmed = trim_clip("corpus/wavs/a-0002.wav")
    replace_in_file("a.txt", SENTENCES[1], "")
    prepare("a.wav")
    assert list(read_texts().values()) == SENTENCES[:3]
    assert Path("corpus/wavs/a-0002.wav").read_bytes() == trimmed


def test_transcript_replaces_whisper_text_but_not_the_reverse(corpus):
    prepare(record("b.wav", 3, text=False))
    assert read_texts()["b-0001"] == SENTENCES[3].lower()
    prepare(record("b.wav", 3))
    for text in ("a.txt", "b.txt"):
        Path(text).unlink()
    prepare("a.wav", "b.wav")
    assert list(read_texts().values()) == SENTENCES[:4]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("top", ["", "id|text\n", "# my notes\n\n"])
def test_rows_are_added_to_a_list_that_an_editor_saved(corpus, encoding, top):
    listing = top + METADATA.read_text().replace(SENTENCES[1], "Café, naïve.").rstrip()
    METADATA.write_text(listing, encoding, newline="\r\n")
    prepare("a.wav", record("b.wav", 3))
    assert list(read_texts().values()) == [SENTENCES[0], "Café, naïve.", *SENTENCES[2:4]]
    assert METADATA.read_text("utf-8-sig").startswith(listing)


@pytest.mark.parametrize("row_format", ["{}\t{}", '{},"{}"', "{}|ann|{}", "{1}|{0}", '"{}"|"{}"'])
def test_rows_are_not_added_to_a_list_in_another_format(corpus, row_format):
    METADATA.write_text("".join(row_format.format(*row) + "\n" for row in read_texts().items()))
    record("b.wav", 3)
    before = snapshot()
    prepare("a.wav")
    assert "no longer has rows of id|text" in prepare("b.wav", status=2).err
    assert snapshot() == before


def test_undecodable_list_is_left_unchanged(corpus):
    METADATA.write_text(METADATA.read_text().replace(SENTENCES[1], "Café."), "cp1252")
    record("b.wav", 3)
    before = snapshot()
    assert "metadata.csv:2 is not valid UTF-8" in prepare("b.wav", status=2).err
    assert snapshot() == before


def test_missing_list_is_restored(corpus):
    prepare(record("b.wav", 3))
    listing = METADATA.read_text()
    METADATA.unlink()
    prepare("a.wav")
    assert METADATA.read_text() == listing


def test_clip_added_by_the_user_is_not_overwritten(corpus):
    shutil.copy("corpus/wavs/a-0001.wav", "corpus/wavs/b-0001.wav")
    prepare(record("b.wav", 3))
    assert (
        Path("corpus/wavs/b-0001.wav").read_bytes() == Path("corpus/wavs/a-0001.wav").read_bytes()
    )
    assert read_texts()["b-0001_2"] == SENTENCES[3]


def test_rerun_recovers_from_a_kill_between_any_two_writes(corpus, monkeypatch):
    record("b.wav", 3, 4)
    with killed_states(monkeypatch, "corpus") as states:
        prepare("b.wav")
    assert len(states) > 5
    for state in states:
        command("prepare", "b.wav", "-o", state)
        assert snapshot(state / "wavs") == snapshot("corpus/wavs")
        for name in ("metadata.csv", "clips.csv"):
            assert (state / name).read_text() == Path("corpus", name).read_text()


def test_concurrent_commands_both_add_their_clips(corpus):
    recordings = [record("b.wav", 3), record("c.wav", 4)]
    with ThreadPoolExecutor() as pool:
        statuses = pool.map(lambda path: main(["prepare", str(path), "-o", "corpus"]), recordings)
    assert list(statuses) == [0, 0]
    assert sorted(read_texts().values()) == sorted(SENTENCES[:5])


@pytest.mark.parametrize("is_edited", [False, True])
def test_corpus_from_the_release_is_extended_without_loss(is_edited, monkeypatch):
    unpack_release("prepared", "reading.")
    Path("prepared").rename("corpus")
    if is_edited:
        trim_clip("corpus/wavs/reading-0001.wav")
        METADATA.write_text("reading-0001|Corrected.\n")
    original_texts = read_texts()
    clips = snapshot("corpus/wavs")
    replace_whisper(monkeypatch)
    with monkeypatch.context() as patch:
        replace_models(patch)
        prepare(record("other/reading.flac", 5))
    assert read_texts() == original_texts | {"reading_2-0001": SENTENCES[5]}

    # When its transcript gains the missing sentence, the original recording gains a clip.
    hypotheses = iter([SENTENCES[2], SENTENCES[18], SENTENCES[15]])
    monkeypatch.setattr("lt_tts.metrics.whisper.Whisper.transcribe", lambda *_: next(hypotheses))
    replace_in_file("reading.txt", SENTENCES[15], f"{SENTENCES[18]}\n{SENTENCES[15]}")
    prepare("reading.flac")
    assert read_texts() == original_texts | {
        "reading-0002": SENTENCES[18],
        "reading_2-0001": SENTENCES[5],
    }
    assert snapshot("corpus/wavs").items() >= clips.items()
