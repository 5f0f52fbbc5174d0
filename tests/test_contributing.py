"""Follow the "Add a model" section of CONTRIBUTING.md in a copy of the package."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.cli.commands import ROOT, metric, run
from tests.docs.pages import Page

PAGE = ROOT / "CONTRIBUTING.md"
RECORDING = "lt_tts/data/demo/wavs/demo_11.flac"
PROGRAMS = {"python": [sys.executable], "lt-tts": [sys.executable, "-m", "lt_tts"]}


def read_example():
    """Return the section's files as a mapping from path to contents, and its commands."""
    first_line = PAGE.read_text("utf-8").splitlines().index("## Add a model")
    files = {}
    commands = []
    for block in Page(PAGE).blocks:
        if block.line < first_line:
            continue
        if block.title:
            files[block.title] = block.code
        else:
            assert block.language == "bash", f"Nothing runs the block on line {block.line}."
            commands += block.code.splitlines()
    return files, commands


def run_in_copy(command):
    """Run a command from the page, with the package in the working directory."""
    program, *arguments = shlex.split(command)
    return run([*PROGRAMS[program], *arguments], PYTHONPATH=str(Path.cwd()))


def test_example_adds_one_folder_and_one_recipe():
    files, _ = read_example()
    folders = {Path(path).parent.as_posix() for path in files}
    assert folders == {"lt_tts/models/subpixel", "conf/model"}
    assert not any((ROOT / path).exists() for path in files)


@pytest.mark.slow
def test_example_model_trains_vocodes_and_exports():
    for folder in ("lt_tts", "conf"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(ROOT / "train.py", "train.py")
    files, commands = read_example()
    for path, code in files.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(code)

    for command in commands:
        run_in_copy(command)

    assert metric("runs/subpixel-demo", "optim/generator_skipped")[20] == 0
    from_run, _ = soundfile.read("out/demo_11.wav")
    assert len(from_run) == soundfile.info(RECORDING).frames
    assert np.abs(from_run).max() > 0

    # The export stores the registered name, so it loads without --trust.
    config = json.loads(Path("out/subpixel/config.json").read_text())
    assert config["networks"]["generator"]["name"] == "subpixel"
    assert Path("out/subpixel/model.onnx").is_file()
    run_in_copy(f"lt-tts vocode out/subpixel {RECORDING} -o from_export")
    from_export, _ = soundfile.read("from_export/demo_11.wav")
    np.testing.assert_array_equal(from_export, from_run)
