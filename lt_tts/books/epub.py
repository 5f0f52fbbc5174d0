"""Reading an EPUB 2 or EPUB 3 file as a book with chapters."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from lt_tts.books.archive import MAX_COVER_BYTES, Archive, Element, roles_of, text_of
from lt_tts.books.book import Book, Chapter, chapter_level
from lt_tts.books.cover import convert_cover
from lt_tts.books.footnotes import find_footnotes
from lt_tts.books.pages import Block, Page, clean_text, read_page
from lt_tts.errors import UserError, format_list
from lt_tts.text.footnotes import count_footnotes

_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
_ROLE = "{http://www.idpf.org/2007/opf}role"
_CONTENTS_HEADING = re.compile(r"(?:table of )?contents\W*", re.IGNORECASE)
_MAX_ENTRY_LENGTH = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Item:
    """A file in the book's manifest."""

    name: str
    media_type: str
    properties: list[str]

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/") and "svg" not in self.media_type


@dataclass(frozen=True)
class _Entry:
    """An entry in the table of contents."""

    title: str
    name: str
    anchor: str


def read_epub(path: Path) -> Book:
    """Read an EPUB. Whatever is not part of its chapters is named in `Book.left_out`."""
    with closing(Archive(path)) as archive:
        package = _Package(archive)
        roots = {name: archive.parse(name) for name in package.spine}
        entries = package.read_contents(roots)
        footnotes = find_footnotes(archive, roots)
        anchors: dict[str, set[str]] = {name: set() for name in roots}
        for entry in entries:
            anchors.setdefault(entry.name, set()).add(entry.anchor)
        pages = {name: read_page(root, footnotes, anchors[name]) for name, root in roots.items()}
        cover = package.read_cover(roots)

    title = package.title or path.stem
    linear = {name: page for name, page in pages.items() if package.spine[name]}
    counts = sum((page.left_out for page in linear.values()), Counter[str]())
    counts["picture"] += package.picture_pages
    chapters = list(_split_chapters(linear, entries, title, package.contents_page, counts))
    if not chapters:
        raise UserError(
            f"{path} has no text to read. If its pages are pictures, run OCR on them first."
        )
    # The voice also leaves out the notes that a page writes as plain text.
    notes = counts.pop("footnote", 0) + footnotes.count
    notes += sum(count_footnotes(chapter.text) for chapter in chapters)
    left_out = [_count(count, kind) for kind, count in (Counter(footnote=notes) + counts).items()]

    outside = [entry.name for entry in entries if entry.name and entry.name not in pages]
    for name, page in pages.items():
        if name not in linear and any(block.has_words and not block.level for block in page.blocks):
            outside.append(name)
    if outside:
        names = list(dict.fromkeys(outside))
        left_out.append(
            f"{_count(len(names), 'non-linear page')}, which the book puts outside its reading "
            f"order ({format_list(map(repr, names))})"
        )
    return Book(title, chapters, package.author, cover, left_out=left_out)


