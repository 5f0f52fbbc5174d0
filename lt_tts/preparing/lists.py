"""The list files of a prepared corpus. People edit them, so they are changed a line at a time."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from lt_tts.data.readers.finder import stem_of
from lt_tts.data.readers.lists import read_listing
from lt_tts.errors import UserError
from lt_tts.files import Transaction
from lt_tts.terminal import as_text_cell
from lt_tts.text.lines import TextFile, read_lines

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class ListFile:
    """A text file whose lines can be added, replaced and removed, while the others are kept."""

    def __init__(self, path: Path, header: str | None = None) -> None:
        self.path, self.is_new = path, not path.exists()
        self._content = self._read()
        self._original = [] if self.is_new else read_lines(path).lines
        self.lines = list(self._original)
        if header and not self.lines:
            self.lines.append(header)

    def add(self, line: str, group: str | None = None) -> None:
        """Append a line, or insert it in order among the lines that start with `group`."""
        position = len(self.lines)
        if group:
            later = (n for n, old in enumerate(self.lines) if old.startswith(group) and old > line)
            position = next(later, position)
        if line not in self.lines:
            self.lines.insert(position, line)

    def replace(self, old: str, new: str) -> None:
        self.lines[self.lines.index(old)] = new

    def remove(self, line: str) -> None:
        if line in self.lines:
            self.lines.remove(line)

    def ids(self) -> set[str]:
        return set(map(first_cell, self.lines))

    def save(self, transaction: Transaction) -> None:
        """Write the file in UTF-8 if it has changed, with the line ends that it had."""
        if self.lines == self._original and not self.is_new:
            return
        if self._read() != self._content:
            raise UserError(f"{self.path} was edited just now. Run the same command again.")
        line_end = "\r\n" if b"\r" in self._content else "\n"
        encoding = "utf-8-sig" if self._content.startswith(_BYTE_ORDER_MARKS) else "utf-8"
        text = "".join(line + line_end for line in self.lines)
        transaction.write(self.path.resolve(), text.encode(encoding))

    def require_readable_additions(self, clip_ids: set[str]) -> None:
        """Refuse to add rows of id|text if they, or the rows beside them, would be misread."""
        original = set(self._original)
        added = [line for line in self.lines if line not in original]
        kept = [line for line in self.lines if line in original]
        is_as_written = all(
            line.count("|") == 1 and line.partition("|")[0] in clip_ids for line in kept
        )
        if not added or is_as_written:
            return
        expected = _read_rows(kept, clip_ids) | _read_rows(added, clip_ids)
        if _read_rows(self.lines, clip_ids) != expected:
            raise UserError(
                f"{self.path} no longer has rows of id|text, so new rows cannot be added to it. "
                "Restore that form, or choose another -o."
            )

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.is_file() else b""


def metadata_line(clip_id: str, text: str) -> str:
    return _as_read_back(f"{clip_id}|{text}")


def csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(as_text_cell, cells))
    return _as_read_back(line.getvalue())


def first_cell(line: str) -> str:
    return re.split(r"[|,;\t]", line)[0].strip(" \"'")


def _as_read_back(line: str) -> str:
    line = " ".join(line.splitlines()).encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", line)


def _read_rows(lines: list[str], clip_ids: set[str]) -> set[tuple[str, str, str | None]]:
    """Read the rows as training does. Quotes are ignored, as their meaning depends on all rows."""
    if not any(line.strip() for line in lines):
        return set()

    def find_clip(cell: str) -> str | None:
        return cell if stem_of(cell) in clip_ids else None

    rows = read_listing(TextFile("list", lines), find_clip).rows
    return {(r.name, (r.text or "").replace('"', ""), r.speaker) for r in rows if not r.fault}
