"""Reading EPUBs: their chapters, their words, and what is left out."""

import re
import zipfile
from pathlib import Path

import pytest

from lt_tts.books import archive
from lt_tts.books.epub import read_epub
from lt_tts.errors import UserError
from lt_tts.text.prose import plain_paragraphs
from tests.books.epubs import PAGE, picture, write_chapters, write_epub

ENCRYPTION = """<encryption xmlns:e="http://www.w3.org/2001/04/xmlenc#"><e:EncryptedData>
<e:CipherData><e:CipherReference URI="{}"/></e:CipherData></e:EncryptedData></encryption>"""


def paragraphs(chapter):
    return [paragraph.text for paragraph in plain_paragraphs(chapter.text)]


def read_body(body):
    book = read_epub(write_epub({"a.xhtml": body}))
    return [text for chapter in book.chapters for text in paragraphs(chapter)], book.left_out


@pytest.mark.parametrize("version", [2, 3])
def test_chapters_follow_the_contents_across_and_within_files(version):
    pages = {
        "title page.xhtml": "<p>For Abe.</p><h2><a id='one'/>One</h2><p>First.</p>",
        "b.xhtml": "<p>More.</p><p><a name='twö'/></p><h2>Two</h2><p>Second.</p>",
        "key.xhtml": "<p>The answers.</p>",
        "ç.xhtml": "<p>Third.</p>",
    }
    contents = [
        ("I &amp; you", "title%20page.xhtml#one"),
        ("II", "B.xhtml#tw%C3%B6"),
        ("Part two", "%C3%A7.xhtml"),
        ("III", "./ç.xhtml"),
        ("Broken", "ç.xhtml#nowhere"),
    ]
    book = read_epub(write_epub(pages, contents, version, nonlinear=["key.xhtml"]))
    assert (book.title, book.author, book.cover) == ("Café & Bead", "Ada Dace", picture())
    assert [(chapter.title, paragraphs(chapter)) for chapter in book.chapters] == [
        ("Café & Bead", ["For Abe."]),
        ("I & you", ["One.", "First.", "More."]),
        ("II", ["Two.", "Second."]),
        ("III", ["Third."]),
    ]
    [note] = book.left_out
    assert "1 non-linear page" in note and "key.xhtml" in note


def test_headings_stand_in_for_missing_contents():
    body = "<h1>Tale</h1><h2>One</h2><p>A.</p><h3>Aside</h3><h2>Two<br/>The End</h2><p>B.</p>"
    book = read_epub(write_epub({"a.xhtml": body}))
    assert [chapter.title for chapter in book.chapters] == ["Tale", "One", "Two. The End"]


