"""A list's row, before its audio is looked for."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lt_tts.data.utterance import Span


@dataclass(slots=True)
class Row:
    where: str
    name: str = ""  # of its audio, as written
    text: str | None = None
    speaker: str | None = None
    id: str | None = None  # if the list gives one besides
    span: Span | None = None
    fault: str | None = None


@dataclass
class Listing:
    layout: str
    rows: Iterable[Row]
    notes: list[str] = field(default_factory=list)
    # Clips are often listed with their times in the recording that they were cut from.
    spans_are_in_doubt: bool = False


def row_of(where: str, values: Mapping[str, str]) -> Row:
    """From the values of the roles that a list has."""
    name, given = values.get("audio", values.get("id")), values.get("id")
    if not name:
        return Row(where, fault="the row names no audio file. Fill it in, or remove the row.")
    text = values.get("normalized") or values.get("text", values.get("normalized"))
    row = Row(where, name, text, values.get("speaker") or None)
    row.id = given if given and "audio" in values else None
    start = values.get("offset") or values.get("start", "")
    if start or (values.get("end") and {"offset", "start"} & set(values)):
        try:
            row.span = span_of(start, values.get("end"), values.get("duration"))
        except ValueError as error:
            row.fault = str(error)
    return row


def span_of(start: str, end: str | None, duration: str | None = None) -> Span:
    first = _seconds(start)
    last = _seconds(end) if end else first + _seconds(duration) if duration else None
    if last is not None and last <= first:
        raise ValueError(f"it ends at {last:g} seconds, and starts at {first:g}. Mend the times.")
    return first, last


def _seconds(written: str) -> float:
    """As 75.5, 75,5 or 1:15.5."""
    try:
        parts = [float(part) for part in written.replace(",", ".").split(":", 2)]
    except ValueError:
        parts = [math.nan]
    if not all(0 <= part < 1e9 for part in parts):
        raise ValueError(f"{written[:40]!r} is not a time. Write it in seconds.")
    return sum(part * 60**place for place, part in enumerate(reversed(parts)))
