"""Plain text or Markdown as the paragraphs that are read, and the pauses between them."""

import logging
import re
from dataclasses import dataclass
from typing import Any

# In seconds.
SENTENCE_PAUSE, _ITEM_PAUSE, _PARAGRAPH_PAUSE, _HEADING_PAUSE = 0.2, 0.4, 0.7, 1.2

_UNWRAPPED_LINE = 130  # characters: a text with longer lines has a paragraph on each
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n){0,50}?---\n")
_TAGS = re.compile(
    r"<!--.{0,2000}?-->|</?(?:[abipsu]|br|hr|em|strong|su[bp]|h\d|div|span|img|center)\b[^<>]*>",
    re.S,
)
_PRODUCT = re.compile(r"(?<=\d) ?\* ?(?=\d)")
_FOOTNOTE = re.compile(r"\[\^\w+\]:?")
# What Markdown leaves when a mark has no partner. A tilde before a number means "about".
_STRAY_MARKS = re.compile(r"[*`]+|~+(?! ?[$£€]?\d)|(?<![^\W_])_+|_+(?![^\W_])|#{2,}|[•▪◦]")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Paragraph:
    text: str
    pause: float  # before it


def paragraphs(text: str, keep_lines: bool = False, has_markup: bool = True) -> list[Paragraph]:
    if not has_markup:
        return [Paragraph(part, _PARAGRAPH_PAUSE) for part in re.split(r"\n\s*\n", text)]
    text = _FRONT_MATTER.sub("", text.replace("\r\n", "\n"))
    text = _PRODUCT.sub(" \u00d7 ", _FOOTNOTE.sub("", _TAGS.sub(" ", text)))
    found, pause, label, opened = list[Paragraph](), 0.0, "", ""
    for token in _parser().parse(text):
        if token.type == "inline":
            for line in _lines(token, keep_lines):
                line = label + line + "." * (opened == "heading_open" and line[-1:].isalnum())
                found.append(Paragraph(line, pause))
                pause, label = _PARAGRAPH_PAUSE, ""
            pause = 0.0
        elif token.type == "fence":
            log.warning("The block of code on line %d is not read.", token.map[0] + 1)
        elif token.type == "list_item_open":
            label = f"{token.info}, " if token.info else ""
        elif token.type in ("hr", "heading_open", "heading_close"):
            pause = _HEADING_PAUSE
        elif token.type in ("paragraph_open", "td_open", "th_open", "tr_open"):
            is_whole = token.type == "paragraph_open" and not token.hidden
            pause = max(pause, _PARAGRAPH_PAUSE if is_whole else _ITEM_PAUSE)
        if token.type == "list_item_close" and label:  # a number alone, such as "42."
            found.append(Paragraph(f"{label[:-2]}.", max(pause, _ITEM_PAUSE)))
            label = ""
        opened = token.type
    return found


def _lines(inline: Any, keep_lines: bool) -> list[str]:
    is_unwrapped = keep_lines or max(map(len, inline.content.split("\n"))) > _UNWRAPPED_LINE
    parts = []
    for child in inline.children:
        if child.type in ("text", "code_inline"):
            parts.append(child.content)
        elif child.type.endswith("break"):
            parts.append("\n" if is_unwrapped else " ")
    lines = _STRAY_MARKS.sub(" ", "".join(parts)).split("\n")
    return [line.strip() for line in lines if line.strip()]


def _parser() -> Any:
    from markdown_it import MarkdownIt

    # Indented lines are more often a book's paragraphs than code.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).disable("code")
    return parser.enable(["table", "strikethrough"])
