"""Splitting Markdown into paragraphs to speak. Anything that might be prose is kept."""

import logging
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lt_tts.text.footnotes import remove_footnotes
from lt_tts.text.formulas import replace_formulas
from lt_tts.text.prose import (
    HEADING_PAUSE,
    ITEM_PAUSE,
    PARAGRAPH_PAUSE,
    Paragraph,
    block_paragraphs,
    mark_lone_numerals,
    plain_paragraphs,
    prepare_lines,
    rewrite_star_powers,
)
from lt_tts.text.superscripts import raise_sup_elements

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MAX_NESTING = 100  # The parser discards whatever is nested deeper.

# A block of YAML at the top, which counts as front matter only if it has one of the usual keys.
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?:(?:\w[\w-]*:.*|[ \t#-].*|)\n){1,50}?---[ \t]*\n")
_FRONT_MATTER_KEY = re.compile(
    r"^(?:title|authors?|date|created|layout|tags|aliases|description|slug|lang|license):", re.M
)
_BLOCK_COMMENT = re.compile(r"^ {0,3}<!--(?:(?!<!--).){0,2000}?-->", re.M | re.S)
_PRODUCT = re.compile(r"(?<=\d)\*(?=\d)")

# A link's target must look like one, or `[Anna]: Ready?` would define a link.
_URL = re.compile(r"://|^(?:mailto:|tel:|data:|\.{0,2}/|#)|\w\.[a-z]\w{1,4}(?:[/#?]|$)|\w/$")

_TAG = re.compile(r"""<(/?)(\w+)((?:\s+[\w:-]+\s*=\s*(?:"[^"]*"|'[^']*'|[^\s>]+))*)\s*(/?)>""")
_INLINE_TAGS = re.compile("[abisu]|abbr|cite|code|del|em|font|ins|kbd|mark|small|span|strong")
_BLOCK_TAGS = re.compile(
    "blockquote|center|details|div|figcaption|figure|h[1-6]|li|[ou]l|p|pre|su[bp]|summary"
    "|table|tbody|t[dhr]|thead"
)
_VOID_TAGS = ("br", "hr", "img")
_ATTRIBUTE = re.compile(
    r"\s(?:align|alt|class|color|colspan|dir|face|height|href|id|lang|name|rowspan|size|src|start"
    r"|style|target|title|type|width|(?:aria|data)-[\w-]+)\s*="
)

_PROSE_LANGUAGES = ("text", "txt", "plain", "plaintext", "markdown", "md")
_LANGUAGE = re.compile(r"[a-z{][\w+#.{}-]*(?: +\w+=.*| +\{.*)?|[A-Z]{1,5}[+#]*|Python|Bash|Java\w*")
_SIGNS_OF_CODE = re.compile(r"[{}=\\]|\w[(\[]|\w_\w|^ *\$ |\s--?[a-z]|</", re.M)

log = logging.getLogger(__name__)


def is_markdown_name(path: Path) -> bool:
    """Return whether `path` has the suffix of a Markdown file."""
    return path.suffix.lower() in (".md", ".markdown")


def markdown_paragraphs(text: str, keep_lines: bool = False) -> list[Paragraph]:
    """Return the prose of `text`. Code blocks and front matter are skipped with a warning.

    Args:
        text: Markdown.
        keep_lines: Make each line a paragraph, instead of joining wrapped lines.
    """
    text = _preprocess(text)
    tokens = list(_parse(text, {}, with_fences=True))
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return plain_paragraphs(text, keep_lines)
    closed_tags = set(re.findall(r"</(\w+)", text.lower()))
    used_labels: set[str | None] = set()
    for token in tokens:
        used_labels.update(child.meta.get("label") for child in token.children or ())

    paragraphs: list[Paragraph] = []
    pause = 0.0
    number = ""  # The numbers of the list items that have opened, and have had no text yet.
    is_heading = False
    for token in tokens:
        if token.type in ("inline", "definition"):
            if token.type == "inline":
                content = _inline_text(token, closed_tags)
            else:
                content = _definition_text(token, used_labels)
            lines = (number + content).split("\n")
            parts = block_paragraphs(lines, pause, keep_lines, is_heading)
            if parts:
                paragraphs += parts
                pause = 0.0
                number = ""
        elif token.type == "list_item_open" and token.info:
            number += f"{token.info}, "
        elif token.type == "list_item_close" and number:
            # The item had no text, so it is a number alone, such as "42."
            paragraphs.append(Paragraph(f"{number[:-2]}.", max(pause, ITEM_PAUSE)))
            number = ""
        elif token.type in ("hr", "fence", "heading_open", "heading_close"):
            pause = HEADING_PAUSE
            is_heading = token.type == "heading_open"
        elif token.type == "paragraph_open":
            pause = max(pause, ITEM_PAUSE if token.hidden else PARAGRAPH_PAUSE)
    return mark_lone_numerals(paragraphs)


def _preprocess(text: str) -> str:
    """Remove front matter, comments and footnotes. Lines keep their numbers."""

    def blank_lines(match: re.Match[str]) -> str:
        return "\n" * match[0].count("\n")

    text = prepare_lines(text) + "\n"
    front_matter = _FRONT_MATTER.match(text)
    if front_matter and _FRONT_MATTER_KEY.search(front_matter[0]):
        log.warning("The front matter on lines 1 to %d is not read.", front_matter[0].count("\n"))
        text = blank_lines(front_matter) + text[front_matter.end() :]
    text, _ = remove_footnotes(text, markdown=True)
    text = raise_sup_elements(text)
    text = _BLOCK_COMMENT.sub(blank_lines, text)
    # The parser would take the stars in arithmetic for emphasis.
    return replace_formulas(_PRODUCT.sub(" \u00d7 ", rewrite_star_powers(text)), _escape_formula)


def _escape_formula(formula: re.Match[str]) -> str:
    """Escape a formula, so that the parser returns it as written, and on one line."""
    escaped = re.sub(r"[-\\`*_\[\]<>&~#+=]", r"\\\g<0>", formula[0])
    # A comment keeps the numbers of the later lines, and is read as a space.
    return escaped.replace("\n", "<!--\nx-->")


def _parse(text: str, references: dict[str, Any], with_fences: bool) -> Iterator["Token"]:
    """Parse `text`. Code blocks are skipped, and the content of other fences is parsed too."""
    for token in _build_parser(with_fences).parse(text, references):
        if token.type != "fence":
            yield token
        elif _is_code(token):
            log.warning("The block of code on line %d is not read.", _line_range(token).start + 1)
        else:
            title = "" if token.info.strip().lower() in _PROSE_LANGUAGES else token.info
            yield token
            yield from _parse(f"{title}\n\n{token.content}", references, with_fences=False)
            yield token


def _is_code(fence: "Token") -> bool:
    """Return whether a fenced block contains code.

    It may instead be an unfinished reply, a quoted poem, or the scenes between two `~~~` dividers.
    """
    is_closed = fence.content.count("\n") == len(_line_range(fence)) - 2
    if not is_closed or re.search(rf"^ *{fence.markup}", fence.content, re.M):
        return False
    if language := fence.info.strip():
        return language.lower() not in _PROSE_LANGUAGES and bool(_LANGUAGE.fullmatch(language))
    return fence.markup.startswith("`") and bool(_SIGNS_OF_CODE.search(fence.content))


def _line_range(token: "Token") -> range:
    assert token.map, "every block token has its lines"
    return range(*token.map)


def _definition_text(token: "Token", used_labels: set[str | None]) -> str:
    """Return the text to read for a link definition, which is empty if it really defines a link.

    A definition that no link uses may be a line of dialogue, such as `[Anna]: #winning`.
    """
    from markdown_it.common.normalize_url import normalizeLinkText

    meta = token.meta
    if meta["id"] in used_labels or "://" in meta["url"] or meta["url"] == "#":
        return ""
    return f"[{meta['label']}]: {normalizeLinkText(meta['url'])} {meta['title']}"


def _inline_text(inline: "Token", closed_tags: set[str]) -> str:
    """Return the words of an inline token, without link targets, images and HTML."""
    parts = []
    for child in inline.children or ():
        if child.type in ("text", "code_inline"):
            parts.append(child.content)
        elif child.type == "html_inline":
            parts.append(_tag_text(child.content, closed_tags))
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
    return "".join(parts)


def _tag_text(written: str, closed_tags: set[str]) -> str:
    """Remove real HTML. Keep what only resembles it, such as `<i am here>` or `press <b>`."""
    if written.startswith("<!--"):
        return " "
    if tag := _TAG.fullmatch(written.lower()):
        _, name, attributes, self_closing = tag.groups()
        if name in _VOID_TAGS:
            return " "
        if _ATTRIBUTE.search(attributes) or self_closing or name in closed_tags:
            if _INLINE_TAGS.fullmatch(name):
                return ""
            if _BLOCK_TAGS.fullmatch(name):
                return " "
    return written


@cache
def _build_parser(with_fences: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    options = {"maxNesting": _MAX_NESTING, "inline_definitions": True, "store_labels": True}
    # Indented lines are more often a book's paragraphs than code. Tables are left to
    # `block_paragraphs`, because the parser drops the cells that a header has no column for.
    parser = MarkdownIt("commonmark", options).enable("strikethrough")
    parser.disable(["code", "html_block"] if with_fences else ["code", "html_block", "fence"])
    parser.validateLink = lambda url: bool(_URL.search(url))  # type: ignore[method-assign]
    return parser
