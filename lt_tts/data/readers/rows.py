"""The rows that every list format is parsed into, before their audio files are looked up."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lt_tts.data.utterance import Span


@dataclass(slots=True)
class Row:
    """One entry of a list.

    Args:
        where: The file and line of the entry, such as `metadata.csv:12`.
        name: The name of the audio file, as the list writes it.
        text: The transcript, or None if the list has none.
        speaker: The speaker's name, if there is one.
        id: The utterance's id, if the list gives one in addition to the file's name.
        span: The part of the audio file to use, or None for the whole file.
        language: The utterance's language, if the list gives one.
        error: Why the entry is invalid, or None if it is valid.
    """

    where: str
    name: str = ""
    text: str | None = None
    speaker: str | None = None
    id: str | None = None
    span: Span | None = None
    language: str | None = None
    error: str | None = None


@dataclass
class Listing:
    """A parsed list.

    Args:
        layout: A description of the list's format.
        rows: The entries. They may be a generator, so iterate over them only once.
        notes: Each guess that the parser made, and how to override it.
        has_ambiguous_spans: Whether the times may refer to the longer recordings that the listed
            files were cut from, as they often do, rather than to the files themselves.
    """

    layout: str
    rows: Iterable[Row]
    notes: list[str] = field(default_factory=list)
    has_ambiguous_spans: bool = False


def build_row(where: str, values: Mapping[str, str]) -> Row:
    """Build a row from the value of each role that its list has, such as "id" and "text"."""
    name = values.get("audio", values.get("id"))
    if not name:
        return Row(where, error="the row names no audio file. Fill it in, or remove the row.")
    text = values.get("normalized") or values.get("text", values.get("normalized"))
    row = Row(where, name, text, values.get("speaker") or None)
    row.language = sys.intern(values.get("language", "")) or None
    if "audio" in values:
        row.id = values.get("id") or None

    start = values.get("offset") or values.get("start", "")
    has_start_column = "offset" in values or "start" in values
    if start or (has_start_column and values.get("end")):
        try:
            row.span = parse_span(start, values.get("end"), values.get("duration"))
        except ValueError as error:
            row.error = str(error)
    return row


def parse_span(start: str, end: str | None, duration: str | None = None) -> Span:
    """Parse a start time and an optional end or duration. Raise ValueError if they are invalid."""
    start_seconds = _parse_time(start)
    if end:
        end_seconds = _parse_time(end)
    elif duration:
        end_seconds = start_seconds + _parse_time(duration)
    else:
        return start_seconds, None
    if end_seconds <= start_seconds:
        raise ValueError(
            f"it ends at {end_seconds:g} seconds, but starts at {start_seconds:g}. Fix the times."
        )
    return start_seconds, end_seconds


def _parse_time(text: str) -> float:
    """Convert a time such as 75.5, 75,5 or 1:15.5 to seconds."""
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":", 2)]
    except ValueError:
        parts = [math.nan]
    if not all(0 <= part < 1e9 for part in parts):
        raise ValueError(f"{text[:40]!r} is not a time. Write it in seconds.")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
