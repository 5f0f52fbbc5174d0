"""A list with columns: LJSpeech's, Piper's, Coqui's, a file list, or any CSV or TSV."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from lt_tts.data.readers.cells import (
    PROSE_SEPARATORS,
    SEPARATORS,
    SPACE,
    Cutter,
    NamesAudio,
    Quoting,
    unquoted,
)
from lt_tts.data.readers.columns import (
    HOW_TO_OVERRULE,
    Roles,
    are_numbers,
    audio_column,
    describe,
    guess_roles,
    resembles,
    roles_by_title,
)
from lt_tts.data.readers.rows import Listing, Row, row_of
from lt_tts.text.lines import TextFile

Record = tuple[int, list[str]]

_SAMPLE_ROWS, _MOST_ROWS_ABOVE, _MOST_COLUMNS = 300, 30, 100
_NOT_A_ROW = re.compile(r'\s*(#|//|```|"?sep=.{1,2}$)')
_LIKE_AN_ID = re.compile(r"[^\s\"]*[\d_][^\s\"]*")
_ID_THEN_SEPARATOR = re.compile(r"\s*(?:[^\s,;]+([,;])\S|(?=[^\s,;]*[\d_])[^\s,;]+([,;]))")


def read_table(text: TextFile, names_audio: NamesAudio | None, given: Roles | None) -> Listing:
    """With no `names_audio`, the ids come first unless a header says otherwise."""
    table = _Table(text, names_audio, given)
    layout = "Common Voice" if "client_id" in table.header else f"a list of {describe(table.roles)}"
    in_doubt = "start" in table.roles and "offset" not in table.roles
    return Listing(layout, table.rows(), table.notes, in_doubt)


def names_any_audio(text: TextFile, names_audio: NamesAudio) -> bool:
    return any(_rows_naming_audio(text, names_audio).values())


class _Table:
    def __init__(self, text: TextFile, names_audio: NamesAudio | None, given: Roles | None) -> None:
        self._text, self._knows_audio = text, names_audio is not None
        self._names_audio: NamesAudio = names_audio or _LIKE_AN_ID.fullmatch
        self._separator = _choose_separator(text, names_audio)
        self._cutter = Cutter(self._separator, self._names_audio)
        self.notes: list[str] = []

        top = list(islice(self._records(), _MOST_ROWS_ABOVE))
        stride = max(1, len(text.lines) // _SAMPLE_ROWS)
        sample = list(islice(self._records(), len(top), None, stride))
        self._quoting = Quoting([cells for _, cells in top + sample], self._separator)
        self.header, self._first_line = self._find_header(top, top + sample)
        rows = [cells for index, cells in top + sample if index >= self._first_line]
        if self._knows_audio:
            rows = list(filter(self._is_data, rows)) or rows
        self._width = len(self.header) or self._usual_width(rows)
        self._width = max([self._width, *(column + 1 for column in (given or {}).values())])
        values = [self._padded(self._mended(cells)[0]) for cells in rows]
        self.roles = given or self._work_out_roles(values)
        self._texts = {self.roles[role] for role in ("text", "normalized") if role in self.roles}

    def rows(self) -> Iterator[Row]:
        for index, cells in self._records():
            if index >= self._first_line and self._values(cells) != self.header:
                yield self._row(self._text.where(index), cells)

    def _row(self, where: str, cells: list[str]) -> Row:
        shown = {"\t": "tab", SPACE: "text"}.get(self._separator, self._separator)
        mended, joined = self._mended(cells)
        values = self._values(mended if joined <= self._texts else cells)
        by_role = {role: values[at] if at < len(values) else "" for role, at in self.roles.items()}
        if surplus := list(filter(None, values[self._width :])):
            is_ljspeech = self.roles.keys() == {"id", "text"}
            if not (is_ljspeech and len(surplus) == 1 and resembles(by_role["text"], surplus[0])):
                return Row(
                    where,
                    fault=f"the row has more fields than the list's {self._width}. Put a text that "
                    f'holds a {shown} in "quotes".',
                )
            by_role["normalized"] = surplus[0]
        row = row_of(where, by_role)
        may_be_a_name = self._knows_audio and (self._width == 1 or self._names_audio(row.name))
        if len(cells) == 1 and not may_be_a_name:
            row.fault = f"the row has no {shown}. Write each row as id{self._separator}text."
        return row

    def _records(self) -> Iterator[Record]:
        for index, cells in self._cutter.records(self._text.lines):
            is_remark = _NOT_A_ROW.match(cells[0]) and not self._is_data(cells)
            if not is_remark or len(roles_by_title(cells)) > 1:
                yield index, cells

    def _values(self, cells: Sequence[str]) -> list[str]:
        return [self._quoting.value(cell) for cell in cells]

    def _padded(self, cells: Sequence[str]) -> list[str]:
        return (self._values(cells) + [""] * self._width)[: min(self._width, _MOST_COLUMNS)]

    def _is_data(self, cells: Sequence[str]) -> bool:
        return _names_audio_in(cells, self._names_audio)

    def _find_header(self, top: list[Record], sample: list[Record]) -> tuple[list[str], int]:
        """The titles, if there are any, and the line at which the rows begin."""
        data = [cells for _, cells in sample if self._is_data(cells)]
        above = top[: next((n for n, (_, cells) in enumerate(top) if self._is_data(cells)), None)]
        width = min(map(_filled, data), default=0)
        # A row whose audio is missing must be reported, and not be taken for a title.
        numbered = (
            self._knows_audio and bool(data) and all(re.search(r"\d", cells[0]) for cells in data)
        )
        for index, cells in sorted(above, key=lambda r: -len(roles_by_title(r[1]))):
            roles, is_last = roles_by_title(cells), index == above[-1][0]
            has_name = bool({"id", "audio"} & set(roles)) and (is_last or index == top[0][0])
            is_wordy = is_last and numbered and not re.search(r"\d|\.\w", "".join(cells))
            if len(roles) > 1 or (_filled(cells) >= width and (has_name or is_wordy)):
                if not roles:
                    self._note_title(index)
                return self._values(cells), index + 1
        for index, cells in above:
            first_word = re.split(r"[|,;\s]", cells[0].strip())[0]
            if not self._knows_audio or _filled(cells) >= width or self._is_data([first_word]):
                return [], index
            self._note_title(index)
        return [], above[-1][0] + 1 if above else 0

    def _note_title(self, index: int) -> None:
        line = self._text.lines[index].strip()[:40]
        self.notes.append(f"{self._text.where(index)} ({line!r}) is passed over as a title.")

    def _usual_width(self, rows: list[list[str]]) -> int:
        counts = [len(cells) for cells in rows if len(cells) > 1]
        if not counts or 4 * len(counts) < len(rows):
            return 1
        if self._separator in PROSE_SEPARATORS:
            tight = Counter(sum(not _continues(c) for c in cells[1:]) + 1 for cells in rows)
            spaced = sum(len(cells) > 1 and _continues(cells[1]) for cells in rows)
            if 2 * spaced > len(counts):
                return min(counts)
            counts = [count for count in tight.elements() if count > 1]
        usual = Counter(counts).most_common()
        return min(count for count, times in usual if times == usual[0][1])

    def _mended(self, cells: list[str]) -> tuple[list[str], set[int]]:
        """People leave `Hello, you` unquoted. Also gives the columns that were put together."""
        if self._separator not in PROSE_SEPARATORS or not 0 < len(cells) - self._width < 1000:
            return cells, set()
        cells, is_joined = list(cells), [False] * len(cells)
        for at in range(len(cells) - 1, 0, -1):
            if len(cells) > self._width and _continues(cells[at]):
                cells[at - 1 : at + 1] = [cells[at - 1] + self._separator + cells[at]]
                is_joined[at - 1 : at + 1] = [True]
        return cells, {at for at, joined in enumerate(is_joined) if joined}

    def _work_out_roles(self, rows: list[list[str]]) -> Roles:
        roles = roles_by_title(self.header)
        found = audio_column(rows, self._names_audio) if self._knows_audio else None
        if "audio" not in roles:
            if "id" not in roles:
                roles["id"] = found or 0
            elif found is not None and found not in roles.values():
                roles["audio"] = found
        if "text" in roles or "normalized" in roles:
            return roles
        taken = list(roles.values())
        if self.header:  # it would have named a speaker or a text that is all numbers
            taken += [
                at for at, values in enumerate(zip(*rows, strict=True)) if are_numbers(values)
            ]
        guessed, is_certain = guess_roles(rows, taken, self._knows_audio)
        roles = guessed | roles
        if guessed and (self.header or not is_certain):
            self.notes.append(
                f"The columns of {self._text.name} are read as {describe(roles)}. If that is "
                f"wrong, {HOW_TO_OVERRULE}."
            )
        return roles


def _choose_separator(text: TextFile, names_audio: NamesAudio | None) -> str:
    if names_audio and any((scores := _rows_naming_audio(text, names_audio)).values()):
        return max(scores, key=lambda separator: scores[separator]) or "|"
    lines = [line for line in _sample_of(text) if line.strip()]
    for separator in SEPARATORS:
        has_header = any(len(roles_by_title(line.split(separator))) > 1 for line in lines[:5])
        if separator in PROSE_SEPARATORS:  # `Well, no.` is a sentence, and no row
            begun = (_ID_THEN_SEPARATOR.match(line) for line in lines)
            rows = sum(bool(found and separator in found.groups()) for found in begun)
        else:
            rows = sum(separator in line for line in lines)
        if has_header or 2 * rows >= len(lines):
            return separator
    return "|"


def _rows_naming_audio(text: TextFile, names_audio: NamesAudio) -> dict[str, int]:
    """For each separator, and for none, which comes first: a name may hold a comma or a space."""
    lines = _sample_of(text)
    scores = {"": sum(_names_audio_in([line], names_audio) for line in lines)}
    for separator in (*SEPARATORS, SPACE):
        records = Cutter(separator, names_audio).records(lines)
        scores[separator] = sum(
            len(cells) > 1 and _names_audio_in(cells, names_audio) for _, cells in records
        )
    if 2 * max(scores[separator] for separator in SEPARATORS) > scores[SPACE]:
        scores[SPACE] = 0  # `id |text`
    return scores


def _sample_of(text: TextFile) -> list[str]:
    top = 2 * _MOST_ROWS_ABOVE
    return text.lines[:top] + text.lines[top :: max(1, len(text.lines) // _SAMPLE_ROWS)]


def _names_audio_in(cells: Sequence[str], names_audio: NamesAudio) -> bool:
    return any(names_audio((unquoted(c) or c).strip()) for c in cells[:_MOST_COLUMNS])


def _filled(cells: Sequence[str]) -> int:
    return sum(cell.strip() not in ("", '""') for cell in cells)


def _continues(cell: str) -> bool:
    """A comma in prose has a space after it."""
    return cell.startswith(" ") and not cell.isspace()
