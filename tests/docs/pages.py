"""Read the code blocks, inline code, links and headings of a Markdown page."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from tests.cli.commands import ROOT

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    """A fenced or indented code block.

    Args:
        language: The first word after the opening fence, or "" if there is none.
        title: The path in `title="..."` after the language, for a block that shows a file.
        code: The block's contents.
        line: The line number of the opening fence.
    """

    language: str
    title: str | None
    code: str
    line: int


class Page:
    """A parsed Markdown file.

    Args:
        path: The file to read.
    """

    def __init__(self, path: Path):
        self.path = path
        self.blocks: list[Block] = []
        self.inline_code: list[str] = []
        self.links: list[str] = []
        self.anchors: set[str] = set()

        tokens = MarkdownIt().enable("table").parse(path.read_text("utf-8"))
        for index, token in enumerate(tokens):
            if token.type in ("fence", "code_block"):
                self.blocks.append(_parse_block(token))
            elif token.type == "heading_open":
                self.anchors.add(_make_anchor(tokens[index + 1]))
            elif token.type == "inline":
                for child in token.children:
                    if child.type == "code_inline":
                        self.inline_code.append(child.content)
                    elif child.type == "link_open":
                        self.links.append(child.attrs["href"])


def _parse_block(token):
    language, _, attributes = token.info.partition(" ")
    title = re.search(r'title="([^"]+)"', attributes)
    return Block(language, title[1] if title else None, token.content, token.map[0] + 1)


def _make_anchor(heading):
    """Return the anchor that GitHub gives a heading."""
    text = "".join(child.content for child in heading.children)
    return re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
