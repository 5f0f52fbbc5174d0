"""Read a lexicon from a text file or a spreadsheet's export."""

import csv
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from lt_tts.errors import UserError, require_path
from lt_tts.text.lines import read_prose

MOST_ENTRIES = 30_000

_SEPARATORS = "|\t;,"  # in order of preference
_COMMENT_LINE = re.compile(r'#|"*(?:#|//) |"?sep=.?"?$')
# Not the sign in `C#` or `#1`.
_COMMENT = re.compile(r"(?:^|\s)(?:#(?!\d)|//)|(?<=[^\W\d_]{2}|./)#")
_WORD_HEADER = re.compile(
    r"(?:(?:original|source|written)[ _])?(?:word|term|phrase|name|text|grapheme|spelling|written"
    r"|original|from|input|wort|mot|palabra)s?(?:[ _]form|(?: or |/| \().*)?",
    re.I,
)
_SPOKEN_HEADER = re.compile(
    r"(?:how to |phonetic |ipa )?(?:(?:re-?)?spelling|pron[ou]nc\w+|phone(?:me|tic)|ipa|spoken|say"
    r"|said|sounds[ _]like|reading|replacement|alias|to|output|aussprache)s?"
    r"(?:[ _](?:as|it|form)|(?:,? or |/| \().*)?",
    re.I,
)

log = logging.getLogger(__name__)


def read_lexicon(file: object) -> dict[str, str]:
    """Return each word of `file` with its respelling, or its phonemes between slashes."""
    require_path("lexicon", path := Path(str(file)).expanduser())
    lines = {
        f"{path}:{number}": line
        for number, line in enumerate(read_prose(path).split("\n"), start=1)
        if line.strip(f' "{_SEPARATORS}') and not _COMMENT_LINE.match(line.strip())
    }
    separator = max(_SEPARATORS, key=lambda each: sum(each in line for line in lines.values()))
    shown = separator.replace("\t", "<tab>")
    entries: dict[str, str] = {}
    columns, width = (0, 1), 2
    for where, line in lines.items():
        cells = _cells(line, separator, where)
        if header := _header_columns(cells):
            columns, width = header, len(cells)
            continue
        word, spoken = (cells[column] if column < len(cells) else "" for column in columns)
        spoken = _COMMENT.split(spoken)[0].strip()  # a header may put it in the first column
        if len(cells) > width:
            raise UserError(
                f"{where}: the row has {len(cells)} columns, not {width}. Put a cell that holds "
                f"a comma or semicolon in quotes, begin a comment with #, or add a header row "
                f"such as word{shown}respelling{shown}note."
            )
        is_half_marked = spoken.startswith("/") != spoken.endswith("/")
        if not re.search(r"\w", word) or not spoken.strip("/ ") or is_half_marked:
            raise UserError(
                f"{where}: write the row as word{shown}respelling or word{shown}/phonemes/, "
                "or begin it with # if it is a comment."
            )
        if entries.setdefault(word, spoken) != spoken:
            raise UserError(f"{where}: {word!r} is already given as {entries[word]!r}. Keep one.")
        if len(entries) > MOST_ENTRIES:
            raise UserError(f"{where}: a lexicon may have {MOST_ENTRIES:,} rows. Shorten it.")
    if not entries:
        log.warning("The lexicon %s has no entries.", path)
    return entries


def without_comments(stored: Mapping[str, str]) -> dict[str, str]:
    """Migrate a checkpoint's lexicon, which may hold its file's comments and header row.

    The result is what `read_lexicon` now gives for that file, so that the run still resumes.
    """
    entries = {}
    for word, spoken in stored.items():
        cells = _cut_at_comment([word, spoken])
        if len(cells) == 2 and not _header_columns(cells) and not word.startswith(("# ", "// ")):
            entries[word] = cells[1]
    return entries


def _cells(line: str, separator: str, where: str) -> list[str]:
    if separator == "|":  # a spreadsheet takes such a line for one cell, and may quote all of it
        cells = line.split(separator)
    else:
        try:
            [cells] = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
        except csv.Error as error:
            raise UserError(f"{where}: {error}. Correct the row.") from error
    return _cut_at_comment([" ".join(cell.strip().strip(' \t"').split()) for cell in cells])


def _cut_at_comment(cells: list[str]) -> list[str]:
    """Remove a trailing comment and trailing empty cells. The first cell may hold any sign."""
    kept = cells[:1]
    for cell in cells[1:]:
        text, *comment = _COMMENT.split(cell, maxsplit=1)
        kept.append(text.strip(' "'))
        if comment:
            break
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _header_columns(cells: list[str]) -> tuple[int, int] | None:
    """Return the columns of the word and of its respelling, if `cells` is a header row."""
    spoken = [at for at, cell in enumerate(cells) if _SPOKEN_HEADER.fullmatch(cell.strip("/"))]
    words = [at for at, cell in enumerate(cells) if _WORD_HEADER.fullmatch(cell)]
    return next(((word, said) for word in words for said in spoken if word != said), None)
