"""Tests of the wheel that is built from this checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.cli.commands import ROOT, run, saved_steps, tiny


def copy_source(destination):
    """Copy the checkout without its hidden files, tests and build products."""
    ignored = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "tests", "runs", "build", "out"
    )
    return shutil.copytree(ROOT, destination, ignore=ignored)


def test_wheel_holds_every_file_and_trains(tmp_path):
    source = copy_source(tmp_path / "source")
    # A new package must be found without being listed anywhere.
    new_package = source / "lt_tts/models/new_family"
    new_package.mkdir()
    (new_package / "__init__.py").touch()

    expected = set()
    for path in (source / "lt_tts").rglob("*.*"):
        expected.add(path.relative_to(source).as_posix())
    for path in (source / "conf").rglob("*.*"):
        expected.add(f"lt_tts/{path.relative_to(source).as_posix()}")

    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall("site")

    train = [sys.executable, "-m", "lt_tts", "train", *tiny()]
    output = run(train, PYTHONPATH=str(Path("site").absolute()))
    assert "site/lt_tts/data/demo" in output
    assert saved_steps("runs/melgan_stft-demo") == [4]
