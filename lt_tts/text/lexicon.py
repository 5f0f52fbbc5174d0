"""Pronunciation lexicons: reading them from files, and applying them to text."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from lt_tts.errors import UserError, require_path
from lt_tts.text.lines import read_prose

_MAX_ENTRIES = 30_000

# East Asian text has no spaces, so each of its characters is a word. A superscript digit, such as
# a footnote mark, ends a word. A character of plane 16 stands for the word of a `<phoneme>` tag.
_WORD = re.compile(r"[\u2e80-\u9fff\U00100000-\U0010ffff]|[^\W\u2e80-\u9fff⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# A word with its own phonemes passes through normalization as one private-use character.
_FIRST_PLACEHOLDER = 0xF0000
_PLACEHOLDER = re.compile("([\U000f0000-\U000fffff])")
# People type these in place of the IPA stress mark, length mark and script g.
_TYPED_TO_IPA = str.maketrans({"'": "\u02c8", ":": "\u02d0", "g": "\u0261"})

_SEPARATORS = "|\t;,"  # These are in order of preference.
_COMMENT_LINE = re.compile(r'#|"*(?:#|//) |"?sep=.?"?$')
# The sign in `C#` or `#1` does not start a comment.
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


class _Entry(NamedTuple):
    offset: int  # The characters before the first word, such as the dot of ".NET".
    written: str
    replacement: str


class Lexicon:
    """Replace words in a text with their respellings or phonemes.

    A lowercase entry matches in any case. Any other entry matches as written or in uppercase.

    Args:
        entries: The respelling of each word or phrase, or its phonemes between slashes.
    """

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._by_first_word: dict[str, list[_Entry]] = defaultdict(list)
        # Each entry with phonemes has two placeholders in a row: the word's and its possessive's.
        self.phonemes: list[str] = []
        longest_first = sorted(entries, key=lambda written: (-len(written), written))
        for written in longest_first:
            replacement = entries[written]
            if replacement.startswith("/"):
                phonemes = replacement.strip("/ ").translate(_TYPED_TO_IPA)
                replacement = chr(_FIRST_PLACEHOLDER + len(self.phonemes))
                self.phonemes += [phonemes, phonemes + _possessive_ending(phonemes)]
            if first_word := _WORD.search(written):
                entry = _Entry(first_word.start(), _straighten_apostrophes(written), replacement)
                self._by_first_word[first_word[0].lower()].append(entry)

    def apply(self, text: str) -> str:
        """Replace each entry in `text` with its respelling, or a placeholder for its phonemes."""
        if not self._by_first_word:
            return text
        searched = _straighten_apostrophes(text)
        pieces = []
        position = 0
        for word in _WORD.finditer(text):
            for entry in self._by_first_word.get(word[0].lower(), ()):
                start = word.start() - entry.offset
                end = start + len(entry.written)
                if start < position or not _matches(entry.written, searched, start):
                    continue
                replacement = entry.replacement
                is_possessive = re.match(r"'s\b", searched[end : end + 3])
                if _PLACEHOLDER.fullmatch(replacement) and is_possessive:
                    replacement = chr(ord(replacement) + 1)
                    end += 2
                elif searched[start].isupper():
                    # Sentence splitting relies on the capital letter.
                    replacement = replacement[0].upper() + replacement[1:]
                pieces += [text[position:start], replacement]
                position = end
                break
        return "".join(pieces) + text[position:]

    def phonemize(self, text: str, to_phonemes: Callable[[str], str]) -> str:
        """Expand the placeholders that `apply` left, and call `to_phonemes` on the text between."""
        parts = _PLACEHOLDER.split(text)
        if not self.phonemes or len(parts) == 1:
            return to_phonemes(text)
        pieces = []
        for index, part in enumerate(parts):
            # Punctuation at the start of a part belongs to the placeholder before it.
            words = part.lstrip(".,;:!?")
            punctuation = part.removesuffix(words)
            is_placeholder = index % 2 == 1
            phonemes = self.look_up(part) if is_placeholder else to_phonemes(words.strip())
            pieces.append(f"{punctuation} {phonemes}".rstrip())
        return " ".join("".join(pieces).split())

    def display(self, text: str) -> str:
        """Return `text` for display, with each placeholder as its phonemes between slashes."""
        return _PLACEHOLDER.sub(lambda match: f"/{self.look_up(match[0])}/", text)

    def is_placeholder(self, symbol: str) -> bool:
        """Return whether a character is one of this lexicon's placeholders."""
        return 0 <= ord(symbol) - _FIRST_PLACEHOLDER < len(self.phonemes)

    def look_up(self, placeholder: str) -> str:
        """Return the phonemes that a placeholder stands for."""
        if not self.is_placeholder(placeholder):
            return ""
        return self.phonemes[ord(placeholder) - _FIRST_PLACEHOLDER]


