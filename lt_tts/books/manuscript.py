"""Dividing Markdown or plain text into the chapters of a book."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import Any

import yaml
from markdown_it import MarkdownIt

from lt_tts.books.book import Book, Chapter, chapter_level
from lt_tts.text.ssml import is_inside_markup, is_ssml_document
from lt_tts.text.ssml_tags import TAG

_FRONT_MATTER = re.compile(r"---[ \t]*\n((?:.*\n){1,50}?)---[ \t]*(?:\n|\Z)")
_NUMBER = (
    r"(?:\d{1,4}|[ivxlc]{1,9}|(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|[a-z]{3,5}teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)(?:[- ][a-z]{3,5})?)"
)
_CHAPTER_LINE = re.compile(
    rf"(?i:(?:chapter|part|book) {_NUMBER}|prologue|epilogue|preface|introduction)"
    r"(?:[.:]|(?:[.:]? ?[-\u2013\u2014]{1,2} ?|[.:] ).{1,80}| [A-Z].{0,80}[^.,;])?"
)
_HASH_HEADING = re.compile(r"(#{1,6})[ \t]+(.+)")
_DEFINITION = re.compile(r"^ {0,3}(\[[^\[\]\n]+\]):.*", re.MULTILINE)
_LABEL = re.compile(r"\[[^\[\]\n]+\]")

# A heading is its line's index, its level and its title.
_Heading = tuple[int, int, str]


def read_manuscript(text: str, name: str, markdown: bool) -> Book:
    """Divide `text` at its headings. `name` is the title, unless the text gives one."""
    # Text that was copied from a web page often has a no-break space after a heading's signs.
    text = re.sub(r"(?m)^(#{1,6})\u00a0", r"\1 ", text)
    lines = text.split("\n")
    details, body = _split_front_matter(text) if markdown else ({}, text)
    headings, definitions = _parse_markdown(body) if markdown else (_find_headings(lines), {})
    level = chapter_level(level for _, level, _ in headings)
    has_title = bool(headings) and all(headings[0][1] < other for _, other, _ in headings[1:])
    title = _as_text(details.get("title")) or (headings[0][2] if has_title else "") or name

    titles = {0: title}
    start = 0
    is_document = is_ssml_document(text)
    for line, heading_level, heading in headings:
        # An element such as <voice> has to end in the chapter in which it starts.
        if heading_level <= level and not is_document:
            before = "\n".join(lines[start:line])
            if not is_inside_markup(before):
                titles[line] = heading or title
                start = line

    chapters = []
    for start, end in pairwise([*titles, len(lines)]):
        chapter = "\n".join(lines[start:end])
        if chapter.strip():
            chapters.append(Chapter(titles[start], _with_definitions(chapter, definitions), start))
    author = _as_text(details.get("author") or details.get("authors"))
    return Book(title, chapters, author, markdown=markdown)


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the YAML at the top, and the text with empty lines in its place."""
    if match := _FRONT_MATTER.match(text):
        with suppress(yaml.YAMLError, RecursionError):  # Then the dashes are only dividers.
            details = yaml.load(match[1], yaml.BaseLoader)
            if isinstance(details, dict):
                return details, "\n" * match[0].count("\n") + text[match.end() :]
    return {}, text


def _as_text(value: object) -> str:
    values = value if isinstance(value, list) else [value]
    return ", ".join(" ".join(item.split()) for item in values if isinstance(item, str))


def _parse_markdown(text: str) -> tuple[list[_Heading], dict[str, str]]:
    """Return the headings, and a line that defines each label of a link or a footnote."""
    tokens = MarkdownIt("commonmark").parse(text)
    headings = []
    for token, inline in pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            words = [
                " " if child.type == "softbreak" else child.content
                for child in inline.children or ()
                if child.type in ("text", "code_inline", "softbreak")
            ]
            title = re.sub(r"\[\^[\w-]+\]|\{#[\w-]+\}", "", "".join(words))
            headings.append((token.map[0], int(token.tag[1]), " ".join(title.split())))
    definitions = {}
    for match in _DEFINITION.finditer(text):
        # A footnote's body is not read, so any word will do. `[Anna]: Ready?` defines nothing.
        if match[1].startswith("[^"):
            definitions[match[1].casefold()] = f"{match[1]}: ."
        elif re.search(r":\s*<?(?:\w+://|[./#]|\S+\.\w{2,4}\b)", match[0]):
            definitions[match[1].casefold()] = f"{match[1]}: #"
    return headings, definitions


def _with_definitions(chapter: str, definitions: dict[str, str]) -> str:
    """Add the definitions that a chapter uses and another has, so that it reads as in the whole."""
    defined = {match[1].casefold() for match in _DEFINITION.finditer(chapter)}
    used = dict.fromkeys(label.casefold() for label in _LABEL.findall(chapter))
    missing = [
        definitions[label] for label in used if label in definitions and label not in defined
    ]
    return "\n\n".join([chapter, *missing])


def _find_headings(lines: list[str]) -> list[_Heading]:
    """Return the lines of plain text that begin with #, or stand apart and name a chapter."""
    stripped = ["", *(" ".join(line.split()) for line in lines), "", ""]
    headings = []
    for index in range(len(lines)):
        previous, line, following, after = stripped[index : index + 4]
        if match := _HASH_HEADING.fullmatch(line):
            headings.append((index, len(match[1]), TAG.sub("", match[2]).rstrip("# ")))
        elif not previous and _CHAPTER_LINE.fullmatch(line):
            if _CHAPTER_LINE.fullmatch(following):
                continue  # This is a list of contents.
            has_subtitle = not after and following[:1].isupper() and following[-1:].isalnum()
            if has_subtitle and len(following) <= 80:
                line = f"{line} {following}"
            headings.append((index, 1, line))
    return headings