class _Package:
    """The package document, which describes a book and lists its files."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        rootfile = archive.parse(_CONTAINER).find(".//rootfile[@full-path]")
        if rootfile is None:
            raise archive.damaged(f"{_CONTAINER} names no package")
        self._name, _ = archive.resolve("", rootfile.get("full-path"))
        self._root = archive.parse(self._name)
        self._items = {
            item.get("id"): _Item(
                archive.resolve(self._name, item.get("href", ""))[0],
                item.get("media-type", ""),
                item.get("properties", "").split(),
            )
            for item in self._root.iter("item")
        }
        #: Whether each page, in reading order, is part of the main text.
        self.spine: dict[str, bool] = {}
        #: The number of pages that are image files.
        self.picture_pages = 0
        for reference in self._root.iter("itemref"):
            item = self._items.get(reference.get("idref"))
            if item is None:
                raise archive.damaged(f"its page {reference.get('idref')!r} has no file")
            if item.is_image:
                self.picture_pages += 1
            else:
                self.spine.setdefault(item.name, reference.get("linear") != "no")
        self._encrypted = self._find_encrypted()
        if self._encrypted.intersection(self.spine):
            raise UserError(
                f"{archive.path} is protected by DRM, so its text is encrypted. Use a copy "
                "without DRM."
            )
        archive.check_markup_size(list(self.spine))

    @property
    def title(self) -> str:
        titles = (clean_text(text_of(title)) for title in self._root.iter("title"))
        return next(filter(None, titles), "")

    @property
    def author(self) -> str:
        """Return the authors, or else the other creators, such as editors."""
        roles = {
            meta.get("refines"): text_of(meta)
            for meta in self._root.iterfind(".//meta[@property='role']")
        }
        creators = [creator for creator in self._root.iter("creator") if text_of(creator)]
        authors = [
            creator
            for creator in creators
            if (creator.get(_ROLE) or roles.get(f"#{creator.get('id')}", "aut")) == "aut"
        ]
        return ", ".join(clean_text(text_of(creator)) for creator in authors or creators)

    @property
    def contents_page(self) -> tuple[str, str]:
        """Return the file and the anchor of the printed contents, if EPUB 2's guide has them."""
        return self._find_in_guide("toc")

    def read_contents(self, roots: dict[str, Element]) -> list[_Entry]:
        """Return the entries of EPUB 3's navigation document, or else of EPUB 2's NCX."""
        items = [item for item in self._items.values() if self._is_readable(item.name)]
        for item in items:
            if "nav" not in item.properties:
                continue
            root = roots[item.name] if item.name in roots else self._archive.parse(item.name)
            for nav in root.iter("nav"):
                links = nav.findall(".//a[@href]")
                if links and "toc" in roles_of(nav):
                    return [self._entry(item.name, link, link.get("href")) for link in links]
        for item in items:
            if item.media_type == "application/x-dtbncx+xml" or item.name.endswith(".ncx"):
                entries = []
                for point in self._archive.parse(item.name).iter("navpoint"):
                    label, content = point.find("navlabel"), point.find("content[@src]")
                    if label is not None and content is not None:
                        entries.append(self._entry(item.name, label, content.get("src")))
                return entries
        return []

    def read_cover(self, roots: dict[str, Element]) -> bytes | None:
        """Return the cover image, if the book has one that can be read."""
        name = next(self._cover_names(roots), None)
        if name is None:
            return None
        if not self._is_readable(name) or self._archive.size(name) > MAX_COVER_BYTES:
            log.warning(
                "The cover %r is left out, because it is missing, encrypted or over %s bytes.",
                name,
                f"{MAX_COVER_BYTES:,}",
            )
            return None
        return convert_cover(self._archive.read(name))

    def _cover_names(self, roots: dict[str, Element]) -> Iterator[str]:
        """Yield the cover's file by each convention that names it, from the newest."""
        for item in self._items.values():
            if "cover-image" in item.properties:
                yield item.name
        for meta in self._root.iterfind(".//meta[@name='cover']"):
            # This should be an id, but some tools write the file's name.
            name, _ = self._archive.resolve(self._name, meta.get("content", ""))
            for key, item in self._items.items():
                if item.is_image and (key == meta.get("content") or item.name == name):
                    yield item.name
        page, _ = self._find_in_guide("cover")
        if page in roots:
            for image in roots[page].iter("img", "image"):
                for key, link in image.items():
                    if key.endswith(("src", "href")):
                        yield self._archive.resolve(page, link)[0]

    def _find_in_guide(self, kind: str) -> tuple[str, str]:
        reference = self._root.find(f".//reference[@type='{kind}'][@href]")
        if reference is None:
            return "", ""
        return self._archive.resolve(self._name, reference.get("href"))

    def _find_encrypted(self) -> set[str]:
        """Return the encrypted files. Books without DRM list their obfuscated fonts there too."""
        if _ENCRYPTION not in self._archive:
            return set()
        references = self._archive.parse(_ENCRYPTION).iter("cipherreference")
        links = [reference.get("URI") or reference.get("uri", "") for reference in references]
        return {self._archive.resolve("", link)[0] for link in links}

    def _is_readable(self, name: str) -> bool:
        return name in self._archive and name not in self._encrypted

    def _entry(self, base: str, label: Element, link: str) -> _Entry:
        return _Entry(clean_text(text_of(label)), *self._archive.resolve(base, link))