@pytest.mark.parametrize(
    ("body", "expected", "left_out"),
    [
        ("<p><span class='dropcap'>O</span>nce up&#173;on</p>", ["Once upon"], []),
        ("<p><img alt='O' src='o.png'/>nce</p>", ["Once"], []),
        ("<div><img alt='O' src='o.png'/></div><p>Once</p>", ["Once"], []),
        ("<p>Caf&eacute;&nbsp;au&mdash;lait</p>", ["Café au—lait"], []),
        (
            "<p>AT&T<br>rang<p>Next <![CDATA[a & b]]>.</body>Last",
            ["AT&T rang", "Next a & b.", "Last"],
            [],
        ),
        ("<p>A<!-- no --> b<script>x()</script> c.</p>", ["A b c."], []),
        ("<p>won<span class='pagenum'>[Pg 12]</span>der</p>", ["wonder"], ["1 page number"]),
        ("<p>a <span epub:type='pagebreak'>xii</span> b</p>", ["a b"], ["1 page number"]),
        ("<div epub:type='pagebreak'>Real words.</div>", ["Real words."], []),
        (
            "<table><tr><th>Ox</th><th>Hen</th></tr><tr><td>1</td><td>2</td></tr></table>",
            ["Ox, Hen", "1, 2"],
            [],
        ),
        ("<ol start='4'><li>Mix.</li><li><p>Bake.</p></li></ol>", ["4, Mix.", "5, Bake."], []),
        (
            "<figure><img alt='Owl' src='o.png'/><figcaption>At dusk.</figcaption></figure>",
            ["At dusk."],
            ["1 picture"],
        ),
        (
            "<p>Roses are red,<br/>Violets are<br/>blue.</p>",
            ["Roses are red,", "Violets are blue."],
            [],
        ),
        ("<p><ruby>漢<rt>kan</rt></ruby> 5 m<sup>2</sup></p>", ["漢 5 m²"], []),
        ("<p hidden=''>Secret.</p><p>Open.</p>", ["Open."], ["1 hidden passage"]),
        ("<p>Use <code>&lt;break/&gt;</code> here.</p>", ["Use break here."], []),
        ("<p>A <break time='2s'/> b.</p>", ['A <break time="2s"></break> b.'], []),
        (
            "<h2>Contents</h2><table><tr><td><a href='#a'>I.</a></td><td>Home</td></tr>"
            "<tr><td><a href='#b'>II.</a></td><td>Away</td></tr></table><p>For Abe.</p>",
            ["For Abe."],
            ["the table of contents"],
        ),
        ("<h2>Contents</h2><p>A key and a map.</p>", ["Contents.", "A key and a map."], []),
    ],
)
def test_page_is_read_as_printed(body, expected, left_out):
    assert read_body(body) == (expected, left_out)


@pytest.mark.parametrize(
    ("marker", "note"),
    [
        (
            "<a epub:type='noteref' href='#n'>1</a>",
            "<aside epub:type='footnote' id='n'>No.</aside>",
        ),
        (
            "<a role='doc-noteref' href='#n'>a</a>",
            "<section role='doc-endnotes'><h2>Notes</h2>"
            "<ol><li id='n'><p>No.</p><p>No.</p></li></ol></section>",
        ),
        (
            "<a class='fnanchor' href='#n'>[A]</a>",
            "<div class='footnote'><p><a id='n'/>[A] No.</p><p>No.</p></div>",
        ),
        ("<sup>[<a id='r' href='#n'>7</a>]</sup>", "<p><a id='n' href='#r'>7</a> No.</p>"),
        ("<a id='r' href='#n'>7</a>", "<p id='n'>No. <a href='#r'>Back</a></p>"),
        ("<a href='#n'>*</a>", "<p><a name='n'/></p><p>* No.</p>"),
        ("(*)", "<div>(*) No,<br/>Never.</div>"),
    ],
)
def test_footnote_is_left_out_and_counted(marker, note):
    body = f"<p>It rained.{marker} We left.</p>{note}<p>The end.</p>"
    assert read_body(body) == (["It rained. We left.", "The end."], ["1 footnote"])


def test_endnotes_in_another_file_leave_no_chapter():
    markers = "".join(f"<p>Yes<sup><a href='n.xhtml#n{n}'>{n}</a></sup>.</p>" for n in (1, 2))
    notes = "".join(f"<p id='n{n}'>{n}. No.</p>" for n in (1, 2))
    pages = {"a.xhtml": markers, "n.xhtml": notes}
    book = read_epub(write_epub(pages, [("Tale", "a.xhtml"), ("Notes", "n.xhtml")]))
    assert [paragraphs(chapter) for chapter in book.chapters] == [["Yes.", "Yes."]]
    assert book.left_out == ["2 footnotes"]


