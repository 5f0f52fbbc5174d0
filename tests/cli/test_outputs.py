"""Every command follows one rule: it replaces only its own unmodified output, unless it is given
--overwrite, and it changes nothing if it fails.
"""

import csv
import errno
import os
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from lt_tts.cli.main import COMMANDS, main
from tests.cli.commands import ROOT, Process, command, tiny, train
from tests.cli.test_import import save as save_hifigan
from tests.folders import PINNED, partial_files, snapshot
from tests.preparing import readings
from tests.speech import speech, write

MODELS, CORPUS = PINNED / "7b75cce/exports", PINNED / "7b75cce/corpus"
CLIP = CORPUS / "wavs/u0.wav"
SPEAK = ["speak", MODELS / "conv_voice", "--speaker=low"]
EVALUATE = ["evaluate", MODELS / "speaker_id", "--data", CORPUS, "--limit=1", "--players=0"]
CORPUS_FILES = ["metadata.csv", "clips.csv", "left_out.csv", "wavs/reading-0001.wav"]
EXPORT_FILES = ["config.json", "model.safetensors"]


@dataclass
class Case:
    arguments: list
    outputs: list[str]  # inside the folder `out`
    #: Whether it works around an edited file, where other commands refuse to run.
    merges: bool = False

    def run(self, *more, status=0):
        return command(*self.arguments, *more, status=status)


WRITERS = {
    "prepare": Case(["prepare", "reading.wav", "-o", "out"], CORPUS_FILES, merges=True),
    "speak": Case([*SPEAK, "ab", "-o", "out/a.mp3"], ["a.mp3"]),
    "speak --file": Case([*SPEAK, "--file", "list.txt", "-o", "out"], ["a.wav", "in/b.wav"]),
    "vocode": Case(["vocode", MODELS / "melgan", CLIP, "-o", "out"], ["u0.wav"]),
    "evaluate": Case([*EVALUATE, "-o", "out/page.html"], ["page.html"]),
    "export": Case(["export", MODELS / "melgan", "-o", "out"], EXPORT_FILES),
    "import": Case(["import", "g_1", "-o", "out"], EXPORT_FILES),
}
READERS = {
    "check": ["check", "corpus"],
    "transcribe": ["transcribe", "rnnt", "corpus/wavs/u0.wav"],
    "classify": ["classify", "speaker_id", "corpus/wavs/u0.wav"],
}
# `train` continues a run where others replace their output, and `serve` writes to sockets only.
# `studio` changes a corpus only as its user asks, which tests/studio covers.
OTHERS = {"train", "serve", "studio"}
RUN_FILES = ["config.yaml", "metrics.csv", "train.log", "losses.png", "run.json"]
RUN_FILES += ["samples/mine.wav", "checkpoints/last.ckpt", "test/classes.csv", "profile/a.txt"]


