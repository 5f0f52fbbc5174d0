"""Tests of transactions, partial files and seals."""

import errno
import os
import shutil
import signal
import sys
from pathlib import Path

import av
import pytest

from lt_tts.audio.writing import FORMATS, write_audio
from lt_tts.errors import UserError
from lt_tts.files import Transaction, remove_partial_files, write_text
from lt_tts.files.ownership import Owner, read_seal, write_under_free_name
from tests.cli.commands import ROOT, Process, run
from tests.folders import partial_files, snapshot
from tests.speech import tone

RATE = 16_000
SPEAK = Owner("speak")
WRITE_TWO_FILES = """
import os, signal, time
from pathlib import Path
from lt_tts.files import Transaction

with Transaction() as transaction:
    transaction.write(Path("out/a"), b"new")
    transaction.write(Path("out/b"), b"new")
"""


def speak(path, seconds=0.2):
    """Write a tone as the sealed output of `lt-tts speak`."""
    write_audio(path, [tone(440, seconds, RATE)], RATE, SPEAK)
    return path


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_partial_files_are_removed_only_after_writer_dies(stop):
    script = f"{WRITE_TWO_FILES}    print('paused', flush=True); time.sleep(600)"
    with Process([sys.executable, "-c", script], PYTHONPATH=str(ROOT)) as process:
        process.wait_until(lambda: process.output)
        in_use = partial_files()
        remove_partial_files(Path("out"))
        assert partial_files() == in_use != []
        process.popen.send_signal(stop)
        process.finish(-stop)
    Path("out/.speech.wav.4321.partial").write_text("as release 1335ad2 named them")
    remove_partial_files(Path("out"))
    assert snapshot("out") == {}


def test_sigterm_is_deferred_until_commit_ends():
    script = (
        f"{WRITE_TWO_FILES}    replace = os.replace\n"
        "    os.replace = lambda *paths: (replace(*paths), os.kill(os.getpid(), signal.SIGTERM))"
    )
    run([sys.executable, "-c", script], status=-signal.SIGTERM, PYTHONPATH=str(ROOT))
    remove_partial_files(Path("out"))
    assert snapshot("out") == {"a": b"new", "b": b"new"}


def test_failed_replace_restores_other_files(monkeypatch):
    for name in ("replaced", "removed", "busy"):
        write_text(Path(name), "old")
    before = snapshot()
    replace = os.replace

    def replace_unless_busy(source, target):
        if Path(target).name == "busy" and Path(source).read_bytes() == b"new":
            raise OSError(errno.EBUSY, "Busy")
        replace(source, target)

    def change_all():
        with Transaction() as transaction:
            transaction.remove(Path("removed"))
            for name in ("replaced", "folder/added", "busy"):
                transaction.write(Path(name), b"new")

    monkeypatch.setattr(os, "replace", replace_unless_busy)
    with pytest.raises(UserError, match="Cannot write busy"):
        change_all()
    assert snapshot() == before


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("seconds", [0.01, 3])
def test_seal_survives_copy_and_breaks_on_any_change(name, seconds):
    path = Path(shutil.copy(speak(Path(f"a.{name}"), seconds), f"copy.{name}"))
    assert read_seal(path) == "speak"
    content = path.read_bytes()
    for offset in {*range(0, len(content), len(content) // 40), len(content) - 1}:
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        assert read_seal(path) is None, offset
    path.write_bytes(content + b"\0")
    assert read_seal(path) is None


def test_file_with_copied_tags_is_not_replaced():
    with av.open(speak(Path("intro.mp3"))) as intro, av.open("episode.mp3", "w") as episode:
        episode.metadata.update(intro.metadata)
        track = episode.add_stream("libmp3lame", RATE, layout="mono")
        for frame in [*intro.decode(audio=0), None]:
            episode.mux(track.encode(frame))
    assert b"lt-tts speak sha256:" in Path("episode.mp3").read_bytes()
    with pytest.raises(UserError, match="would be overwritten"):
        speak(Path("episode.mp3"))


def test_empty_file_is_replaced_but_symlink_is_not():
    Path("empty.wav").touch()
    Path("link.wav").symlink_to(speak(Path("empty.wav")))
    with pytest.raises(UserError, match="would be overwritten"):
        speak(Path("link.wav"))


def test_edited_table_gets_a_numbered_name():
    table = Path("sweep.csv")
    for content in (b"first", b"second"):
        assert write_under_free_name(table, content) == table
    table.write_bytes(b"edited")
    for content in (b"third", b"fourth"):
        assert write_under_free_name(table, content).read_bytes() == content
    tables = {path.name: path.read_bytes() for path in Path().glob("*.csv")}
    assert tables == {"sweep.csv": b"edited", "sweep-2.csv": b"fourth"}


def test_file_created_during_write_is_kept():
    def blocks():
        Path("a.wav").write_text("mine")
        yield tone(440, 0.1, RATE)

    with pytest.raises(UserError, match="would be overwritten"):
        write_audio(Path("a.wav"), blocks(), RATE, SPEAK)
    assert snapshot() == {"a.wav": b"mine"}
