"""Helpers to inspect the files that a command wrote, and to unpack those of the release."""

import os
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

PINNED = Path(__file__).parent / "pinned"


def snapshot(folder="."):
    """Return the content of every file under `folder`, hidden or not, and None for each folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in Path(folder).rglob("*")
    }


def partial_files(folder="."):
    """Return the temporary files of unfinished writes under `folder`."""
    return sorted(Path(folder).rglob("*.partial"))


@contextmanager
def killed_states(monkeypatch, folder):
    """Yield a list that gains a copy of `folder` as a kill before each rename would leave it."""
    states = []
    replace = os.replace

    def copy_then_replace(source, target):
        states.append(shutil.copytree(folder, Path(f"killed{len(states)}")))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_then_replace)
        yield states


def unpack_release(*prefixes):
    """Unpack the files written by release 1335ad2 whose paths start with one of `prefixes`."""
    with tarfile.open(PINNED / "1335ad2/files.tar.xz") as archive:
        members = [member for member in archive if member.name.startswith(prefixes)]
        archive.extraction_filter = lambda member, _: member  # Debian's 3.11 has no `filter`
        archive.extractall(members=members)
