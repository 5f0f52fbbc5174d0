"""The list files of a prepared corpus. Users edit them, so they are changed one line at a time."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from lt_tts.data.readers.finder import file_stem
from lt_tts.data.readers.lists import read_listing
from lt_tts.errors import UserError
from lt_tts.files import Transaction
from lt_tts.terminal import escape_formula, unescape_formula
from lt_tts.text.lines import TextFile, read_lines

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class ListFile:
    """A text file in which single lines can be added, replaced and removed.

    Args:
        path: The file, which need not exist yet.
        header: The first line to write if the file is new or empty.
    """

    def __init__(self, path: Path, header: str | None = None) -> None:
        self.path = path
        self.is_new = not path.exists()
        self._original_bytes = self._read_bytes()
        self._original_lines = [] if self.is_new else read_lines(path).lines
        self.lines = list(self._original_lines)
        if header and not self.lines:
            self.lines.append(header)

    @property
    def has_fewer_lines(self) -> bool:
        """Whether more lines have been removed than added."""
        return len(self.lines) < len(self._original_lines)

    def add(self, line: str, prefix: str | None = None) -> None:
        """Append a new line, or insert it in order among the lines that start with `prefix`."""
        if line in self.lines:
            return
        if prefix:
            for index, existing in enumerate(self.lines):
                if existing.startswith(prefix) and existing > line:
                    self.lines.insert(index, line)
                    return
        self.lines.append(line)

    def replace(self, old: str, new: str) -> None:
        """Replace the first line that equals `old`, which must be present."""
        self.lines[self.lines.index(old)] = new

    def remove(self, line: str) -> None:
        """Remove the first line that equals `line`, if there is one."""
        if line in self.lines:
            self.lines.remove(line)

    def ids(self) -> set[str]:
        """Return the first cell of every line."""
        return set(map(first_cell, self.lines))

    def find(self, clip_id: str) -> list[str]:
        """Return the lines whose first cell is `clip_id`."""
        # The substring test avoids parsing most of the lines.
        return [line for line in self.lines if clip_id in line and first_cell(line) == clip_id]

    def remove_id(self, clip_id: str) -> None:
        """Remove the lines whose first cell is `clip_id`."""
        for line in self.find(clip_id):
            self.lines.remove(line)

    def save(self, transaction: Transaction) -> None:
        """Write the file in UTF-8 if it has changed, keeping its style of line endings."""
        if self.lines == self._original_lines and not self.is_new:
            return
        if self._read_bytes() != self._original_bytes:
            raise UserError(f"{self.path} was edited just now. Run the same command again.")
        line_ending = "\r\n" if b"\r" in self._original_bytes else "\n"
        encoding = "utf-8-sig" if self._original_bytes.startswith(_BYTE_ORDER_MARKS) else "utf-8"
        text = "".join(line + line_ending for line in self.lines)
        transaction.write(self.path.resolve(), text.encode(encoding))

    def require_readable_additions(self, clip_ids: set[str]) -> None:
        """Raise an error if the added id|text rows and the existing rows cannot share one file."""
        original = set(self._original_lines)
        added = [line for line in self.lines if line not in original]
        kept = [line for line in self.lines if line in original]
        has_original_format = all(
            line.count("|") == 1 and line.partition("|")[0] in clip_ids for line in kept
        )
        if not added or has_original_format:
            return
        expected = _parse_rows(kept, clip_ids) | _parse_rows(added, clip_ids)
        if _parse_rows(self.lines, clip_ids) != expected:
            raise UserError(
                f"{self.path} no longer has rows of id|text, so new rows cannot be added to it. "
                "Restore that format, or choose another folder."
            )

    def _read_bytes(self) -> bytes:
        return self.path.read_bytes() if self.path.is_file() else b""


@dataclass(frozen=True)
class LeftOutRow:
    """A row of `left_out.csv`. The fields are its columns.

    Args:
        file: The recording that the clip was cut from, if there is one.
        start: The clip's start in that recording, in seconds.
        end: The clip's end.
        reason: Why the clip is left out.
        heard: The words that Whisper recognized.
        text: The text that the clip would have.
        id: The name of the clip's file in the `left_out` folder.
    """

    file: str = ""
    start: str = ""
    end: str = ""
    reason: str = ""
    heard: str = ""
    text: str = ""
    id: str = ""

    @classmethod
    def parse(cls, line: str) -> "LeftOutRow":
        """Read a line of the file. Missing cells are empty."""
        return cls(*parse_csv_line(line)[: len(fields(cls))])

    def format(self) -> str:
        """Return the row as a line of the file."""
        return format_csv_line(astuple(self))


class LeftOutList(ListFile):
    """A corpus's `left_out.csv`.

    Args:
        path: The file, which need not exist yet.
    """

    def __init__(self, path: Path) -> None:
        self._header = ",".join(column.name for column in fields(LeftOutRow))
        super().__init__(path, self._header)

    def add(self, line: str, prefix: str | None = None) -> None:
        """Append a new line, and name the `id` column if the header lacks it."""
        if self._header.removesuffix(",id") in self.lines[:1]:
            self.lines[0] = self._header
        super().add(line, prefix)

    def find(self, clip_id: str) -> list[str]:
        """Return the lines that describe the clip `clip_id`."""
        return [
            line
            for line in self.lines[1:]
            if clip_id in line and LeftOutRow.parse(line).id == clip_id
        ]

    def rows(self) -> dict[str, LeftOutRow]:
        """Return the rows by their ids."""
        return {row.id: row for row in map(LeftOutRow.parse, self.lines[1:])}


def format_metadata_line(clip_id: str, text: str) -> str:
    """Return a clip's line for `metadata.csv`."""
    return _normalize_line(f"{clip_id}|{text}")


def format_csv_line(cells: Iterable[object]) -> str:
    """Return a line of CSV whose cells a spreadsheet will not evaluate as formulas."""
    line = io.StringIO()
    csv.writer(line).writerow(map(escape_formula, cells))
    return _normalize_line(line.getvalue())


def parse_csv_line(line: str) -> list[str]:
    """Return the cells of a line that `format_csv_line` wrote, or that a spreadsheet saved."""
    # A spreadsheet may separate the cells with semicolons or tabs.
    readings = [
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        for delimiter in ",;\t"
    ]
    cells = max(readings, key=len)
    return list(map(unescape_formula, cells))


def first_cell(line: str) -> str:
    """Return the first cell of a line without its quotes, whichever separator the line uses."""
    return re.split(r"[|,;\t]", line)[0].strip(" \"'")


def _normalize_line(line: str) -> str:
    """Return a line as `read_lines` will read it back, so that the two compare equal."""
    line = " ".join(line.splitlines()).encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", line)


def _parse_rows(lines: list[str], clip_ids: set[str]) -> set[tuple[str, str, str | None]]:
    """Return the name, text and speaker of each row, as training would read them.

    Quotes are removed, because whether they are part of a text depends on all the other rows.
    """
    if not any(line.strip() for line in lines):
        return set()
    listing = read_listing(TextFile("list", lines), lambda cell: file_stem(cell) in clip_ids)
    return {
        (row.name, (row.text or "").replace('"', ""), row.speaker)
        for row in listing.rows
        if not row.error
    }
