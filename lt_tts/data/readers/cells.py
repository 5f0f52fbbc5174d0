"""Cutting lines into cells, and telling a spreadsheet's quotes from an author's.

The csv module cannot do this: after an unclosed quote, as in LJSpeech, it joins rows.
"""

import re
from collections.abc import Callable, Iterator, Sequence

NamesAudio = Callable[[str], object]

SEPARATORS = ("|", "\t", ";", ",")
PROSE_SEPARATORS = (";", ",")  # these also stand in ordinary text
SPACE = " "  # as in `id text`, where only the first one separates

_MOST_LINES_IN_A_CELL = 20
_QUOTED = re.compile(r' *"((?:[^"]|"")*+)" *')


class Cutter:
    """Its cells are as written, with their quotes and spaces."""

    def __init__(self, separator: str, names_audio: NamesAudio) -> None:
        self.separator, self._names_audio = separator, names_audio

    def records(self, lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the index of its first line."""
        index = 0
        while index < len(lines):
            cells, used = self._cut(lines, index)
            if any(cell.strip() not in ("", '""') for cell in cells):
                yield index, cells
            index += used

    def _cut(self, lines: Sequence[str], index: int) -> tuple[list[str], int]:
        text, separator = lines[index], self.separator
        if separator == SPACE:
            return text.split(maxsplit=1), 1
        if '"' not in text:
            return text.split(separator), 1
        cells, start, used = [], 0, 1
        while start <= len(text):
            end = self._end_of_quoted(text, start)
            if end is None and _opens_quote(text, start):
                later = lines[index + used : index + _MOST_LINES_IN_A_CELL]
                if count := self._lines_to_close(text[start:], later):
                    text, used = "\n".join([text, *later[:count]]), used + count
                    end = self._end_of_quoted(text, start)
            if end is None:
                end = found if (found := text.find(separator, start)) >= 0 else len(text)
            cells.append(text[start:end])
            start = end + 1
        # A spreadsheet that did not know the separator took the whole line for one cell.
        if len(cells) == 1 and separator in text and (inner := unquoted(text)) is not None:
            return inner.split(separator), used
        return cells, used

    def _end_of_quoted(self, text: str, start: int) -> int | None:
        quoted = _QUOTED.match(text, start)
        return quoted.end() if quoted and text[quoted.end() :][:1] in ("", self.separator) else None

    def _lines_to_close(self, opening: str, later: Sequence[str]) -> int:
        """How many more lines a cell takes; 0 if they are rows of their own."""
        text = "\n".join([opening, *later])
        if (end := _QUOTED.match(text)) is None:
            return 0
        inside, after = end[1], text[end.end() :][:1]
        if after not in ("", "\n", self.separator):
            return 0
        if self.separator in inside:
            if self.separator not in PROSE_SEPARATORS:
                return 0
            pieces = inside.replace("\n", self.separator).split(self.separator)
            if any(self._names_audio(piece.strip()) for piece in pieces):
                return 0
        return inside.count("\n")


class Quoting:
    """Whether the outer quotes of a cell such as `"No."` are part of its text."""

    def __init__(self, records: Sequence[Sequence[str]], separator: str) -> None:
        self._separator = separator
        self._always_removed = separator != SPACE and self._is_a_spreadsheets(records)

    def value(self, cell: str) -> str:
        inner = unquoted(cell) if '"' in cell else None
        if inner is not None and (self._always_removed or self._needs_quotes(inner)):
            cell = re.sub(r" *\n\s*", " ", inner)
        return cell.strip()

    def _needs_quotes(self, inner: str) -> bool:
        marks = ('"', "\n") if self._separator == SPACE else ('"', "\n", self._separator)
        return not inner or any(mark in inner for mark in marks)

    def _is_a_spreadsheets(self, records: Sequence[Sequence[str]]) -> bool:
        cells = [(at, cell, unquoted(cell)) for row in records for at, cell in enumerate(row)]
        quoted = [inner for _, _, inner in cells if inner is not None]
        bare = [(at, cell) for at, cell, inner in cells if inner is None and cell.strip()]
        columns = {at for at, _, inner in cells if inner is not None}
        if len(records) > 1 and columns and columns.isdisjoint(at for at, _ in bare):
            return True
        if any('"' in cell for _, cell in bare):
            return False
        # Excel also quotes whatever holds a comma, when it saves with tabs.
        commas = all("," in inner for inner in quoted) and not any("," in c for _, c in bare)
        return (
            self._separator in PROSE_SEPARATORS
            or not bare
            or any(map(self._needs_quotes, quoted))
            or (self._separator == "\t" and commas)
        )


def unquoted(cell: str) -> str | None:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else None


def _opens_quote(text: str, start: int) -> bool:
    return text[start : start + 8].lstrip(" ").startswith('"') and not _QUOTED.match(text, start)
