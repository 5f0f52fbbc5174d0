"""The names under which the corpora of a mixture appear in logs and metrics."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lt_tts.data.readers import corpus_name
from lt_tts.data.readers.finder import decode_file_name, normalize_path
from lt_tts.files import safe_name

# The start of a glob or a brace pattern, and the rest of its part of the path.
_PATTERN = re.compile(r"[-_.]*[*?\[{].*")


def name_corpora(paths: Sequence[Path]) -> list[str]:
    """Return a different name for each path, which needs no quoting in an override.

    A name is that of the corpus's folder or list. Names that are equal gain the folders above them,
    as in `en-train` and `de-train`, or else their positions.
    """
    parts = [_list_name_parts(path) for path in paths]
    depths = [1] * len(paths)
    while True:
        names = [safe_name("-".join(own[-n:])) for own, n in zip(parts, depths, strict=True)]
        counts = Counter(names)
        extendable = [
            index
            for index, name in enumerate(names)
            if counts[name] > 1 and depths[index] < len(parts[index])
            if parts.count(parts[index]) < counts[name]
        ]
        if not extendable:
            break
        for index in extendable:
            depths[index] += 1
    while len(set(names)) < len(names):
        names = [
            f"{name}-{number}" if names.count(name) > 1 else name
            for number, name in enumerate(names, start=1)
        ]
    return names


def _list_name_parts(path: Path) -> list[str]:
    """Return the names of the folders above a corpus, followed by its own."""
    parts = [decode_file_name(part) for part in normalize_path(path).parts[1:]]
    if path.is_file():
        return [*parts[:-2], corpus_name(path)]
    if path.is_dir():
        return parts
    return [name for part in parts if (name := _PATTERN.sub("", part))]
