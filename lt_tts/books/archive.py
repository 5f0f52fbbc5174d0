"""Reading the files inside an EPUB, within limits on their size."""

import html
import lzma
import posixpath
import re
import unicodedata
import zipfile
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import webencodings
from lxml import etree

from lt_tts.errors import UserError

#: An lxml element. Its tag is in lowercase and has no namespace.
Element = Any

MAX_FILES = 50_000
MAX_MARKUP_BYTES = 50_000_000
MAX_TAGS = 2_000_000
MAX_COVER_BYTES = 20_000_000

_MAX_DEPTH = 200
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, OSError)
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
_XML_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_END_OF_PAGE = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_EPUB_NAMESPACE = "{http://www.idpf.org/2007/ops}"
_EXTERNAL = re.compile(r"[A-Za-z][\w+.-]*:|//")


class Archive:
    """The ZIP file of an EPUB. Nothing is unpacked to disk.

    Args:
        path: The EPUB, which must be closed again with `close`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(path)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        except (*_ZIP_ERRORS, NotImplementedError) as error:
            raise self.damaged("it is not a complete ZIP archive") from error
        entries = self._zip.infolist()
        if len(entries) > MAX_FILES:
            self.close()
            raise self._too_large(f"{MAX_FILES:,} files")
        self._entries = {_stored_name(entry): entry for entry in entries}
        # Books that were made on Windows or macOS often get the case of a name wrong.
        self._names_by_folded = {_fold(name): name for name in self._entries}
        self._markup_bytes = 0
        self._tags = 0

    def close(self) -> None:
        """Close the file."""
        self._zip.close()

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def size(self, name: str) -> int:
        """Return the unpacked size of a file, in bytes."""
        return self._entries[name].file_size

    def resolve(self, base: str, link: str) -> tuple[str, str]:
        """Return the file and the anchor that a link in the file `base` points to.

        Both are empty for a link that leaves the book. The file may be missing from the archive.
        """
        if _EXTERNAL.match(link):
            return "", ""
        written, _, anchor = link.strip().partition("#")
        if not written:
            return base, unquote(anchor)
        for relative in (unquote(written), written):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(base), relative)).lstrip("/")
            if name in self._entries:
                return name, unquote(anchor)
            if _fold(name) in self._names_by_folded:
                return self._names_by_folded[_fold(name)], unquote(anchor)
        return name, unquote(anchor)

    def check_markup_size(self, names: list[str]) -> None:
        """Raise an error unless the files `names` are present, and small enough to parse."""
        for name in names:
            if name not in self._entries:
                raise self.damaged(f"it lacks the file {name!r}")
        if self._markup_bytes + sum(map(self.size, names)) > MAX_MARKUP_BYTES:
            raise self._too_large(f"{MAX_MARKUP_BYTES:,} bytes of text and markup")

    def read(self, name: str) -> bytes:
        """Return the content of a file. The caller must have checked its `size`."""
        entry = self._entries[name]
        if entry.flag_bits & 1:
            raise UserError(f"{self.path} is protected by a password. Use a copy without one.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.damaged(f"{name!r} is compressed in a way that EPUB does not allow")
        try:
            with self._zip.open(entry) as file:
                # With a size, no more than that is unpacked, even if the archive understates it.
                return file.read(entry.file_size + 1)
        except (*_ZIP_ERRORS, NotImplementedError) as error:
            raise self.damaged(f"{name!r} cannot be unpacked") from error

    def parse(self, name: str) -> Element:
        """Return the root element of an XML or XHTML file."""
        self.check_markup_size([name])
        self._markup_bytes += self.size(name)
        text = self._decode(name)
        self._tags += text.count("<") - text.count("</")
        if self._tags > MAX_TAGS:
            raise self._too_large(f"{MAX_TAGS:,} tags")
        root = _parse_markup(_XML_DECLARATION.sub("", text))
        if root is None:
            raise self.damaged(f"the markup of {name!r} cannot be parsed")
        depth = 0
        for event, element in etree.iterwalk(root, events=("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > _MAX_DEPTH:
                raise self.damaged(f"the tags of {name!r} are nested over {_MAX_DEPTH} deep")
            if event == "start":
                _remove_namespaces(element)
        return root

    def damaged(self, reason: str) -> UserError:
        """Return the error for a book that cannot be read."""
        return UserError(
            f"{self.path} is damaged, or is not an EPUB: {reason}. Download or export it again."
        )

    def _too_large(self, limit: str) -> UserError:
        return UserError(f"{self.path} is over the limit of {limit}. Split it into volumes.")

    def _decode(self, name: str) -> str:
        content = self.read(name)
        declared = _DECLARED_ENCODING.match(content)
        encoding = declared[1].decode() if declared else "utf-8"
        try:
            text, _ = webencodings.decode(content, encoding, errors="strict")
        except (UnicodeDecodeError, LookupError) as error:
            raise self.damaged(f"{name!r} is not valid {encoding.upper()}") from error
        if "\0" in text:
            raise self.damaged(f"{name!r} is not text")
        return text


def text_of(element: Element) -> str:
    """Return all the text inside an element, on one line."""
    return " ".join("".join(element.itertext()).split())


def roles_of(element: Element) -> set[str]:
    """Return what an element says that it is, through `epub:type` or an ARIA role."""
    words = element.get("role", "").lower().split()
    return {word.removeprefix("doc-") for word in words}


def classes_of(element: Element) -> set[str]:
    """Return an element's classes, in lowercase and without hyphens and underscores."""
    return set(re.sub("[-_]", "", element.get("class", "")).lower().split())


def _parse_markup(text: str) -> Element | None:
    """Parse XML. As in e-readers, a page with HTML's entities or unclosed tags is read as HTML."""
    options = {"remove_comments": True, "remove_pis": True, "no_network": True}
    try:
        parser = etree.XMLParser(resolve_entities="internal", **options)
        return etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError:
        pass
    # The HTML parser would drop CDATA sections, and whatever follows an early end of the page.
    text = _END_OF_PAGE.sub("<p/>", _CDATA.sub(lambda match: html.escape(match[1]), text))
    if _has_endless_element(text):
        return None
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, **options)
    root = etree.fromstring(text.encode().strip() or b"<html/>", parser)
    return None if parser.error_log.filter_from_fatals() else root


def _has_endless_element(text: str) -> bool:
    """Return whether a comment, a title or code is never closed, and so hides what follows."""
    lowered = text.lower()
    if lowered.rfind("<!--") > lowered.rfind("-->"):
        return True
    for name in ("title", "script", "style"):
        opened = [match.start() for match in re.finditer(rf"<{name}(?:\s[^<>]*)?(?<!/)>", lowered)]
        if opened and opened[-1] > lowered.rfind(f"</{name}"):
            return True
    return False


def _remove_namespaces(element: Element) -> None:
    name = re.split("[}:]", element.tag)[-1].lower()
    element.tag = name if re.fullmatch("[a-z][a-z0-9-]*", name) else "span"
    # An attribute's name cannot be given a colon, so `epub:type` joins the equivalent `role`.
    types = [element.get(key) for key in (f"{_EPUB_NAMESPACE}type", "epub:type", "role")]
    if any(types[:2]):
        element.set("role", " ".join(" ".join(filter(None, types)).split()))


def _stored_name(entry: zipfile.ZipInfo) -> str:
    """Return an entry's name. In an EPUB it is UTF-8, even without the ZIP flag that says so."""
    if entry.flag_bits & 0x800:
        return entry.filename
    return entry.filename.encode("cp437", "replace").decode(errors="replace")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
