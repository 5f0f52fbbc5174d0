"""Turning the XHTML pages of an EPUB into the blocks of text that are read aloud."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from lt_tts.books.archive import Element, classes_of, roles_of, text_of
from lt_tts.books.footnotes import Footnotes, anchors_of
from lt_tts.text.ssml_tags import TAG

_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPH_TAGS = {
    *("p", "div", "blockquote", "section", "article", "aside", "header", "footer", "main", "nav"),
    *("figure", "figcaption", "table", "caption", "ul", "ol", "dl", "pre", "address", "center"),
    *("details", "summary", "fieldset", "legend", "form", "hgroup", "body", "svg"),
}
_LINE_TAGS = {"li", "tr", "dt", "dd", "text", "option"}
_VERSE_CLASS = re.compile(r"line|verse|l|i\d{1,2}|indent\d{1,2}")
_STANZA_CLASSES = {"stanza", "linegroup", "lg"}
# Older books from Project Gutenberg type a note after its paragraph, as in "(*) A son of Sforza."
_TYPED_LABEL = re.compile(r"(?:\([*†]{1,3}\)|\[[*†]{1,3}\]|\[\d{1,3}\]|\{\d{1,3}\})(?= ?\S)")
_MAX_BLOCKS_TO_NOTE = 10
_MAX_JOINED_LENGTH = 10_000
# These hold code, descriptions, or a second form of text that is read anyway.
_SILENT_TAGS = {
    *("head", "title", "script", "style", "template", "desc", "metadata"),
    *("rt", "rp", "annotation", "annotation-xml", "case"),
}
# Tools such as pandoc carry SSML's tags over from a manuscript.
_DIRECTING_TAGS = {"break", "voice", "prosody", "phoneme", "sub"}
_MEDIA_TAGS = {"audio", "video"}
_SPACED_TAGS = {"mi", "mn", "mo", "mtext", "label", "button"}
_CONTENTS_ROLES = {"toc", "toc-brief", "landmarks", "page-list", "pagelist"}
_PAGE_CLASSES = {"pagenum", "pageno", "pagenumber", "pagebreak", "xebookmakerpageno"}
_LINE_NUMBER_CLASSES = {"linenum", "lnum", "lineno", "linenumber"}
_PAGE_NUMBER = re.compile(r"\W*(?:(?:page|pg|p)\W*)?(?:\d+[a-z]?|[ivxlcdm]+)\W*", re.IGNORECASE)
_DROP_CAP = re.compile(r"[\"'\u2018“]?[^\W\d_]")
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none")
# Soft hyphens, zero-width spaces and word joiners only guide the layout.
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_TO_SUPERSCRIPT = str.maketrans("-\u22120123456789", "\u207b\u207b⁰¹²³⁴⁵⁶⁷⁸⁹")

# These stand in a block's text until it is complete. XML allows neither in a page.
_MARKER = "\x01"
_CELL = "\x02"
_MARKER_WITH_BRACKETS = re.compile(rf"[\[(]{_MARKER}[\])]|{_MARKER}(?:[,\u2013-] ?{_MARKER})*")


@dataclass
class Block:
    """A paragraph, a heading, or a line of a poem, a list or a table.

    Args:
        text: Its words, on one line. A divider has only stars.
        level: A heading's level, from 1 to 6, or else 0.
        is_line: Whether it follows the block before it with only a short pause.
        has_link: Whether it links to another place in the book.
    """

    text: str
    level: int = 0
    is_line: bool = False
    has_link: bool = False

    @property
    def has_words(self) -> bool:
        """Whether it has anything to say."""
        return any(map(str.isalnum, self.text))


@dataclass
class Page:
    """What one XHTML file says.

    Args:
        blocks: Its text, in reading order.
        anchors: The index of the block at or after each anchor.
        left_out: How often each kind of content was left out, by its name in the singular.
    """

    blocks: list[Block] = field(default_factory=list)
    anchors: dict[str, int] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)


def read_page(root: Element, footnotes: Footnotes, chapter_anchors: set[str]) -> Page:
    """Return the text of a page. Each of `chapter_anchors` starts a new block."""
    reader = _PageReader(footnotes, chapter_anchors)
    reader.read(root)
    reader.end_block()
    # The lines are emptied, and not removed, because the anchors refer to their positions.
    for marked, label, lines in _find_typed_notes(reader.page.blocks):
        marked.text = re.sub(f" ?{re.escape(label)}", "", marked.text, count=1)
        for line in lines:
            line.text = ""
        reader.page.left_out["footnote"] += 1
    return reader.page


def clean_text(text: str) -> str:
    """Return text on one line, in Unicode NFC and without invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