@pytest.fixture(params=WRITERS)
def case(request, monkeypatch):
    readings.replace_models(monkeypatch)
    readings.record("reading.wav", 0, 1)
    Path("list.txt").write_text("a|ab\nin/b|ba\n")
    save_hifigan()
    # Only a hint depends on this, and it composes every recipe.
    monkeypatch.setattr("lt_tts.cli.import_.find_nearest_recipe", lambda *_: [])
    return WRITERS[request.param]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def edited_content(path):
    """Change a file's content as an editor would, which keeps its tags."""
    content = bytearray(path.read_bytes())
    if path.suffix == ".json":
        return bytes(content.replace(b'"kind"', b'"note": "mine", "kind"'))
    if path.suffix == ".csv":
        return bytes(content + b"mine|My own row.\n")
    content[len(content) * 3 // 4] ^= 1
    return bytes(content)


def test_every_command_is_covered(capsys):
    writers = {case.arguments[0] for case in WRITERS.values()}
    assert writers | set(READERS) | OTHERS == set(COMMANDS)
    for name in set(COMMANDS) - {"train"}:
        with pytest.raises(SystemExit):
            main([name, "--help"])
        usage = capsys.readouterr().out
        assert ("--output" in usage) == ("--overwrite" in usage) == (name in writers), name


def test_command_replaces_its_own_output_and_keeps_other_files(case):
    case.run()
    first = snapshot("out")
    written = {name for name in first if first[name] is not None and not name.startswith(".")}
    assert written - {"wavs/reading-0002.wav"} == set(case.outputs)
    write_file(Path("out/notes.txt"), b"mine")
    case.run()
    assert snapshot("out") == first | {"notes.txt": b"mine"}


def test_command_refuses_to_replace_a_users_file(case):
    for name in case.outputs:
        shutil.rmtree("out", ignore_errors=True)
        write_file(Path("out", name), b"mine")
        before = snapshot()
        assert "-o" in case.run(status=2).err
        assert snapshot() == before
        if not case.merges:
            case.run("--overwrite")
            assert Path("out", name).read_bytes() != b"mine"


def test_command_keeps_an_edit_unless_told_to_overwrite(case):
    case.run()
    for path in (Path("out", name) for name in case.outputs):
        original = path.read_bytes()
        path.write_bytes(edited_content(path))
        before = snapshot()
        result = case.run(status=0 if case.merges else 2)
        assert case.merges or f"{path} would be overwritten" in result.err
        assert snapshot() == before
        if path.suffix != ".csv":  # a row of the user's own is never the command's to replace
            case.run("--overwrite")
            assert path.read_bytes() == original


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_failure_changes_nothing(case, failing, monkeypatch):
    """The disk fails at the last file, so that all others have been written by then."""
    if case is WRITERS["speak --file"]:  # each row is a job of its own
        Path("list.txt").write_text("in/b|ba\n")
    original, calls, fail_at = getattr(os, failing), [], None

    def fail(*arguments):
        if os.path.exists("out"):  # noqa: PTH110
            calls.append(arguments)
            if len(calls) == fail_at:
                raise OSError(errno.ENOSPC, "No space left on device")
        return original(*arguments)

    monkeypatch.setattr(os, failing, fail)
    case.run()
    shutil.rmtree("out")
    fail_at, before = len(calls), snapshot()
    calls.clear()
    assert "No space left" in case.run(status=2).err
    assert snapshot() == before


def test_the_next_run_removes_partial_files(case):
    case.run()
    for name in case.outputs:
        path = Path("out", name)
        write_file(path.with_name(f".{path.name}.0.0123abcd.{os.getpid()}.partial"), b"half")
    write_file(Path("out/.mine.partial"), b"mine")
    case.run()
    assert partial_files() == [Path("out/.mine.partial")]


@pytest.mark.parametrize("name", READERS)
def test_other_commands_write_nothing(name):
    for folder in (CORPUS, MODELS / "rnnt", MODELS / "speaker_id"):
        shutil.copytree(folder, folder.name)
    before = snapshot()
    command(*READERS[name])
    assert snapshot() == before


@pytest.mark.parametrize("name", RUN_FILES)
def test_train_refuses_a_folder_with_a_users_file(name):
    write_file(Path("project", name), b'{"format": 1}')
    Path("project/checkpoints").mkdir(exist_ok=True)
    before = snapshot()
    error = command("train", *tiny("run_dir=project"), status=2).err
    assert f"project/{name.partition('/')[0]} would be lost" in error
    assert snapshot() == before


def test_no_command_replaces_the_output_of_another(monkeypatch):
    readings.replace_models(monkeypatch)
    command("prepare", readings.record("a.wav", 0, 1), "-o", "me")
    command(*SPEAK, "ab", "-o", "spoken.wav")
    shutil.copytree("me/wavs", "copies")
    before = snapshot()
    for arguments in (
        [*SPEAK, "--file", "me/metadata.csv", "-o", "me/wavs"],
        [*SPEAK, "ab", "-o", "copies/a-0001.wav"],
        ["vocode", MODELS / "melgan", "copies", "-o", "me/wavs"],
        ["vocode", MODELS / "melgan", CLIP, "-o", "spoken.wav"],
    ):
        assert "would be overwritten" in command(*arguments, status=2).err
    assert snapshot() == before


@pytest.mark.parametrize("clips", ["me/wavs", "me/clips", "me"])
def test_no_command_hides_a_corpus_clip_behind_one_of_its_own(clips):
    """Nothing is overwritten, but a corpus prefers WAV to FLAC, and wavs/ to other folders."""
    clip = write(Path(clips, "a.flac"), speech())
    Path("me/metadata.csv").write_text("a|ab\n")
    before = snapshot()
    for arguments in (
        [*SPEAK, "--file", "me/metadata.csv", "-o", "me/wavs"],
        [*SPEAK, "--file", "me/metadata.csv", "-o", clips],
        ["vocode", MODELS / "melgan", clip, "-o", clips],
    ):
        assert f"the names of {clip}," in command(*arguments, status=2).err
    assert snapshot() == before
    for name in ("wav", "flac"):  # its own output is no recording
        command(*SPEAK, "--file", "me/metadata.csv", "-o", "me/spoken", "--format", name)


def test_train_keeps_edits_to_a_runs_files():
    train("run_dir=run", "trainer.max_steps=1")
    config, metrics = Path("run/config.yaml"), Path("run/metrics.csv")
    for path, text, encoding in (
        (config, config.read_text().replace("max_steps: 1", "max_steps: 9"), "utf-8"),
        (config, "mine: true\n", "utf-8"),
        (metrics, metrics.read_text().replace(",", ";"), "utf-8"),
        (metrics, metrics.read_text() + "mean,0.5\n", "utf-8"),
        (metrics, metrics.read_text(), "utf-16"),
    ):
        original = path.read_bytes()
        path.write_text(text, encoding)
        before = snapshot()
        assert f"{path} has been edited" in train("run_dir=run", status=2).err
        assert snapshot() == before
        path.write_bytes(original)

    header, row = metrics.read_text().splitlines()
    metrics.write_text(f"{header},note\n{row},mine\n", "utf-8-sig", newline="\r\n")  # as Excel does
    train("run_dir=run", "trainer.max_steps=2")
    rows = csv.DictReader(metrics.read_text().splitlines())
    assert [(row["step"], row["note"]) for row in rows] == [("1", "mine"), ("2", "")]


PAUSING_SCRIPT = """
import os, sys, time
from lt_tts.cli.main import main

def pause(_descriptor):
    print("paused", flush=True)
    time.sleep(600)

os.fsync = pause
main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("case", ["speak", "export"], indirect=True)
def test_a_killed_command_changes_nothing_and_is_cleaned_up_after(case, stop):
    case.run()
    before = snapshot("out")
    arguments = [sys.executable, "-c", PAUSING_SCRIPT, *map(str, case.arguments)]
    with Process(arguments, PYTHONPATH=str(ROOT)) as process:
        process.wait_until(lambda: "paused" in process.output or process.popen.poll())
        in_use = partial_files()
        case.run()
        assert partial_files() == in_use != []
        process.popen.send_signal(stop)
        process.finish(-stop)
    assert snapshot("out").items() >= before.items()
    case.run()
    assert snapshot("out") == before
