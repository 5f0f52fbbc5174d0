"""Finding the footnotes of an EPUB, whose markers and bodies may be in different files."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from lt_tts.books.archive import Archive, Element, classes_of, roles_of, text_of

_NOTE_ROLES = {"footnote", "endnote", "rearnote"}
_LIST_ROLES = {"footnotes", "endnotes", "rearnotes"}
# These are the classes of Project Gutenberg, pandoc, InDesign, Word and LibreOffice.
_NOTE_CLASSES = {"footnote", "endnote", "fnote", "idfootnote", "msofootnotetext", "sdfootnote"}
_MARKER_CLASSES = {"fnanchor", "footnoteref", "noteref", "idfootnotelink", "sdfootnoteanc"}

_LABEL = re.compile(
    r"[\[({]?\s*(?:(?:note|fn)\.? ?)?(\d{1,4}[a-z]?|[*†‡§¶‖]{1,4}|[a-z]|[ivxl]{2,6})\s*[\])}]?\.?",
    re.IGNORECASE,
)
_NOTE_TAGS = ("p", "li", "dd", "div", "aside", "blockquote", "tr")
_HEADING_TAGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_MAX_LABEL_LENGTH = 20
_MAX_NOTE_ELEMENTS = 200
_MAX_NEIGHBORS = 50  # Looking no further around each link keeps the time linear.


@dataclass
class Footnotes:
    """The elements that are left out as footnotes.

    Args:
        markers: The references in the text.
        bodies: The notes, and the sections that consist of notes.
        count: The number of notes.
    """

    markers: set[Element] = field(default_factory=set)
    bodies: set[Element] = field(default_factory=set)
    count: int = 0


def find_footnotes(archive: Archive, pages: Mapping[str, Element]) -> Footnotes:
    """Find the notes that are marked as such, and those that only their links give away."""
    targets = {}
    for name, page in pages.items():
        for element in page.iter():
            for anchor in anchors_of(element):
                targets[name, anchor] = element

    block_at = cache(_block_at)
    found = Footnotes()
    notes = set()
    for name, page in pages.items():
        for element in page.iter():
            if _is_marked_note(element):
                notes.add(element)
            is_marked = _is_marked_reference(element)
            if not is_marked and (element.tag != "a" or not element.get("href")):
                continue
            target = targets.get(archive.resolve(name, element.get("href", "")))
            block = None if target is None else block_at(target)
            has_note = block is not None and _is_note_of(element, block, is_marked)
            if has_note:
                notes.add(block)
            # A reference may also be a word of the sentence, which has to stay.
            if (is_marked or has_note) and _label_of(element):
                found.markers.add(element)

    for page in pages.values():
        _collect_bodies(page, notes, found)
    return found


def anchors_of(element: Element) -> list[str]:
    """Return the names by which a link can point to an element."""
    names = [element.get("id"), element.get("name") if element.tag == "a" else None]
    return [name for name in names if name]


def _is_marked_note(element: Element) -> bool:
    if element.tag in ("a", "sup", "html", "body") or _label_of(element):
        return False
    if roles_of(element) & _NOTE_ROLES:
        return True
    # A class is only a style, which a section with headings may have borrowed for its small print.
    has_class = bool(classes_of(element) & _NOTE_CLASSES)
    return has_class and next(element.iter(*_HEADING_TAGS), None) is None


def _is_marked_reference(element: Element) -> bool:
    if "noteref" in roles_of(element) or classes_of(element) & _MARKER_CLASSES:
        return True
    return element.tag in ("a", "sup", "span") and bool(classes_of(element) & _NOTE_CLASSES)


def _label_of(element: Element) -> str:
    """Return the number or sign that is all of an element's text, or else an empty string."""
    text = _opening_text(element)
    label = _LABEL.fullmatch(text)
    return label[1] if label and len(text) < _MAX_LABEL_LENGTH else ""


def _opening_text(element: Element) -> str:
    """Return enough of an element's text to see a label, without reading all of it."""
    text = ""
    for piece in element.itertext():
        text = (text + piece[:1000]).lstrip()
        if len(text.rstrip()) >= _MAX_LABEL_LENGTH:
            break
    return text.strip()


