"""`lt-tts speak` for books, with a voice that says each letter as a tone."""

import re
import shutil
import signal
import sys
from pathlib import Path

import av
import numpy as np
import pyloudnorm
import pytest
import soundfile

from lt_tts.books import script
from lt_tts.books.takes import open_takes
from lt_tts.files.ownership import read_seal
from tests.books.epubs import picture, write_chapters
from tests.books.media import decode, read_chapters
from tests.cli.commands import Process, command
from tests.voices import HOP, RATE, recognize_tones, train_voice

CHAPTERS = {"One": "Abc. Bad.", "Two: A/B?": "Cab.", "Three": "Dec."}


@pytest.fixture
def speak(voices):
    def run(*arguments, source="book.epub", model=None, status=0):
        model = model or voices("conv_voice")
        text = ["--text-file", source] if source else []
        return command("speak", model, "--speaker", "low", *text, *arguments, status=status)

    return run


def read_cues(path):
    cues = []
    for entry in Path(path).read_text().strip().split("\n\n"):
        _, times, text = entry.split("\n")
        numbers = np.array(re.findall(r"\d+", times), float).reshape(2, 4)
        cues.append((text, *(numbers @ [3600, 60, 1, 0.001])))
    return cues


def listen(audio, start=0, end=60):
    """Return the letters between two times, leaving out the faint hiss around each sentence."""
    frames = audio[round(start * RATE) : round(end * RATE)]
    level = np.convolve(np.abs(frames), np.ones(HOP), "same")
    return recognize_tones(frames * (level > level.max() / 5)).replace(" ", "")


@pytest.mark.parametrize("output", ["book.m4b", "book.mp3"])
def test_book_has_its_chapters_tags_and_subtitles(speak, output):
    write_chapters(CHAPTERS)
    speak("-o", output, "--subtitles", "book.srt")
    audio, _ = decode(output)
    chapters = [(title, listen(audio, *times)) for title, *times in read_chapters(output)]
    assert chapters == [("One", "abcbad"), ("Two: A/B?", "cab"), ("Three", "dec")]
    cues = [(text, listen(audio, *times)) for text, *times in read_cues("book.srt")]
    assert cues == [("Abc.", "abc"), ("Bad.", "bad"), ("Cab.", "cab"), ("Dec.", "dec")]
    with av.open(output) as container:
        assert container.metadata["title"] == "Café & Bead"
        assert container.metadata["artist"] == "Ada Dace"
        assert bytes(next(container.demux(video=0))) == picture()
    assert read_seal(Path(output)) == "speak"


@pytest.mark.slow
def test_times_do_not_drift_over_many_chapters(speak):
    write_chapters({f"Chapter {number}": "Abc." for number in range(30)})
    speak("-o", "book.m4b", "--subtitles", "book.srt")
    audio, _ = decode("book.m4b")
    onsets = [
        np.argmax(np.abs(audio[round(start * RATE) :][:RATE]) > 0.05) / RATE
        for _, start, _ in read_cues("book.srt")
    ]
    assert len(onsets) == 30
    assert np.ptp(onsets) < 0.01


def test_folder_has_a_tagged_file_for_each_chapter(speak):
    write_chapters(CHAPTERS)
    speak("-o", "out")
    names = ["01 One.mp3", "02 Two A B.mp3", "03 Three.mp3"]
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == names
    with av.open(f"out/{names[1]}") as container:
        tags = container.metadata
    assert (tags["title"], tags["track"], tags["album"]) == ("Two: A/B?", "2/3", "Café & Bead")
    assert listen(decode(f"out/{names[1]}")[0]) == "cab"

    # Of the files that no longer belong, the one that the user has edited stays.
    first = Path("out", names[0]).stat()
    Path("out", names[2]).write_bytes(b"edited")
    write_chapters({"One": CHAPTERS["One"], "Last": "Cab.", "End": "Dec."})
    assert "Speaking 0 of 3" in speak("-o", "out").out
    names = ["01 One.mp3", "02 Last.mp3", "03 End.mp3", "03 Three.mp3"]
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == names
    assert Path("out", names[0]).stat().st_ino == first.st_ino


