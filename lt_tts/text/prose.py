"""Split plain text into paragraphs and pauses, without losing a word."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# In seconds.
SENTENCE_PAUSE, ITEM_PAUSE, PARAGRAPH_PAUSE, HEADING_PAUSE = 0.2, 0.4, 0.7, 1.2

_UNWRAPPED_LINE = 130  # characters: a text with longer lines has a paragraph on each

# None of the marks below can match a letter or a digit, so removing them cannot lose a word.
_DIVIDER = re.compile(r"[-=~*_#`•·⁂\u2013\u2014\u2500 \t]+")
_TABLE_RULE = re.compile(r"[-:+ \t]*\|[-:+| \t]*")
_HEADING = re.compile(r"#{1,6}[ \t]+")
_BULLET = re.compile(r"[-*][ \t]+|[•▪◦]")
_QUOTE = re.compile(r">[> \t]*+(?![=$£€\d])")  # before a number, it means "more than"
_PRODUCT = re.compile(r"(?<=\d) ?\* ?(?=\d)")
_BACKTICK_APOSTROPHE = re.compile(r"(?<=[^\W\d_])`(?=(?:s|t|d|m|ll|re|ve)\b)")
# One tilde before a number means "about", and an underscore inside a word is part of it.
_DECORATION = re.compile(
    r"(?:[*`•▪◦]|~{2,}|~(?! ?[$£€]?\d)|(?<![^\W_])_+|_++(?![^\W_])|#{2,})+",
)
_NUMBERED = re.compile(r"(\d{1,9})[.)][ \t]")


@dataclass(frozen=True)
class Paragraph:
    text: str
    pause: float  # before it


def plain_paragraphs(text: str, keep_lines: bool = False) -> list[Paragraph]:
    """Return every word of `text` in order. Dividers, bullets and emphasis marks are removed.

    Args:
        text: Plain text.
        keep_lines: Make each line a paragraph, instead of joining wrapped lines.
    """
    found, least_pause = list[Paragraph](), 0.0
    for lines, pause in _blocks(text):
        is_heading = pause == HEADING_PAUSE
        if parts := block_paragraphs(lines, max(pause, least_pause), keep_lines, is_heading):
            found += parts
            least_pause = 0.0
        if is_heading:
            least_pause = HEADING_PAUSE
    return found


def verbatim_paragraphs(text: str) -> list[Paragraph]:
    """Split at blank lines and change nothing, for text in which every character is a symbol."""
    return [Paragraph(part, PARAGRAPH_PAUSE) for part in re.split(r"\n\s*\n", text)]


def block_paragraphs(
    lines: Sequence[str], pause: float, keep_lines: bool, is_heading: bool
) -> list[Paragraph]:
    """Return one block's paragraphs: its joined lines, each of its lines, or a table's cells."""
    later_pause = PARAGRAPH_PAUSE
    if any(map(_TABLE_RULE.fullmatch, lines)):
        rows = (line for line in lines if not _TABLE_RULE.fullmatch(line))
        parts, later_pause = [cell for row in rows for cell in row.split("|")], ITEM_PAUSE
    elif keep_lines or any(len(line) > _UNWRAPPED_LINE for line in lines):
        parts = list(lines)
    else:
        parts = [" ".join(lines)]
    found = []
    for part in filter(None, map(_undecorated, parts)):
        ending = "." if is_heading and part[-1].isalnum() else ""
        found.append(Paragraph(part + ending, pause))
        pause = later_pause
    return found


def without_terminal_codes(text: str) -> str:
    """Remove the colours of another program's output, whose digits would be read aloud."""
    return re.sub(r"\x1b\[[0-9;]*[mK]", "", text)


def with_carets(text: str) -> str:
    """Write `2**3` as `2^3`, so that its stars are not taken for emphasis."""
    return re.sub(r"(?<=\d)\*\*(?=\d)", "^", text)


def _blocks(text: str) -> Iterator[tuple[list[str], float]]:
    """Yield each run of lines with the pause before it. A divider is a heading with no lines."""
    lines, pause = list[str](), PARAGRAPH_PAUSE
    for written in without_terminal_codes(text).splitlines():
        line = _after(_QUOTE, written.strip())
        if not line:
            yield lines, pause
            lines, pause = [], PARAGRAPH_PAUSE
        elif _DIVIDER.fullmatch(line):
            is_underline = len(lines) == 1 and set(line) in ({"="}, {"-"})
            yield lines, HEADING_PAUSE if is_underline else pause
            yield [], HEADING_PAUSE
            lines, pause = [], PARAGRAPH_PAUSE
        elif _HEADING.match(line):
            yield lines, pause
            yield [_after(_HEADING, line).removesuffix(" #")], HEADING_PAUSE
            lines, pause = [], PARAGRAPH_PAUSE
        elif _begins_item(line, is_in_paragraph=bool(lines) and pause != ITEM_PAUSE):
            yield lines, pause
            lines, pause = [_after(_BULLET, line)], ITEM_PAUSE
        else:
            lines.append(line)
    yield lines, pause


def _begins_item(line: str, is_in_paragraph: bool) -> bool:
    """A wrapped line may begin with a number that ends a sentence, such as a year."""
    if numbered := _NUMBERED.match(line):
        return numbered[1] == "1" or not is_in_paragraph
    return bool(_BULLET.match(line))


def _after(prefix: re.Pattern[str], line: str) -> str:
    found = prefix.match(line)
    return line[found.end() :] if found else line


def _undecorated(text: str) -> str:
    def replacement(marks: re.Match[str]) -> str:
        before, after = text[marks.start() - 1 : marks.start()], text[marks.end() : marks.end() + 1]
        return " " if before and after.isalnum() and before not in "\"'(\u2018\u201c" else ""

    text = _BACKTICK_APOSTROPHE.sub("'", _PRODUCT.sub(" \u00d7 ", with_carets(text)))
    return " ".join(_DECORATION.sub(replacement, text).split())