def _is_note_of(link: Element, block: Element, is_marked: bool) -> bool:
    """Return whether the block that a link points to is its note."""
    if block in link.iterancestors():
        return False
    if is_marked and (block.tag == "aside" or "note" in roles_of(block)):
        return True
    label = _label_of(link)
    # A link that opens its paragraph is a note's way back, or an entry in a list of contents.
    if not label or not (is_marked or _looks_like_marker(link)) or _opens_block(link):
        return False
    if block.tag == "li" and is_marked:
        return True
    repeats_label = re.match(rf"\W*{re.escape(label)}(?!\d)", _opening_text(block))
    if label.isalpha() and not re.match(rf"\W*{label}(?:[\]).:]|$)", _first_piece(block)):
        repeats_label = None  # "A" and "I" also begin ordinary sentences.
    return bool(repeats_label) or _links_back(block, link)


def _first_piece(block: Element) -> str:
    return next((piece.strip() for piece in block.itertext() if piece.strip()), "")


def _looks_like_marker(link: Element) -> bool:
    """Return whether a label is raised, in brackets or a sign, unlike the 3 of "see rule 3"."""
    if link.getparent().tag == "sup" or link.find(".//sup") is not None:
        return True
    text = text_of(link)
    if text.startswith("[") or (link.tail or "").startswith("]") or not _label_of(link).isalnum():
        return True
    # A style sheet may raise it instead, and then it touches the word before it.
    previous = link.getprevious()
    before = link.getparent().text if previous is None else previous.tail
    return text.isdecimal() and bool(re.search(r"[^\W\d][.,;:!?\"'\u2019”]*$", (before or "")[-5:]))


def _opens_block(link: Element) -> bool:
    for element in (link, *link.iterancestors()):
        if element.tag in (*_NOTE_TAGS, *_HEADING_TAGS, "body") or element.getparent() is None:
            break
        if re.search(r"\w", element.getparent().text or ""):
            return False
        for sibling in islice(element.itersiblings(preceding=True), _MAX_NEIGHBORS):
            if re.search(r"\w", (sibling.tail or "") + _opening_text(sibling)):
                return False
    return True


def _links_back(block: Element, link: Element) -> bool:
    neighbors = [link, link.getparent(), link.getprevious(), *link]
    anchors = set()
    for element in neighbors:
        if element is not None and element.tag not in _NOTE_TAGS:
            anchors.update(anchors_of(element))
    links = islice(block.iter("a"), _MAX_NEIGHBORS)
    return any(back.get("href", "").partition("#")[2] in anchors for back in links)


def _block_at(target: Element) -> Element | None:
    """Return the paragraph or list item that an anchor marks, unless it is part of a section."""
    block = target
    if target.tag not in _NOTE_TAGS:
        block = next(target.iterancestors(*_NOTE_TAGS, *_HEADING_TAGS), None)
        stands_alone = block is None or _has_blocks(block)
        if stands_alone and not _opening_text(target):
            block = target
    if block is not None and not _opening_text(block):
        block = block.getnext()  # An empty anchor marks the paragraph after it.
    if block is None or block.tag not in _NOTE_TAGS:
        return None
    if block.tag == "div" and block is not target and _has_blocks(block):
        return None
    if block.tag != "aside" and _may_contain(block, _HEADING_TAGS):
        return None
    return block


def _has_blocks(element: Element) -> bool:
    return element.tag != "p" and _may_contain(element, ("p", "div", "br"))


def _may_contain(element: Element, tags: tuple[str, ...]) -> bool:
    """Return whether an element has one of `tags` inside, or is too large to be a plain note."""
    for index, inner in enumerate(element.iterdescendants()):
        if inner.tag in tags or index == _MAX_NOTE_ELEMENTS:
            return True
    return False


def _collect_bodies(element: Element, notes: set[Element], found: Footnotes) -> None:
    """Add the outermost notes and lists of notes under `element` to `found`, and count them."""
    is_list = bool(roles_of(element) & _LIST_ROLES)
    if not is_list and classes_of(element) & _LIST_ROLES and element.tag != "body":
        # With a second heading, it is more likely an unclosed tag that has swallowed a chapter.
        headings = list(islice(element.iter(*_HEADING_TAGS), 2))
        is_list = element.tag in ("div", "section", "ol", "ul", "aside") and len(headings) < 2
    if is_list:
        count = sum(1 for _ in _outermost(element, notes))
        count = count or len(element.findall(".//li")) or len(element.findall(".//p")) or 1
    elif element in notes:
        count = 1
    else:
        for child in element:
            _collect_bodies(child, notes, found)
        return
    if _opening_text(element):
        found.bodies.add(element)
        found.count += count


def _outermost(element: Element, notes: set[Element]) -> Iterator[Element]:
    for child in element:
        if child in notes:
            yield child
        else:
            yield from _outermost(child, notes)