def read_lexicon(file: object) -> dict[str, str]:
    """Read a text file or a spreadsheet's export as entries for a `Lexicon`."""
    path = Path(str(file)).expanduser()
    require_path("lexicon", path)
    lines = {
        f"{path}:{number}": line
        for number, line in enumerate(read_prose(path).split("\n"), start=1)
        if line.strip(f' "{_SEPARATORS}') and not _COMMENT_LINE.match(line.strip())
    }
    separator = max(_SEPARATORS, key=lambda sign: sum(sign in line for line in lines.values()))
    shown = separator.replace("\t", "<tab>")
    entries: dict[str, str] = {}
    columns = (0, 1)
    width = 2
    for where, line in lines.items():
        cells = _split_cells(line, separator, where)
        if header := _parse_header(cells):
            columns = header
            width = len(cells)
            continue
        word, spoken = (cells[column] if column < len(cells) else "" for column in columns)
        # A header may put the respelling in the first column, where comments were not removed.
        spoken = _COMMENT.split(spoken)[0].strip()
        if len(cells) > width:
            raise UserError(
                f"{where}: the row has {len(cells)} columns, not {width}. Put a cell that contains "
                f"a comma or semicolon in quotes, begin a comment with #, or add a header row "
                f"such as word{shown}respelling{shown}note."
            )
        has_unpaired_slash = spoken.startswith("/") != spoken.endswith("/")
        if not re.search(r"\w", word) or not spoken.strip("/ ") or has_unpaired_slash:
            raise UserError(
                f"{where}: write the row as word{shown}respelling or word{shown}/phonemes/, "
                "or begin it with # if it is a comment."
            )
        if entries.setdefault(word, spoken) != spoken:
            raise UserError(f"{where}: {word!r} is already given as {entries[word]!r}. Keep one.")
        if len(entries) > _MAX_ENTRIES:
            raise UserError(f"{where}: a lexicon may have {_MAX_ENTRIES:,} rows. Shorten it.")
    if not entries:
        log.warning("The lexicon %s has no entries.", path)
    return entries


def merge_lexicons(base: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Merge two lexicons. A lowercase word in `overrides` also replaces its capitalized forms."""
    kept = {word: spoken for word, spoken in base.items() if word.lower() not in overrides}
    return kept | dict(overrides)


def migrate_lexicon(stored: Mapping[str, str]) -> dict[str, str]:
    """Remove the comments and header row that a checkpoint's lexicon may have kept from its file.

    The result is what `read_lexicon` gives for that file, so that the run still resumes.
    """
    entries = {}
    for word, spoken in stored.items():
        cells = _strip_comment([word, spoken])
        if len(cells) == 2 and not _parse_header(cells) and not word.startswith(("# ", "// ")):
            entries[word] = cells[1]
    return entries


def _matches(written: str, text: str, start: int) -> bool:
    """Return whether an entry is at `start` in an accepted case, and ends where a word ends."""
    end = start + len(written)
    rest_of_word = _WORD.match(text, end - 1)
    if rest_of_word and len(rest_of_word[0]) > 1:
        return False
    candidate = text[start:end]
    return written in (candidate, candidate.lower()) or candidate == written.upper()


def _straighten_apostrophes(text: str) -> str:
    return text.replace("\u2019", "'")


def _possessive_ending(phonemes: str) -> str:
    """Return the phonemes of an English 's after `phonemes`."""
    if phonemes[-1] in "szʃʒʧʤ":
        return "\u026az"
    return "s" if phonemes[-1] in "ptkfθ" else "z"


def _split_cells(line: str, separator: str, where: str) -> list[str]:
    """Split a row into cells, without their quotes, extra spaces and any comment."""
    if separator == "|":
        # A spreadsheet treats such a line as one cell and may quote all of it, so it is not CSV.
        cells = line.split(separator)
    else:
        try:
            [cells] = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
        except csv.Error as error:
            raise UserError(f"{where}: {error}. Correct the row.") from error
    return _strip_comment([" ".join(cell.strip().strip(' \t"').split()) for cell in cells])


def _strip_comment(cells: list[str]) -> list[str]:
    """Remove a trailing comment and trailing empty cells. The first cell is kept whole."""
    kept = cells[:1]
    for cell in cells[1:]:
        text, *comment = _COMMENT.split(cell, maxsplit=1)
        kept.append(text.strip(' "'))
        if comment:
            break
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _parse_header(cells: list[str]) -> tuple[int, int] | None:
    """Return the columns of the word and of its respelling, or None if this is not a header."""
    for word_column, word_cell in enumerate(cells):
        if not _WORD_HEADER.fullmatch(word_cell):
            continue
        for spoken_column, spoken_cell in enumerate(cells):
            if spoken_column != word_column and _SPOKEN_HEADER.fullmatch(spoken_cell.strip("/")):
                return word_column, spoken_column
    return None
