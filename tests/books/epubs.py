"""Small EPUBs for the tests."""

import io
import zipfile
from pathlib import Path

from PIL import Image

CONTAINER = """<?xml version="1.0"?>
<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>
<rootfile full-path="OEBPS/content.opf" media-type="application/oebps-package+xml"/>
</rootfiles></container>"""
PAGE = """<?xml version="1.0" encoding="utf-8"?>
<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops">
<head><title/><style>p {{ margin: 0 }}</style></head><body>{}</body></html>"""
PACKAGE = """<?xml version="1.0" encoding="utf-8"?>
<package xmlns="http://www.idpf.org/2007/opf" version="{version}.0">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:opf="http://www.idpf.org/2007/opf">
<dc:title>Café &amp; Bead</dc:title><dc:creator opf:role="ill">A Painter</dc:creator>
<dc:creator>Ada Dace</dc:creator>{meta}</metadata>
<manifest>{items}</manifest><spine>{spine}</spine></package>"""


def picture(kind="JPEG", size=(60, 90)):
    """Return the content of an image file."""
    file = io.BytesIO()
    Image.new("RGB", size, "teal").save(file, kind)
    return file.getvalue()


def write_epub(pages, contents=(), version=3, nonlinear=(), files=None, name="book.epub"):
    """Write an EPUB, and return its path.

    Args:
        pages: The body of each page, by its file name.
        contents: The title and the link of each entry in the table of contents.
        version: 3 for a navigation document, or 2 for an NCX.
        nonlinear: The pages that are outside the reading order.
        files: Contents by path, which add to the book's files or replace them. None removes one.
        name: The EPUB's file name.
    """
    stored = {"mimetype": "application/epub+zip", "META-INF/container.xml": CONTAINER}
    stored["OEBPS/cover.jpg"] = picture()
    items = spine = ""
    for number, (page, body) in enumerate(pages.items()):
        stored[f"OEBPS/{page}"] = PAGE.format(body)
        link = page.replace(" ", "%20")
        items += f'<item id="p{number}" href="{link}" media-type="application/xhtml+xml"/>'
        spine += f'<itemref idref="p{number}" linear="{"no" if page in nonlinear else "yes"}"/>'
    if version == 3:
        meta = ""
        links = "".join(f'<li><a href="{link}">{title}</a></li>' for title, link in contents)
        stored["OEBPS/nav.xhtml"] = PAGE.format(f'<nav epub:type="toc"><ol>{links}</ol></nav>')
        items += '<item id="nav" href="nav.xhtml" properties="nav"/>'
        items += (
            '<item id="art" href="cover.jpg" media-type="image/jpeg" properties="cover-image"/>'
        )
    else:
        meta = '<meta name="cover" content="art"/>'
        points = "".join(
            f'<navPoint><navLabel><text>{title}</text></navLabel><content src="{link}"/></navPoint>'
            for title, link in contents
        )
        stored["OEBPS/toc.ncx"] = f"<ncx><navMap>{points}</navMap></ncx>"
        items += '<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>'
        items += '<item id="art" href="cover.jpg" media-type="image/jpeg"/>'
    stored["OEBPS/content.opf"] = PACKAGE.format(
        version=version, meta=meta, items=items, spine=spine
    )
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in (stored | (files or {})).items():
            if content is not None:
                archive.writestr(path, content)
    return Path(name)


def write_chapters(chapters, **options):
    """Write an EPUB with a page for each title and text in `chapters`."""
    pages = {f"{index}.xhtml": f"<p>{text}</p>" for index, text in enumerate(chapters.values())}
    return write_epub(pages, list(zip(chapters, pages, strict=True)), **options)
