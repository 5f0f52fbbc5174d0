"""Parsing lists with columns, such as those of LJSpeech, Piper and Coqui, or any CSV or TSV."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from lt_tts.data.readers.cells import (
    PROSE_SEPARATORS,
    SEPARATORS,
    SPACE,
    AudioMatcher,
    CellSplitter,
    Quoting,
    Record,
    is_blank,
    unquote,
)
from lt_tts.data.readers.columns import (
    Roles,
    are_integers,
    find_audio_column,
    format_roles,
    guess_roles,
    has_audio_role,
    looks_normalized,
    match_titles,
)
from lt_tts.data.readers.rows import Listing, Row, build_row
from lt_tts.text.lines import TextFile

_SAMPLE_ROWS = 300
_MAX_HEADER_ROWS = 30
_MAX_COLUMNS = 100
_MAX_CELLS_TO_REJOIN = 1000

# A comment, a code fence, or Excel's line that declares the separator.
_COMMENT = re.compile(r'\s*(#|//|```|"?sep=.{1,2}$)')
_LIKELY_ID = re.compile(r"[^\s\"]*[\d_][^\s\"]*")
# A word and a comma or semicolon, where either no space follows or the word looks like an id.
_ID_AND_SEPARATOR = re.compile(r"\s*(?:[^\s,;]+([,;])\S|(?=[^\s,;]*[\d_])[^\s,;]+([,;]))")


def read_table(text: TextFile, match_audio: AudioMatcher | None, columns: Roles | None) -> Listing:
    """Parse a table, detecting its separator, its header and the roles of its columns.

    Args:
        text: The lines of the table.
        match_audio: Recognizes names of audio files. Without it, the ids are in the first column
            unless a header says otherwise.
        columns: The roles of the columns, or None to detect them.
    """
    table = _Table(text, match_audio, columns)
    if "client_id" in table.header:
        layout = "Common Voice"
    else:
        layout = f"a list of {format_roles(table.roles)}"
    has_ambiguous_spans = "start" in table.roles and "offset" not in table.roles
    return Listing(layout, table.rows(), table.notes, has_ambiguous_spans)


def names_any_audio(text: TextFile, match_audio: AudioMatcher) -> bool:
    """Return whether a sample of the lines names any audio file, with any separator."""
    return any(_score_separators(text, match_audio).values())


class _Table:
    """A table whose format is detected from its first rows and an even sample of the rest."""

    def __init__(
        self, text: TextFile, match_audio: AudioMatcher | None, columns: Roles | None
    ) -> None:
        self.notes: list[str] = []
        self._text = text
        self._has_audio = match_audio is not None
        self._match_audio: AudioMatcher = match_audio or _LIKELY_ID.fullmatch
        self._separator = _detect_separator(text, match_audio)
        self._splitter = CellSplitter(self._separator, self._match_audio)

        head = list(islice(self._records(), _MAX_HEADER_ROWS))
        stride = max(1, len(text.lines) // _SAMPLE_ROWS)
        sample = head + list(islice(self._records(), len(head), None, stride))
        self._quoting = Quoting([cells for _, cells in sample], self._separator)
        self.header, self._first_line = self._find_header(head, sample)

        rows = [cells for index, cells in sample if index >= self._first_line]
        if self._has_audio:
            rows = [cells for cells in rows if self._names_audio(cells)] or rows
        self._width = len(self.header) or self._detect_width(rows)
        if columns:
            self._width = max(self._width, max(columns.values()) + 1)

        self.roles = columns or self._detect_roles([self._parse_padded(cells) for cells in rows])
        self._text_columns = {
            column for role, column in self.roles.items() if role in ("text", "normalized")
        }

    def rows(self) -> Iterator[Row]:
        """Yield the rows after the header, skipping the repeated headers of concatenated files."""
        for index, cells in self._records():
            if index >= self._first_line and self._parse_cells(cells) != self.header:
                yield self._build_row(self._text.where(index), cells)

    def _build_row(self, where: str, cells: list[str]) -> Row:
        separator_name = {"\t": "tab", SPACE: "text"}.get(self._separator, self._separator)
        rejoined_cells, rejoined_columns = self._rejoin_prose(cells)
        if rejoined_columns <= self._text_columns:
            values = self._parse_cells(rejoined_cells)
        else:
            values = self._parse_cells(cells)
        by_role = {
            role: values[column] if column < len(values) else ""
            for role, column in self.roles.items()
        }

        extra_values = [value for value in values[self._width :] if value]
        if extra_values:
            # In a list of id|text, some rows may add a normalized text, as LJSpeech's do.
            has_normalized_text = (
                self.roles.keys() == {"id", "text"}
                and len(extra_values) == 1
                and looks_normalized(by_role["text"], extra_values[0])
            )
            if not has_normalized_text:
                message = (
                    f"the row has more fields than the list's {self._width}. If its text contains "
                    f'a {separator_name}, put the text in "quotes".'
                )
                return Row(where, error=message)
            by_role["normalized"] = extra_values[0]

        row = build_row(where, by_role)
        if len(cells) == 1:
            is_file_name = self._has_audio and (self._width == 1 or self._match_audio(row.name))
            if not is_file_name:
                row.error = (
                    f"the row has no {separator_name}. Write each row as id{self._separator}text."
                )
        return row

    def _records(self) -> Iterator[Record]:
        """Yield the records that are not comments. A commented header still counts as a header."""
        for index, cells in self._splitter.split(self._text.lines):
            is_comment = _COMMENT.match(cells[0]) and not self._names_audio(cells)
            if not is_comment or len(match_titles(cells)) > 1:
                yield index, cells

    def _parse_cells(self, cells: Sequence[str]) -> list[str]:
        return [self._quoting.parse(cell) for cell in cells]

    def _parse_padded(self, cells: list[str]) -> list[str]:
        """Return a row's values, padded or truncated to the width of the table."""
        cells, _ = self._rejoin_prose(cells)
        values = self._parse_cells(cells) + [""] * self._width
        return values[: min(self._width, _MAX_COLUMNS)]

    def _names_audio(self, cells: Sequence[str]) -> bool:
        return _any_cell_names_audio(cells, self._match_audio)

    def _find_header(self, head: list[Record], sample: list[Record]) -> tuple[list[str], int]:
        """Return the column titles, if there are any, and the index of the first line of data."""
        preamble = list(takewhile(lambda record: not self._names_audio(record[1]), head))
        if not preamble:
            return [], 0
        first_index = preamble[0][0]
        last_index = preamble[-1][0]
        data_rows = [cells for _, cells in sample if self._names_audio(cells)]
        data_width = min(map(_count_filled, data_rows), default=0)
        # A row whose audio is missing must be reported, not mistaken for a header. Unknown titles
        # are therefore accepted only if they have no digits while every data row starts with some.
        has_numbered_rows = (
            self._has_audio
            and bool(data_rows)
            and all(re.search(r"\d", cells[0]) for cells in data_rows)
        )

        for index, cells in sorted(preamble, key=lambda record: -len(match_titles(record[1]))):
            roles = match_titles(cells)
            has_audio_title = has_audio_role(roles) and index in (first_index, last_index)
            has_unknown_titles = (
                index == last_index
                and has_numbered_rows
                and not re.search(r"\d|\.\w", "".join(cells))
            )
            is_wide_enough = _count_filled(cells) >= data_width
            if len(roles) > 1 or (is_wide_enough and (has_audio_title or has_unknown_titles)):
                if not roles:
                    self._note_skipped_title(index)
                return self._parse_cells(cells), index + 1

        # There is no header, but there may be headings above the data.
        for index, cells in preamble:
            first_word = re.split(r"[|,;\s]", cells[0].strip())[0]
            is_wide_enough = _count_filled(cells) >= data_width
            if not self._has_audio or is_wide_enough or self._names_audio([first_word]):
                return [], index
            self._note_skipped_title(index)
        return [], last_index + 1

    def _note_skipped_title(self, index: int) -> None:
        line = self._text.lines[index].strip()[:40]
        self.notes.append(f"{self._text.where(index)} ({line!r}) is skipped as a title.")

    def _detect_width(self, rows: list[list[str]]) -> int:
        """Return the number of columns of a table that has no header."""
        widths = [len(cells) for cells in rows if len(cells) > 1]
        if not widths or 4 * len(widths) < len(rows):
            return 1
        if self._separator in PROSE_SEPARATORS:
            # A separator followed by a space is punctuation, unless the id is followed by one too.
            spaced_count = sum(len(cells) > 1 and _continues_prose(cells[1]) for cells in rows)
            if 2 * spaced_count > len(widths):
                return min(widths)
            widths = [len(cells) - sum(map(_continues_prose, cells[1:])) for cells in rows]
            widths = [width for width in widths if width > 1]
        counts = Counter(widths)
        max_count = max(counts.values())
        return min(width for width, count in counts.items() if count == max_count)

    def _rejoin_prose(self, cells: list[str]) -> tuple[list[str], set[int]]:
        """Undo the splitting of unquoted text, such as `Hello, you`, in a row that is too wide.

        Returns:
            The cells, and the columns whose cells were joined from several.
        """
        excess = len(cells) - self._width
        if self._separator not in PROSE_SEPARATORS or not 0 < excess < _MAX_CELLS_TO_REJOIN:
            return cells, set()
        cells = list(cells)
        is_joined = [False] * len(cells)
        for column in range(len(cells) - 1, 0, -1):
            if len(cells) > self._width and _continues_prose(cells[column]):
                continuation = cells.pop(column)
                cells[column - 1] += self._separator + continuation
                del is_joined[column]
                is_joined[column - 1] = True
        return cells, {column for column, joined in enumerate(is_joined) if joined}

    def _detect_roles(self, rows: list[list[str]]) -> Roles:
        """Take the roles from the header, and guess those that it does not give."""
        roles = match_titles(self.header)
        audio_column = find_audio_column(rows, self._match_audio) if self._has_audio else None
        if "audio" not in roles:
            if "id" not in roles:
                roles["id"] = audio_column or 0
            elif audio_column is not None and audio_column not in roles.values():
                roles["audio"] = audio_column
        if "text" in roles or "normalized" in roles:
            return roles

        assigned = list(roles.values())
        if self.header:
            # If a column of numbers were the speaker or the text, the header would have said so.
            for column, values in enumerate(zip(*rows, strict=True)):
                if are_integers(values):
                    assigned.append(column)
        guessed_roles, is_certain = guess_roles(rows, assigned, is_corpus=self._has_audio)
        roles = guessed_roles | roles
        if guessed_roles and (self.header or not is_certain):
            self.notes.append(
                f"The columns of {self._text.name} are read as {format_roles(roles)}. If that is "
                "wrong, name the columns in a first row, or with data.columns=[id,speaker,text] "
                "(--columns for check)."
            )
        return roles