@pytest.mark.slow
def test_only_changed_chapters_are_spoken_again(speak):
    write_chapters(CHAPTERS)
    speak("-o", "book.wav")
    write_chapters(CHAPTERS | {"Three": "Bed."})
    assert "Speaking 1 of 3" in speak("-o", "book.wav").out
    Path("words.txt").write_text("cab|ace\n")
    assert "Speaking 1 of 3" in speak("-o", "book.wav", "--lexicon", "words.txt").out
    next(Path(".book.wav.chapters").glob("*.flac")).write_bytes(b"damaged")
    assert "Speaking 1 of 3" in speak("-o", "book.wav", "--lexicon", "words.txt").out
    speak("-o", "fresh.wav", "--lexicon", "words.txt")
    assert Path("book.wav").read_bytes() == Path("fresh.wav").read_bytes()
    assert len(list(Path(".book.wav.chapters").glob("*.flac"))) == 3


@pytest.mark.parametrize(
    "change", [("--seed", 1), ("--speed", 1.2), ("--loudness", "off"), ("--speaker", "high")]
)
@pytest.mark.slow
def test_changed_setting_is_spoken_again(speak, change):
    write_chapters({"One": "Abc."})
    speak("-o", "book.wav")
    assert "Speaking 1 of 1" in speak("-o", "book.wav", *change).out


@pytest.mark.slow
def test_voice_is_known_by_its_weights(speak, voices, tones):
    write_chapters({"One": "Abc.", "Two": '&lt;voice name="guest"&gt;Cab.&lt;/voice&gt;'})
    shutil.copytree(voices("conv_voice"), "guest")
    assert speak("-o", "book.wav").out.count("for <voice>") == 1
    assert "Speaking 0 of 2" in speak("-o", "book.wav", model="guest").out
    shutil.rmtree("guest")
    train_voice("conv_voice", f"data.path={tones}", "run_dir=guest")
    assert "Speaking 1 of 2" in speak("-o", "book.wav").out
    assert "Speaking 2 of 2" in speak("-o", "book.wav", model="guest").out


def test_long_chapter_is_saved_in_parts(speak, monkeypatch):
    monkeypatch.setattr(script, "_PART_CHARACTERS", 4)
    Path("book.txt").write_text("Abc.\n\nBad.\n\nCab.")
    speak("-o", "book.m4b", source="book.txt")
    assert len(list(Path(".book.m4b.chapters").glob("*.flac"))) == 3
    [(title, *times)] = read_chapters("book.m4b")
    assert (title, listen(decode("book.m4b")[0], *times)) == ("book", "abcbadcab")


def test_long_text_file_can_be_resumed_in_any_format(speak, monkeypatch):
    monkeypatch.setattr("lt_tts.cli.speak._MIN_BOOK_CHARACTERS", 3)
    Path("book.txt").write_text("Abc.")
    speak("-o", "book.flac", source="book.txt")
    assert "Speaking 0 of 1" in speak("-o", "book.flac", source="book.txt").out


def test_markdown_becomes_chapters_without_its_footnotes(speak):
    Path("book.md").write_text("# Ace\n\nBad.[^x]\n\n# Bed\n\nCab.\n\n[^x]: Dec.\n")
    assert "Left out: 1 footnote." in speak("-o", "book.m4b", source="book.md").out
    audio, _ = decode("book.m4b")
    chapters = [(title, listen(audio, *times)) for title, *times in read_chapters("book.m4b")]
    assert chapters == [("Ace", "acebad"), ("Bed", "bedcab")]


def test_mistake_in_last_chapter_stops_before_any_speech(speak):
    write_chapters(CHAPTERS | {"Four": '&lt;voice name="./nobody"&gt;Abc.&lt;/voice&gt;'})
    assert "In 'Four': <voice> names './nobody'" in speak("-o", "book.m4b", status=2).err
    assert [path.name for path in Path().iterdir()] == ["book.epub"]


def test_chapter_that_cannot_be_said_is_reported(speak):
    write_chapters({"One": "Abc.", "Greek": "λόγος"})
    assert "'Greek' is left out" in speak("-o", "book.wav").err