@pytest.mark.parametrize(
    "body",
    [
        "<p>See rule <a href='#n'>3</a> now.</p><p id='n'>3 cats must stay.</p>",
        "<p>See<sup><a href='#n'>3</a></sup> now.</p><div id='n'><h2>3</h2><p>Stay.</p></div>",
        "<p>An <a epub:type='noteref' href='#n'>oboe</a> must stay.</p>",
        "<div class='footnote'><h2>Small print</h2><p>It must stay.</p></div>",
        "<div class='footnotes'><h2>Notes</h2><h2>Next</h2><p>It must stay.</p></div>",
        "<p class='note'>It must stay.</p>",
        "<aside>It must stay.</aside>",
    ],
)
def test_other_links_and_asides_are_not_footnotes(body):
    said = " ".join(read_body(body)[0])
    assert re.findall("[A-Za-z]+", said) == re.findall("[A-Za-z]+", re.sub("<.*?>", " ", body))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "iso-8859-1"])
def test_encodings(encoding):
    page = PAGE.format("<p>Café</p>").replace("utf-8", encoding.removesuffix("-sig"))
    path = write_epub({"a.xhtml": ""}, files={"OEBPS/a.xhtml": page.encode(encoding)})
    assert read_epub(path).chapters[0].text == "Café"


def test_obfuscated_font_is_not_drm():
    files = {"META-INF/encryption.xml": ENCRYPTION.format("OEBPS/font.otf")}
    assert read_epub(write_chapters({"One": "Abc."}, files=files)).chapters[0].text == "Abc."


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"META-INF/encryption.xml": ENCRYPTION.format("OEBPS/0.xhtml")}, "protected by DRM"),
        ({"META-INF/container.xml": None}, "lacks the file 'META-INF/container.xml'"),
        ({"OEBPS/0.xhtml": None}, "lacks the file 'OEBPS/0.xhtml'"),
        ({"OEBPS/0.xhtml": b"<p>caf\xe9</p>"}, "'OEBPS/0.xhtml' is not valid UTF-8"),
        ({"OEBPS/0.xhtml": PAGE.format("<img src='scan.png'/>")}, "has no text"),
        ({"OEBPS/0.xhtml": "<p>A <!-- b</p><p>C.</p>"}, "cannot be parsed"),
        ({"OEBPS/0.xhtml": "<title>A<body><p>B.</p>"}, "cannot be parsed"),
        ({"OEBPS/0.xhtml": "<div>" * 300 + "Deep."}, "nested over 200 deep"),
        ({"OEBPS/0.xhtml": " " * 20_000}, "over the limit of 10,000 bytes"),
        ({"OEBPS/0.xhtml": "<b/>" * 200}, "over the limit of 100 tags"),
    ],
)
def test_unreadable_book_is_refused(files, message, monkeypatch):
    monkeypatch.setattr(archive, "MAX_MARKUP_BYTES", 10_000)
    monkeypatch.setattr(archive, "MAX_TAGS", 100 if "tags" in message else 1000)
    with pytest.raises(UserError, match=message):
        read_epub(write_chapters({"One": "Abc."}, files=files))


def test_damaged_archive_is_refused():
    path = write_chapters({"One": "Abc."})
    content = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as book:
        content[book.getinfo("OEBPS/0.xhtml").header_offset + 100] ^= 0xFF
    for damaged in (content, content[:-50], b""):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged"):
            read_epub(path)


def test_entity_does_not_read_a_local_file():
    Path("private.txt").write_text("private")
    link = Path("private.txt").absolute().as_uri()
    page = f'<!DOCTYPE html [<!ENTITY e SYSTEM "{link}">]><html><body><p>A &e;</p></body></html>'
    book = read_epub(write_epub({"a.xhtml": ""}, files={"OEBPS/a.xhtml": page}))
    assert "private" not in book.chapters[0].text


def test_cover_is_converted_or_reported(caplog):
    def read_cover(content):
        return read_epub(write_chapters({"One": "Abc."}, files={"OEBPS/cover.jpg": content})).cover

    assert read_cover(picture("GIF")).startswith(b"\xff\xd8")
    assert not caplog.text
    assert read_cover(b"<svg/>") is None
    assert "The cover is left out" in caplog.text