class _PageReader:
    """Walks through a page's elements. Text is kept unless a rule names it as something else."""

    def __init__(self, footnotes: Footnotes, chapter_anchors: set[str]) -> None:
        self.page = Page()
        self._footnotes = footnotes
        self._chapter_anchors = chapter_anchors
        self._chapter_start = 0  # The index of the block that begins the latest chapter.
        self._pieces: list[str] = []
        self._level = 0
        self._is_line = False
        self._has_link = False
        self._after_break = False
        self._in_preformatted = False
        self._in_code = False
        self._drop_cap = ""
        self._list_numbers: list[int | None] = []
        self._item_number = ""

    def read(self, element: Element) -> None:
        """Read an element and everything inside it."""
        if self._skip(element):
            for inner in element.iter():
                self._note_anchors(inner)
            return
        tag = element.tag
        is_line = tag in _LINE_TAGS or _is_verse(element)
        is_block = is_line or tag in _PARAGRAPH_TAGS or tag in _HEADING_LEVELS
        if is_block:
            self.end_block()
        self._note_anchors(element)
        if self._read_leaf(element):
            return
        is_direction = tag in _DIRECTING_TAGS and (tag != "sub" or "alias" in element.attrib)
        if is_direction:
            attributes = "".join(f' {key}="{html.escape(value)}"' for key, value in element.items())
            self._pieces.append(f"<{tag}{attributes}>")

        outer_state = (self._level, self._in_preformatted, self._in_code)
        self._in_code |= tag in ("pre", "code")
        self._level = _HEADING_LEVELS.get(tag, self._level)
        self._in_preformatted |= tag == "pre"
        self._open(element)
        self._add(element.text)
        for child in element:
            self.read(child)
            self._add(child.tail)
        if is_direction:
            self._pieces.append(f"</{tag}>")
        if is_block:
            self.end_block()
            self._is_line = is_line
        elif tag in _SPACED_TAGS:
            self._add(" ")
        if tag in ("ol", "ul"):
            self._list_numbers.pop()
        if tag == "li":
            self._item_number = ""
        self._level, self._in_preformatted, self._in_code = outer_state

    def end_block(self) -> None:
        """Finish the block whose text has been collected, if it has any."""
        text = _join_pieces(self._pieces)
        if text:
            may_join = self._after_break and len(self.page.blocks) > self._chapter_start
            may_join = may_join and len(self.page.blocks[-1].text) < _MAX_JOINED_LENGTH
            if may_join and (self._level or text[0].islower()):
                previous = self.page.blocks[-1]
                # The break only wrapped a sentence, or set a heading on two lines.
                needs_period = not text[0].islower() and previous.text[-1:].isalnum()
                previous.text += f"{'.' if needs_period else ''} {text}"
                previous.has_link |= self._has_link
            else:
                text = self._item_number + text
                self.page.blocks.append(Block(text, self._level, self._is_line, self._has_link))
            self._item_number = ""
            self._is_line = False
        self._pieces = []
        self._has_link = False
        self._after_break = False

    def _note_anchors(self, element: Element) -> None:
        for anchor in anchors_of(element):
            if anchor in self._chapter_anchors:
                # An anchor inside a heading stands for the whole heading.
                if self._level and self._after_break:
                    self.page.anchors.setdefault(anchor, len(self.page.blocks) - 1)
                    continue
                if not self._level:
                    self.end_block()
                self._chapter_start = len(self.page.blocks)
            self.page.anchors.setdefault(anchor, len(self.page.blocks))

    def _skip(self, element: Element) -> bool:
        """Return whether an element is left out, and count it if the listener would miss it."""
        if element.tag == "head":
            # In a page that is not well formed, text may have ended up here.
            return not any(child.tag in (*_PARAGRAPH_TAGS, "body") for child in element)
        if element.tag in _SILENT_TAGS:
            return True
        if element in self._footnotes.bodies or element in self._footnotes.markers:
            self._pieces.append(_MARKER)
            return True
        roles = roles_of(element)
        classes = classes_of(element)
        # Some books wrap a page's words in its marker, so the text has to be a number too.
        if "pagebreak" in roles or classes & _PAGE_CLASSES:
            kind = "page number" if _PAGE_NUMBER.fullmatch(text_of(element)) else ""
        elif classes & _LINE_NUMBER_CLASSES:
            kind = "line number" if text_of(element).isdecimal() else ""
        elif roles & _CONTENTS_ROLES and element.tag != "a":
            kind = "list of contents"
        elif element.tag in _MEDIA_TAGS:
            kind = "recording"
        elif element.get("hidden") is not None or _NOT_DISPLAYED.search(element.get("style", "")):
            kind = "hidden passage" if text_of(element) else ""
        else:
            kind = ""
        if kind:
            self.page.left_out[kind] += 1
        return bool(kind)

    def _read_leaf(self, element: Element) -> bool:
        """Read an element that stands for something other than its text, if this is one."""
        if element.tag == "math" and element.get("alttext", "").strip():
            self._add(f" {element.get('alttext')} ")
        elif element.tag == "sup" and re.fullmatch(r"[-\u2212]?[0-9]+", element.text or ""):
            if len(element):
                return False
            self._add(element.text.translate(_TO_SUPERSCRIPT))
        else:
            return False
        return True

    def _open(self, element: Element) -> None:
        """Do what the start of an element calls for."""
        tag = element.tag
        if tag == "br":
            self._break_line()
        elif tag == "hr":
            self.end_block()
            self.page.blocks.append(Block("* * *"))
        elif tag in ("img", "image"):
            self._read_image(element.get("alt", "").strip())
        elif tag in ("td", "th"):
            self._pieces.append(_CELL)
        elif tag == "a" and element.get("href") and ":" not in element.get("href"):
            self._has_link = True
        elif tag in ("ol", "ul"):
            is_numbered = tag == "ol" and element.get("type", "1") == "1"
            self._list_numbers.append(_number(element.get("start"), 1) if is_numbered else None)
        elif tag == "li" and self._list_numbers and self._list_numbers[-1] is not None:
            number = _number(element.get("value"), self._list_numbers[-1])
            self._list_numbers[-1] = number + 1
            if not text_of(element).startswith(str(number)):
                self._item_number = f"{number}, "

    def _break_line(self) -> None:
        has_text = bool(_join_pieces(self._pieces))
        self.end_block()
        # A second break in a row leaves an empty line, which separates paragraphs.
        self._after_break = self._is_line = has_text

    def _read_image(self, description: str) -> None:
        if _DROP_CAP.fullmatch(description) and not any(map(str.strip, self._pieces)):
            self._drop_cap = description
        elif self._level and description:
            self._add(f" {description} ")
        else:
            self.page.left_out["picture"] += 1

    def _add(self, text: str | None) -> None:
        if not text:
            return
        if self._drop_cap and text.strip():
            # Some books repeat the letter in the text, for readers that show no pictures.
            letter = self._drop_cap[-1]
            if not text.lstrip(" \n\t\"'\u2018“").startswith(letter):
                is_word = letter in "AIO" and text.startswith(" ")
                text = self._drop_cap + (text if is_word else text.lstrip())
            self._drop_cap = ""
        text = text.replace(_MARKER, "").replace(_CELL, "")
        if self._in_code:
            # A tag in a listing is an example, whose words are read and direct nothing.
            text = TAG.sub(lambda tag: f" {tag[0][1:-1].strip('/')} ", text)
        first, *others = text.split("\n") if self._in_preformatted else [text]
        self._pieces.append(first)
        for line in others:
            self._break_line()
            self._pieces.append(line)