def _split_chapters(
    pages: dict[str, Page],
    entries: list[_Entry],
    book_title: str,
    contents_page: tuple[str, str],
    left_out: Counter[str],
) -> Iterator[Chapter]:
    """Join the pages, and cut them where the table of contents points."""
    blocks: list[Block] = []
    offsets = {}
    for name, page in pages.items():
        offsets[name] = len(blocks)
        blocks += page.blocks

    def position(name: str, anchor: str) -> int:
        return offsets[name] + pages[name].anchors.get(anchor, 0)

    # Of several entries at one place, the last one wins, because the others have no text.
    # An entry whose anchor does not exist goes to the top of its page, and yields to any other.
    usable = [entry for entry in entries if entry.name in pages]
    usable.sort(key=lambda entry: not entry.anchor or entry.anchor in pages[entry.name].anchors)
    titles = {position(entry.name, entry.anchor): entry.title for entry in usable}
    if len(titles) < 2:
        level = chapter_level(block.level for block in blocks if block.level)
        headings = [index for index, block in enumerate(blocks) if 0 < block.level <= level]
        starts = headings if len(headings) > 1 else offsets.values()
        titles = dict.fromkeys(starts, "") | titles

    lists = [index for index, block in enumerate(blocks) if _CONTENTS_HEADING.fullmatch(block.text)]
    if contents_page[0] in pages:
        lists.append(position(*contents_page))
    skipped = _find_contents(blocks, lists, titles, set(offsets.values()))
    if skipped:
        left_out["list of contents"] = 1

    number = 0
    for start, end in pairwise(sorted({0, *titles, len(blocks)})):
        kept = [blocks[index] for index in range(start, end) if index not in skipped]
        if any(block.has_words for block in kept):
            number += 1
            heading = next((block.text for block in kept if block.level), "")
            fallback = book_title if number == 1 else f"Section {number}"
            yield Chapter(titles.get(start) or heading or fallback, _to_plain_text(kept))


def _find_contents(
    blocks: list[Block], starts: list[int], titles: dict[int, str], page_starts: set[int]
) -> set[int]:
    """Return the indices of the printed contents: links or chapters' titles, after a heading."""
    names = {title.casefold() for title in titles.values()}

    def is_entry(block: Block) -> bool:
        is_link = block.has_link and len(block.text) <= _MAX_ENTRY_LENGTH
        return is_link or (not block.level and block.text.casefold() in names)

    skipped: set[int] = set()
    end = 0
    for start in sorted(starts):
        if start < end or start >= len(blocks):
            continue
        end = start + 1
        while end < len(blocks) and end not in titles and end not in page_starts:
            if blocks[end].level and not blocks[end].has_link:
                break
            end += 1
        links = [index for index in range(start, end) if is_entry(blocks[index])]
        if len(links) > 1:
            skipped.update(links)
            if blocks[start].level or _CONTENTS_HEADING.fullmatch(blocks[start].text):
                skipped.add(start)
    return skipped


def _to_plain_text(blocks: list[Block]) -> str:
    """Write blocks with the marks from which a voice takes its pauses."""
    paragraphs = []
    for block in blocks:
        if not block.text:
            continue
        if block.level:
            paragraphs.append(f"# {block.text}")
        else:
            paragraphs.append(f"• {block.text}" if block.is_line else block.text)
    return "\n\n".join(paragraphs)


def _count(count: int, kind: str) -> str:
    if kind == "list of contents":
        return "the table of contents"
    return f"{count:,} {kind}{'' if count == 1 else 's'}"
