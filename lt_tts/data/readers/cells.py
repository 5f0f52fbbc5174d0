"""Splitting the lines of a table into cells, and deciding which quotes are part of the text.

The csv module cannot do this, because it joins rows after an unclosed quote, and corpora such as
LJSpeech have many of those.
"""

import re
from collections.abc import Callable, Iterator, Sequence

#: A function that returns a true value if a cell refers to an audio file.
AudioMatcher = Callable[[str], object]
#: The index of a row's first line, and the row's cells.
Record = tuple[int, list[str]]

SEPARATORS = ("|", "\t", ";", ",")
#: The separators that also occur in ordinary text.
PROSE_SEPARATORS = (";", ",")
#: The separator of `id text` rows, in which only the first space separates.
SPACE = " "

_MAX_LINES_PER_CELL = 20
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)" *')


class CellSplitter:
    """Splits lines into raw cells, which keep their quotes and spaces.

    Args:
        separator: One of `SEPARATORS`, or `SPACE`.
        match_audio: Recognizes names of audio files, which show where a new row starts.
    """

    def __init__(self, separator: str, match_audio: AudioMatcher) -> None:
        self._separator = separator
        self._match_audio = match_audio

    def split(self, lines: Sequence[str]) -> Iterator[Record]:
        """Yield each row that is not blank. A row with a quoted cell can span several lines."""
        index = 0
        while index < len(lines):
            cells, line_count = self._split_row(lines, index)
            if not all(map(is_blank, cells)):
                yield index, cells
            index += line_count

    def _split_row(self, lines: Sequence[str], index: int) -> tuple[list[str], int]:
        """Return the cells of the row that starts at `index`, and the number of lines it spans."""
        text = lines[index]
        if self._separator == SPACE:
            return text.split(maxsplit=1), 1
        if '"' not in text:
            return text.split(self._separator), 1

        cells = []
        start = 0
        line_count = 1
        while start <= len(text):
            end = self._find_quoted_end(text, start)
            if end is None and _has_unclosed_quote(text, start):
                next_lines = lines[index + line_count : index + _MAX_LINES_PER_CELL]
                extra_count = self._count_continuation_lines(text[start:], next_lines)
                if extra_count:
                    text = "\n".join([text, *next_lines[:extra_count]])
                    line_count += extra_count
                    end = self._find_quoted_end(text, start)
            if end is None:
                end = text.find(self._separator, start)
            if end < 0:
                end = len(text)
            cells.append(text[start:end])
            start = end + 1

        # A spreadsheet that did not recognize the separator quotes the whole line as one cell.
        if len(cells) == 1 and self._separator in text:
            content = unquote(text)
            if content is not None:
                return content.split(self._separator), line_count
        return cells, line_count

    def _find_quoted_end(self, text: str, start: int) -> int | None:
        """Return the end of the cell at `start` if that whole cell is quoted, or else None."""
        match = _QUOTED_CELL.match(text, start)
        if match and text[match.end() : match.end() + 1] in ("", self._separator):
            return match.end()
        return None

    def _count_continuation_lines(self, opening: str, next_lines: Sequence[str]) -> int:
        """Count the lines that continue an open quoted cell. Return 0 if they are separate rows."""
        text = "\n".join([opening, *next_lines])
        match = _QUOTED_CELL.match(text)
        if match is None:
            return 0
        if text[match.end() : match.end() + 1] not in ("", "\n", self._separator):
            return 0
        content = match[1]
        if self._separator in content:
            if self._separator not in PROSE_SEPARATORS:
                return 0
            pieces = content.replace("\n", self._separator).split(self._separator)
            if any(self._match_audio(piece.strip()) for piece in pieces):
                return 0
        return content.count("\n")


class Quoting:
    """Decides whether the outer quotes of a cell such as `"No."` are part of its text.

    Args:
        rows: A sample of the table's rows, as raw cells.
        separator: The table's separator.
    """

    def __init__(self, rows: Sequence[Sequence[str]], separator: str) -> None:
        self._separator = separator
        self._always_unquote = separator != SPACE and self._is_from_spreadsheet(rows)

    def parse(self, cell: str) -> str:
        """Return the value of a raw cell, without outer spaces or a spreadsheet's quotes."""
        content = unquote(cell) if '"' in cell else None
        if content is not None and (self._always_unquote or self._needs_quotes(content)):
            cell = re.sub(r" *\n\s*", " ", content)
        return cell.strip()

    def _needs_quotes(self, content: str) -> bool:
        """Return whether any CSV writer would have had to quote this content."""
        if not content or '"' in content or "\n" in content:
            return True
        return self._separator != SPACE and self._separator in content

    def _is_from_spreadsheet(self, rows: Sequence[Sequence[str]]) -> bool:
        """Return whether a program added the table's quotes, rather than the text's author."""
        quoted = []
        unquoted = []
        quoted_columns = set()
        unquoted_columns = set()
        for row in rows:
            for column, cell in enumerate(row):
                content = unquote(cell)
                if content is not None:
                    quoted.append(content)
                    quoted_columns.add(column)
                elif cell.strip():
                    unquoted.append(cell)
                    unquoted_columns.add(column)

        if len(rows) > 1 and quoted_columns and quoted_columns.isdisjoint(unquoted_columns):
            return True
        if any('"' in cell for cell in unquoted):
            return False
        if self._separator in PROSE_SEPARATORS or not unquoted:
            return True
        if any(map(self._needs_quotes, quoted)):
            return True
        # When Excel saves with tabs, it also quotes every cell that contains a comma.
        return (
            self._separator == "\t"
            and all("," in content for content in quoted)
            and not any("," in cell for cell in unquoted)
        )


def unquote(cell: str) -> str | None:
    """Return the content of a cell in CSV quotes, or None if the cell is not quoted."""
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"') if match else None


def is_blank(cell: str) -> bool:
    """Return whether a raw cell is empty, apart from spaces and a pair of quotes."""
    return cell.strip() in ("", '""')


def _has_unclosed_quote(text: str, start: int) -> bool:
    starts_with_quote = text[start : start + 8].lstrip(" ").startswith('"')
    return starts_with_quote and not _QUOTED_CELL.match(text, start)
