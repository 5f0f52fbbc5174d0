"""Splitting plain text into paragraphs and sentences, without losing a word."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lt_tts.text.english.rules import PLACEHOLDERS
from lt_tts.text.footnotes import remove_footnotes
from lt_tts.text.formulas import replace_formulas
from lt_tts.text.hyphens import join_broken_words

# The pauses are in seconds.
SENTENCE_PAUSE = 0.2
ITEM_PAUSE = 0.4
PARAGRAPH_PAUSE = 0.7
HEADING_PAUSE = 1.2

# A block with a longer line is not hard-wrapped, so each of its lines is a paragraph.
_MAX_WRAPPED_LENGTH = 130

# None of the marks below can match a letter or a digit, so removing them cannot lose a word.
_DIVIDER = re.compile(r"[-=~*_#`•·⁂\u2013\u2014\u2500 \t]+")
_TABLE_RULE = re.compile(r"[-:+ \t]*\|[-:+| \t]*")
_HEADING = re.compile(r"#{1,6}[ \t]+")
_BULLET = re.compile(r"[-*][ \t]+|[•▪◦]")
_QUOTE = re.compile(r">[> \t]*+(?![=$£€\d])")  # Before a number, it means "more than".
_PRODUCT = re.compile(r"(?<=\d) ?\* ?(?=\d)")
_BACKTICK_APOSTROPHE = re.compile(r"(?<=[^\W\d_])`(?=(?:s|t|d|m|ll|re|ve)\b)")
# One tilde before a number means "about", and an underscore inside a word is part of it.
_DECORATION = re.compile(
    r"(?:[*`•▪◦]|~{2,}|~(?! ?[$£€]?\d)|(?<![^\W_])_+|_++(?![^\W_])|#{2,})+",
)
_NUMBERED = re.compile(r"(\d{1,9}|[IVX]{1,6})[.)][ \t](?![A-Z]\.)")
_CHAPTER = re.compile(
    r"(?:Chapter|CHAPTER|Part|PART|Book|BOOK) (?:\d{1,3}|[IVXLC]{1,8})"
    r"(?:\.?|(?:[.:]| [-\u2013\u2014]) .{0,60}[^\W\d])"
)
_TAGS_BEFORE_MARKER = re.compile(
    rf"^([{PLACEHOLDERS}]++) ?(#{{1,6}} |[-*>] |\d{{1,9}}[.)] (?=\S))", re.M
)
_TRAILING_TAGS = re.compile(rf"(?<=[^\W_])(?=[{PLACEHOLDERS} ]*+$)")
_NUMERAL_SIGNS = {"I": "\u2160", "V": "\u2164", "X": "\u2169"}

# Where to cut a long sentence, in order of preference: after a clause, or after a word.
_BREAKS = (re.compile(r"[,;:\u2014)](?!\d) ?|[、،؛] ?"), re.compile(" "))


@dataclass(frozen=True)
class Paragraph:
    """A paragraph, heading, list item or table cell.

    Args:
        text: The text, without its markup.
        pause: The silence before it, in seconds.
    """

    text: str
    pause: float


def plain_paragraphs(text: str, keep_lines: bool = False) -> list[Paragraph]:
    """Split text into paragraphs, removing dividers, bullets and emphasis marks but no words.

    Args:
        text: Plain text.
        keep_lines: Make each line a paragraph, instead of joining wrapped lines.
    """
    paragraphs: list[Paragraph] = []
    min_pause = 0.0
    text, _ = remove_footnotes(prepare_lines(text), markdown=False)
    for lines, pause in _split_blocks(replace_formulas(text, unwrap_formula)):
        is_heading = pause == HEADING_PAUSE
        parts = block_paragraphs(lines, max(pause, min_pause), keep_lines, is_heading)
        if parts:
            paragraphs += parts
            min_pause = 0.0
        if is_heading:
            min_pause = HEADING_PAUSE
    return mark_lone_numerals(paragraphs)


def verbatim_paragraphs(text: str) -> list[Paragraph]:
    """Split at blank lines and change nothing, for text in which every character is a symbol."""
    return [Paragraph(part, PARAGRAPH_PAUSE) for part in re.split(r"\n\s*\n", text)]


def block_paragraphs(
    lines: Sequence[str], pause: float, keep_lines: bool, is_heading: bool
) -> list[Paragraph]:
    """Return one block's paragraphs: its joined lines, each of its lines, or a table's cells.

    Args:
        lines: The lines of the block.
        pause: The silence before the first paragraph, in seconds.
        keep_lines: Make each line a paragraph, instead of joining wrapped lines.
        is_heading: Whether the block is a heading, which is given a final period if it has none.
    """
    later_pause = PARAGRAPH_PAUSE
    if any(map(_TABLE_RULE.fullmatch, lines)):
        later_pause = ITEM_PAUSE
        parts = []
        for line in lines:
            if not _TABLE_RULE.fullmatch(line):
                parts.extend(line.split("|"))
    elif keep_lines or any(len(line) > _MAX_WRAPPED_LENGTH for line in lines):
        parts = join_broken_words(lines)
    else:
        parts = [" ".join(join_broken_words(lines))]
    paragraphs = []
    for part in filter(None, map(_strip_decoration, parts)):
        paragraphs.append(Paragraph(_TRAILING_TAGS.sub(".", part) if is_heading else part, pause))
        pause = later_pause
    return paragraphs


def split_sentences(normalized: str, max_length: int, language: str | None = None) -> Iterator[str]:
    """Split normalized text into sentences, and cut up those of over `max_length` characters."""
    import sentencex

    family = (language or "").partition("-")[0]
    code = "zh" if family == "cmn" else family or "und"
    for sentence in sentencex.segment(code, normalized):
        yield from _split_long_sentence(sentence.strip(), max_length)


def prepare_lines(text: str) -> str:
    """Unify line endings, remove color codes, and put a line's marker before its SSML tags."""
    # The digits of the color codes in another program's output would be read aloud.
    text = re.sub(r"\x1b\[[0-9;]*[mK]", "", re.sub(r"\r\n?", "\n", text))
    return _TAGS_BEFORE_MARKER.sub(r"\2\1", text)


