"""Telling a glob or a brace pattern from an ordinary path."""

import os
import re
from itertools import takewhile
from pathlib import Path

_PATTERN_CHARACTERS = re.compile(r"[*?\[{]")


def is_pattern(path: Path) -> bool:
    """Return whether a path is a glob or a brace pattern, and not the name of something."""
    return bool(_PATTERN_CHARACTERS.search(str(path))) and not os.path.lexists(path)


def root_folder(path: Path) -> Path:
    """Return the folder that contains everything that a path or a pattern stands for."""
    if is_pattern(path):
        return Path(*takewhile(lambda part: not _PATTERN_CHARACTERS.search(part), path.parts))
    return path if path.is_dir() else path.parent


def literal_prefix(pattern: Path) -> str:
    """Return the start that the names below a pattern's root share, such as `train`."""
    name = pattern.relative_to(root_folder(pattern)).parts[0]
    return _PATTERN_CHARACTERS.split(name)[0].rstrip("-_.0123456789")
