"""Reading Praat's TextGrid files, in their long and short text forms."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lt_tts.errors import UserError
from lt_tts.text.lines import read_lines

# Both forms are the same strings and numbers; the long one only adds labels between them.
_VALUE = re.compile(r'"((?:[^"]|"")*)"|(?<![^\s=])(-?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)')


class Interval(NamedTuple):
    start: float
    end: float
    label: str


def read_textgrid(path: Path) -> dict[str, list[Interval]]:
    """The interval tiers, by name."""
    text = "\n".join(line for _, line in read_lines(path).filled())
    values = (match[2] or match[1].replace('""', '"') for match in _VALUE.finditer(text))
    try:
        if _take(values, 4)[1] != "TextGrid":
            raise ValueError
        tiers = {}
        for _ in range(int(next(values))):
            kind, name, _start, _end, count = _take(values, 5)
            rows = [_take(values, 3 if kind == "IntervalTier" else 2) for _ in range(int(count))]
            if kind == "IntervalTier":
                tiers[name] = [Interval(float(a), float(b), label.strip()) for a, b, label in rows]
    except (ValueError, StopIteration) as error:
        raise UserError(f"{path} is cut short, or is not a TextGrid.") from error
    return tiers


def _take(values: Iterator[str], count: int) -> list[str]:
    return [next(values) for _ in range(count)]
