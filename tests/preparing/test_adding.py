"""Running `prepare` on a folder that already holds a corpus."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
import soundfile

from lt_tts.cli.main import main
from lt_tts.data.readers import read_corpus
from tests.cli.commands import command
from tests.folders import snapshot, unpack_release
from tests.preparing.readings import SENTENCES, record, replace_models, replace_whisper

METADATA = Path("me/metadata.csv")


@pytest.fixture
def me(monkeypatch):
    """A corpus of the first three sentences, from a.wav."""
    replace_models(monkeypatch)
    prepare(record("a.wav", 0, 1, 2))


def prepare(*arguments, status=0):
    return command("prepare", *arguments, "-o", "me", status=status)


def texts(folder="me"):
    corpus = read_corpus(Path(folder))
    assert not corpus.problems
    return {utterance.id: utterance.text for utterance in corpus.utterances}


def trim(path):
    samples, rate = soundfile.read(path)
    soundfile.write(path, samples[2000:], rate)
    return Path(path).read_bytes()


def rewrite(path, old, new):
    content = Path(path).read_text()
    assert old in content
    Path(path).write_text(content.replace(old, new))


def test_recordings_are_added_and_known_by_their_content(me):
    first = snapshot("me/wavs")
    prepare(record("b.wav", 3))
    prepare(record("tuesday/A.wav", 4))
    Path("a.wav").rename("renamed.wav")
    prepare("renamed.wav", shutil.copy("renamed.wav", "copy.wav"), "--text", "a.txt")
    assert "is not the recording that it was" in prepare(record("b.wav", 5)).err
    ids = ["a-0001", "a-0002", "a-0003", "b-0001", "A_2-0001", "b_2-0001"]
    assert texts() == dict(zip(ids, SENTENCES, strict=False))
    assert snapshot("me/wavs").items() >= first.items()
    assert [row.split(",")[0] for row in Path("me/clips.csv").read_text().split()] == ["id", *ids]


@pytest.mark.parametrize("right_sentences", [0, 1])
def test_a_wrong_text_changes_nothing(me, right_sentences):
    Path("wrong.txt").write_text("\n".join([*SENTENCES[:right_sentences], *SENTENCES[10:12]]))
    before = snapshot()
    error = prepare("a.wav", "--text", "wrong.txt", "--whisper", "other", status=2).err
    assert "Check the text" in error
    assert snapshot() == before


def test_a_failure_leaves_no_folder_and_is_not_heard_again(monkeypatch):
    replace_models(monkeypatch)
    record("a.wav", 0, 1)
    Path("wrong.txt").write_text(SENTENCES[10])
    assert SENTENCES[0].lower() in prepare("a.wav", "--text", "wrong.txt", status=2).err
    assert not Path("me").exists()
    monkeypatch.delattr("lt_tts.metrics.whisper.Whisper.transcribe")
    prepare("a.wav")
    assert list(texts().values()) == SENTENCES[:2]


def test_edits_survive_until_overwrite(me):
    original = snapshot("me")
    trimmed = trim("me/wavs/a-0001.wav")
    METADATA.write_text(f"a-0001|{SENTENCES[0]}\na-0002|Corrected.")
    assert "a-0001, a-0002, a-0003" in prepare("a.wav").out
    prepare("a.wav", record("b.wav", 3))
    assert texts() == {"a-0001": SENTENCES[0], "a-0002": "Corrected.", "b-0001": SENTENCES[3]}
    assert Path("me/wavs/a-0001.wav").read_bytes() == trimmed

    rewrite(METADATA, SENTENCES[3], "Another recording's edit.")
    prepare("a.wav", "--overwrite")
    assert sorted(texts().values()) == sorted([*SENTENCES[:3], "Another recording's edit."])
    assert Path("me/wavs/a-0001.wav").read_bytes() == original["wavs/a-0001.wav"]


def test_a_deleted_clip_stays_deleted(me):
    Path("me/wavs/a-0002.wav").unlink()
    rewrite(METADATA, f"a-0002|{SENTENCES[1]}\n", "")
    before = snapshot()
    prepare("a.wav")
    assert snapshot() == before


def test_a_changed_text_gives_the_same_corpus_as_a_first_run(me):
    without_second = [SENTENCES[0].upper(), SENTENCES[2]]
    for number, lines in enumerate([without_second, SENTENCES[:3]]):
        Path("a.txt").write_text("\n".join(lines))
        prepare("a.wav")
        command("prepare", "a.wav", "-o", f"fresh{number}")
        assert snapshot("me/wavs") == snapshot(f"fresh{number}/wavs")
        for name in ("metadata.csv", "clips.csv", "left_out.csv"):
            assert Path("me", name).read_text() == Path(f"fresh{number}", name).read_text()
        assert list(texts().values()) == lines


def test_an_edited_clip_is_not_removed_with_its_sentence(me):
    trimmed = trim("me/wavs/a-0002.wav")
    rewrite("a.txt", SENTENCES[1], "")
    prepare("a.wav")
    assert list(texts().values()) == SENTENCES[:3]
    assert Path("me/wavs/a-0002.wav").read_bytes() == trimmed


def test_a_transcript_replaces_whispers_words_and_not_the_reverse(me):
    prepare(record("b.wav", 3, text=False))
    assert texts()["b-0001"] == SENTENCES[3].lower()
    prepare(record("b.wav", 3))
    for text in ("a.txt", "b.txt"):
        Path(text).unlink()
    prepare("a.wav", "b.wav")
    assert list(texts().values()) == SENTENCES[:4]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("top", ["", "id|text\n", "# my notes\n\n"])
def test_a_list_that_an_editor_saved_is_added_to(me, encoding, top):
    listing = top + METADATA.read_text().replace(SENTENCES[1], "Café, naïve.").rstrip()
    METADATA.write_text(listing, encoding, newline="\r\n")
    prepare("a.wav", record("b.wav", 3))
    assert list(texts().values()) == [SENTENCES[0], "Café, naïve.", *SENTENCES[2:4]]
    assert METADATA.read_text("utf-8-sig").startswith(listing)


@pytest.mark.parametrize("form", ["{}\t{}", '{},"{}"', "{}|ann|{}", "{1}|{0}", '"{}"|"{}"'])
def test_rows_are_not_added_to_a_list_of_another_form(me, form):
    METADATA.write_text("".join(form.format(*row) + "\n" for row in texts().items()))
    record("b.wav", 3)
    before = snapshot()
    prepare("a.wav")
    assert "no longer has rows of id|text" in prepare("b.wav", status=2).err
    assert snapshot() == before


def test_a_missing_list_is_written_again(me):
    prepare(record("b.wav", 3))
    listing = METADATA.read_text()
    METADATA.unlink()
    prepare("a.wav")
    assert METADATA.read_text() == listing


def test_a_users_own_clip_keeps_its_name(me):
    shutil.copy("me/wavs/a-0001.wav", "me/wavs/b-0001.wav")
    prepare(record("b.wav", 3))
    assert Path("me/wavs/b-0001.wav").read_bytes() == Path("me/wavs/a-0001.wav").read_bytes()
    assert texts()["b-0001_2"] == SENTENCES[3]


def test_a_kill_between_any_two_files_is_repaired_by_the_same_command(me, monkeypatch):
    record("b.wav", 3, 4)
    replace, numbers = os.replace, count()

    def copy_then_replace(source, target):
        shutil.copytree("me", f"killed{next(numbers)}")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_then_replace)
        prepare("b.wav")
    states = sorted(Path().glob("killed*"))
    assert len(states) > 5
    for state in states:
        command("prepare", "b.wav", "-o", state)
        assert snapshot(state / "wavs") == snapshot("me/wavs")
        for name in ("metadata.csv", "clips.csv"):
            assert (state / name).read_text() == Path("me", name).read_text()


def test_two_commands_at_once_both_add_their_clips(me):
    recordings = [record("b.wav", 3), record("c.wav", 4)]
    with ThreadPoolExecutor() as pool:
        statuses = pool.map(lambda path: main(["prepare", str(path), "-o", "me"]), recordings)
    assert list(statuses) == [0, 0]
    assert sorted(texts().values()) == sorted(SENTENCES[:5])


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_corpus_of_the_release_is_added_to_without_loss(is_edited, monkeypatch):
    unpack_release("prepared", "reading.")
    Path("prepared").rename("me")
    if is_edited:
        trim("me/wavs/reading-0001.wav")
        METADATA.write_text("reading-0001|Corrected.\n")
    earlier, clips = texts(), snapshot("me/wavs")
    replace_whisper(monkeypatch)
    with monkeypatch.context() as patch:
        replace_models(patch)
        prepare(record("other/reading.flac", 5))
    assert texts() == earlier | {"reading_2-0001": SENTENCES[5]}

    # With the sentence that its text lacked, the release's own recording gains a clip.
    heard = iter([SENTENCES[2], SENTENCES[18], SENTENCES[15]])
    monkeypatch.setattr("lt_tts.metrics.whisper.Whisper.transcribe", lambda *_: next(heard))
    rewrite("reading.txt", SENTENCES[15], f"{SENTENCES[18]}\n{SENTENCES[15]}")
    prepare("reading.flac")
    assert texts() == earlier | {"reading-0002": SENTENCES[18], "reading_2-0001": SENTENCES[5]}
    assert snapshot("me/wavs").items() >= clips.items()