def _is_verse(element: Element) -> bool:
    """Return whether an element is one line of a poem."""
    if element.tag not in ("div", "p") or element.getparent() is None:
        return False
    is_in_stanza = bool(classes_of(element.getparent()) & _STANZA_CLASSES)
    return is_in_stanza or any(map(_VERSE_CLASS.fullmatch, classes_of(element)))


def _find_typed_notes(blocks: list[Block]) -> Iterator[tuple[Block, str, list[Block]]]:
    """Yield each note that has no markup, as the block with its marker, its label and its lines."""
    for index, block in enumerate(blocks):
        label = _TYPED_LABEL.match(block.text)
        if not label or block.level:
            continue
        recent = reversed(blocks[max(0, index - _MAX_BLOCKS_TO_NOTE) : index])
        marked = next((other for other in recent if label[0] in other.text[1:]), None)
        if marked:
            end = index + 1
            while end < len(blocks) and blocks[end].is_line and not block.is_line:
                if _TYPED_LABEL.match(blocks[end].text):
                    break
                end += 1
            yield marked, label[0], blocks[index:end]


def _join_pieces(pieces: list[str]) -> str:
    """Return a block's text, with commas between a table's cells and no trace of a marker."""
    text = _MARKER_WITH_BRACKETS.sub(_MARKER, "".join(pieces))
    text = re.sub(rf"(?<=[\w.,;:!?]){_MARKER}+(?=\w)", " ", text).replace(_MARKER, "")
    cells = [cell for cell in map(clean_text, text.split(_CELL)) if cell]
    separated = [cell if cell[-1] in ".,;:!?" else f"{cell}," for cell in cells[:-1]]
    return " ".join([*separated, *cells[-1:]])


def _number(attribute: str | None, default: int) -> int:
    return int(attribute) if attribute and re.fullmatch("[0-9]{1,9}", attribute) else default
