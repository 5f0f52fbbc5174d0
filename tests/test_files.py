"""Transactions, partial files and seals."""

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
from lt_tts.files.ownership import Owner, sealed_by, write_under_free_name
from tests.cli.commands import ROOT, Process, run
from tests.folders import partial_files, snapshot
from tests.speech import tone

RATE, SPEAK = 16_000, Owner("speak")
TWO_FILES = """
import os, signal, time
from pathlib import Path
from lt_tts.files import Transaction

with Transaction() as transaction:
    transaction.write(Path("out/a"), b"new")
    transaction.write(Path("out/b"), b"new")
"""


def speak(path, seconds=0.2):
    write_audio(path, [tone(440, seconds, RATE)], RATE, SPEAK)
    return path


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_partial_files_are_removed_only_once_their_writer_is_dead(stop):
    script = f"{TWO_FILES}    print('paused', flush=True); time.sleep(600)"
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


def test_sigterm_waits_until_every_file_has_taken_its_place():
    script = (
        f"{TWO_FILES}    replace = os.replace\n"
        "    os.replace = lambda *paths: (replace(*paths), os.kill(os.getpid(), signal.SIGTERM))"
    )
    run([sys.executable, "-c", script], status=-signal.SIGTERM, PYTHONPATH=str(ROOT))
    remove_partial_files(Path("out"))
    assert snapshot("out") == {"a": b"new", "b": b"new"}


def test_a_file_that_cannot_be_replaced_restores_the_others(monkeypatch):
    for name in ("replaced", "removed", "busy"):
        write_text(Path(name), "old")
    before, replace = snapshot(), os.replace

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
def test_a_seal_follows_a_copy_and_any_changed_byte_breaks_it(name, seconds):
    path = Path(shutil.copy(speak(Path(f"a.{name}"), seconds), f"copy.{name}"))
    assert sealed_by(path) == "speak"
    content = path.read_bytes()
    for at in {*range(0, len(content), len(content) // 40), len(content) - 1}:
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        assert sealed_by(path) is None, at
    path.write_bytes(content + b"\0")
    assert sealed_by(path) is None


def test_a_mix_that_ffmpeg_gives_the_same_tags_is_not_replaced():
    with av.open(speak(Path("intro.mp3"))) as intro, av.open("episode.mp3", "w") as episode:
        episode.metadata.update(intro.metadata)
        track = episode.add_stream("libmp3lame", RATE, layout="mono")
        for frame in [*intro.decode(audio=0), None]:
            episode.mux(track.encode(frame))
    assert b"lt-tts speak sha256:" in Path("episode.mp3").read_bytes()
    with pytest.raises(UserError, match="would be overwritten"):
        speak(Path("episode.mp3"))


def test_an_empty_file_is_replaced_and_a_link_is_not():
    Path("empty.wav").touch()
    Path("link.wav").symlink_to(speak(Path("empty.wav")))
    with pytest.raises(UserError, match="would be overwritten"):
        speak(Path("link.wav"))


def test_a_table_replaces_its_earlier_version_and_not_an_edited_one():
    table = Path("sweep.csv")
    for content in (b"first", b"second"):
        assert write_under_free_name(table, content) == table
    table.write_bytes(b"edited")
    for content in (b"third", b"fourth"):
        assert write_under_free_name(table, content).read_bytes() == content
    tables = {path.name: path.read_bytes() for path in Path().glob("*.csv")}
    assert tables == {"sweep.csv": b"edited", "sweep-2.csv": b"fourth"}


def test_a_file_that_appears_during_the_work_is_kept():
    def blocks():
        Path("a.wav").write_text("mine")
        yield tone(440, 0.1, RATE)

    with pytest.raises(UserError, match="would be overwritten"):
        write_audio(Path("a.wav"), blocks(), RATE, SPEAK)
    assert snapshot() == {"a.wav": b"mine"}