def _detect_separator(text: TextFile, match_audio: AudioMatcher | None) -> str:
    """Return the separator that reveals the most audio files, or else one that most lines have."""
    if match_audio:
        scores = _score_separators(text, match_audio)
        if any(scores.values()):
            return max(scores, key=lambda separator: scores[separator]) or "|"

    lines = [line for line in _sample_lines(text) if line.strip()]
    for separator in SEPARATORS:
        has_header = any(len(match_titles(line.split(separator))) > 1 for line in lines[:5])
        if separator in PROSE_SEPARATORS:
            # A line such as `Well, no.` is a sentence, not a row.
            matches = map(_ID_AND_SEPARATOR.match, lines)
            row_count = sum(separator in match.groups() for match in matches if match)
        else:
            row_count = sum(separator in line for line in lines)
        if has_header or 2 * row_count >= len(lines):
            return separator
    return "|"


def _score_separators(text: TextFile, match_audio: AudioMatcher) -> dict[str, int]:
    """Count, for each separator, the sampled rows in which a cell names an audio file.

    The empty string stands for no separator. It comes first so that it wins a tie, because a file
    name may contain a comma or a space.
    """
    lines = _sample_lines(text)
    scores = {"": sum(_any_cell_names_audio([line], match_audio) for line in lines)}
    for separator in (*SEPARATORS, SPACE):
        records = CellSplitter(separator, match_audio).split(lines)
        scores[separator] = sum(
            len(cells) > 1 and _any_cell_names_audio(cells, match_audio) for _, cells in records
        )
    # A row such as `id |text` can also be split at its space, so the other separators are favored.
    if 2 * max(scores[separator] for separator in SEPARATORS) > scores[SPACE]:
        scores[SPACE] = 0
    return scores


def _sample_lines(text: TextFile) -> list[str]:
    head_size = 2 * _MAX_HEADER_ROWS
    stride = max(1, len(text.lines) // _SAMPLE_ROWS)
    return text.lines[:head_size] + text.lines[head_size::stride]


def _any_cell_names_audio(cells: Sequence[str], match_audio: AudioMatcher) -> bool:
    return any(match_audio((unquote(cell) or cell).strip()) for cell in cells[:_MAX_COLUMNS])


def _count_filled(cells: Sequence[str]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _continues_prose(cell: str) -> bool:
    """Return whether a cell starts with a space, as the text after a comma in a sentence does."""
    return cell.startswith(" ") and not cell.isspace()