@pytest.mark.parametrize("name", ["book.m4b", "book.srt", "out/01 One.mp3"])
@pytest.mark.slow
def test_files_of_others_are_kept(speak, name):
    write_chapters({"One": "Abc."})
    arguments = ["-o", "out" if "/" in name else "book.m4b", "--subtitles", "book.srt"]
    speak(*arguments)
    speak(*arguments)
    edited = Path(name).read_bytes() + b"\n"
    Path(name).write_bytes(edited)
    assert "would be overwritten" in speak(*arguments, status=2).err
    assert Path(name).read_bytes() == edited
    speak(*arguments, "--overwrite")
    assert Path(name).read_bytes() == edited[:-1]


def test_second_run_on_one_output_is_refused(speak):
    write_chapters({"One": "Abc."})
    with open_takes(Path("book.m4b"), is_folder=False):
        assert "Another `lt-tts speak`" in speak("-o", "book.m4b", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_interrupted_book_resumes(speak, voices, stop):
    write_chapters({"Old": "Dec."})
    speak("-o", "book.m4b")
    old = Path("book.m4b").read_bytes()
    write_chapters({"One": "Abc.", "Two": "Bad cab, dec ace. " * 40})
    arguments = ["speak", voices("conv_voice"), "--speaker", "low", "--text-file", "book.epub"]
    with Process([sys.executable, "-m", "lt_tts", *arguments, "-o", "book.m4b"]) as process:
        process.wait_until(
            lambda: len(list(Path(".book.m4b.chapters").glob("?" * 32 + ".json"))) > 1
        )
        process.popen.send_signal(stop)
        process.finish(130 if stop == signal.SIGINT else -stop)
    assert Path("book.m4b").read_bytes() == old

    assert "Speaking 1 of 2" in speak("-o", "book.m4b").out
    speak("-o", "fresh.m4b")
    assert Path("book.m4b").read_bytes() == Path("fresh.m4b").read_bytes()
    assert not list(Path().rglob("*.partial"))


def test_subtitles_of_a_short_text(speak):
    text = 'Abc.\n\nAbc.\n\n<sub alias="bad">1984</sub>.<break time="1s"/>'
    speak(text, "-o", "a.wav", "--subtitles", "a.srt", source=None)
    audio, _ = soundfile.read("a.wav")
    cues = [(text, listen(audio, *times)) for text, *times in read_cues("a.srt")]
    assert cues == [("Abc.", "abc"), ("Abc.", "abc"), ("1984.", "bad")]


@pytest.mark.parametrize(("flags", "expected"), [([], -18), (["--loudness", -30], -30)])
@pytest.mark.slow
def test_loudness_applies_to_every_mode(speak, flags, expected):
    text = "Abc bad cab dec ace bed"
    Path("list.txt").write_text(f"row|{text}\n")
    write_chapters({"One": text})
    speak(text, "-o", "text.wav", *flags, source=None)
    speak("--file", "list.txt", "-o", ".", *flags, source=None)
    speak("-o", "book.m4b", *flags)
    for name in ("text.wav", "row.wav", "book.m4b"):
        audio, _ = decode(name)
        assert pyloudnorm.Meter(RATE).integrated_loudness(audio) == pytest.approx(expected, abs=1.5)


def test_dry_run_prints_phonemes(speak):
    write_chapters({"One": "Abc.", "Two": "Cab."})
    assert speak("--dry-run", "--phonemes").out == "Abc.\tabc\nCab.\tcab\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.wav", "--loudness", "18"], "--loudness must be"),
        (["-o", "a.wav", "--loudness", "loud"], "or off"),
        (["-o", "a.wav", "--phonemes"], "Add --dry-run"),
        (["-o", "a.wav", "--subtitles", "a.vtt"], "must name an .srt file"),
        (["-o", "book.m4"], "create that folder first"),
    ],
)
def test_bad_option_is_refused(arguments, message):
    assert (
        message in command("speak", "no-voice", "--text-file", "a.epub", *arguments, status=2).err
    )
