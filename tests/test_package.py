"""Tests of the wheel and of the lock file."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.cli.commands import ROOT, run, saved_steps, tiny


def copy_source(destination):
    """Copy the checkout without its hidden files, tests and build products."""
    ignored = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "tests", "runs", "build", "out"
    )
    return shutil.copytree(ROOT, destination, ignore=ignored)


@pytest.mark.fast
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


def read_locked_versions():
    """Return the lock file's versions by package. Markers can give a package several versions."""
    versions = {}
    for line in (ROOT / "constraints.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        pin = Requirement(line)  # This raises for pip's options, such as an index URL.
        [specifier] = pin.specifier
        assert specifier.operator == "==", line
        versions.setdefault(canonicalize_name(pin.name), []).append(specifier.version)
    return versions


@pytest.mark.fast
def test_lock_file_satisfies_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = list(project["dependencies"])
    for extra in project["optional-dependencies"].values():
        lines += extra

    locked = read_locked_versions()
    for line in lines:
        requirement = Requirement(line)
        name = canonicalize_name(requirement.name)
        if name in ("lt-tts", "torch"):
            continue
        assert name in locked, f"{name} is not locked. Run `make lock`."
        for version in locked[name]:
            assert version in requirement.specifier, f"{name} is out of date. Run `make lock`."


def test_lock_file_does_not_choose_a_build_of_torch():
    names = read_locked_versions()
    assert not [name for name in names if name == "torch" or "cuda" in name or "nvidia" in name]