def unwrap_formula(formula: re.Match[str]) -> str:
    """Put a formula on one line, so that none of its lines is taken for a list item."""
    return " ".join(formula[0].split())


def mark_lone_numerals(paragraphs: list[Paragraph]) -> list[Paragraph]:
    """Write the headings I, V and X as Unicode's numerals, so that they are not read as letters.

    They are letters if other letters are headings too, as in an index.
    """
    letters = {paragraph.text.removesuffix(".") for paragraph in paragraphs}
    if any(len(text) == 1 and text.isupper() for text in letters - set(_NUMERAL_SIGNS)):
        return paragraphs
    marked = []
    for number, paragraph in enumerate(paragraphs, start=1):
        sign = _NUMERAL_SIGNS.get(paragraph.text.removesuffix("."))
        precedes_text = number < len(paragraphs) and paragraphs[number].pause != ITEM_PAUSE
        is_heading = paragraph.pause == HEADING_PAUSE or precedes_text
        if sign and is_heading and paragraph.pause != ITEM_PAUSE:
            paragraph = replace(paragraph, text=f"{sign}.")
        marked.append(paragraph)
    return marked


def rewrite_star_powers(text: str) -> str:
    """Write `2**3` as `2^3`, so that its stars are not taken for emphasis."""
    return re.sub(r"(?<=\d)\*\*(?=\d)", "^", text)


def _split_long_sentence(sentence: str, max_length: int) -> Iterator[str]:
    """Yield pieces of at most `max_length` characters, cut after a clause or a word if possible."""
    while len(sentence) > max_length:
        # Aiming at the middle of what is left keeps the last piece from being one word.
        target = min(max_length, len(sentence) // 2)
        cut = target
        for pattern in _BREAKS:
            ends = [
                match.end() for match in pattern.finditer(sentence, max_length // 5, max_length)
            ]
            if ends:
                cut = min(ends, key=lambda end: abs(end - target))
                break
        yield sentence[:cut].strip()
        sentence = sentence[cut:].strip()
    if sentence:
        yield sentence


def _split_blocks(text: str) -> Iterator[tuple[list[str], float]]:
    """Yield each run of lines with the pause before it. A divider is a heading with no lines."""
    lines: list[str] = []
    pause = PARAGRAPH_PAUSE
    for written in text.splitlines():
        line = _strip_prefix(_QUOTE, written.strip())
        if not line:
            yield lines, pause
            lines = []
            pause = PARAGRAPH_PAUSE
        elif _DIVIDER.fullmatch(line):
            is_underline = len(lines) == 1 and set(line) in ({"="}, {"-"})
            yield lines, HEADING_PAUSE if is_underline else pause
            yield [], HEADING_PAUSE
            lines = []
            pause = PARAGRAPH_PAUSE
        elif _HEADING.match(line):
            yield lines, pause
            yield [_strip_prefix(_HEADING, line).removesuffix(" #")], HEADING_PAUSE
            lines = []
            pause = PARAGRAPH_PAUSE
        elif len(lines) == 1 and _CHAPTER.fullmatch(lines[0]) and line[0].isupper():
            yield lines, HEADING_PAUSE
            lines = [line]
            pause = PARAGRAPH_PAUSE
        elif _begins_item(line, is_in_paragraph=bool(lines) and pause != ITEM_PAUSE):
            yield lines, pause
            lines = [_strip_prefix(_BULLET, line)]
            pause = ITEM_PAUSE
        else:
            lines.append(line)
    yield lines, pause


def _begins_item(line: str, is_in_paragraph: bool) -> bool:
    """Return whether a line starts a numbered or bulleted list item."""
    if numbered := _NUMBERED.match(line):
        # A wrapped line may also begin with a number that ends a sentence, such as a year.
        return numbered[1] in ("1", "II") or not is_in_paragraph
    return bool(_BULLET.match(line))


def _strip_prefix(prefix: re.Pattern[str], line: str) -> str:
    match = prefix.match(line)
    return line[match.end() :] if match else line


def _strip_decoration(text: str) -> str:
    """Remove emphasis marks and bullets, leaving a space where they separated two words."""

    def replacement(marks: re.Match[str]) -> str:
        before = marks.string[marks.start() - 1 : marks.start()]
        after = marks.string[marks.end() : marks.end() + 1]
        return " " if before and after.isalnum() and before not in "\"'(\u2018\u201c" else ""

    def strip(prose: str) -> str:
        prose = _PRODUCT.sub(" \u00d7 ", rewrite_star_powers(prose))
        return _DECORATION.sub(replacement, _BACKTICK_APOSTROPHE.sub("'", prose))

    return " ".join(replace_formulas(text, unwrap_formula, strip).split())
