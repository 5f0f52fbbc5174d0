"""Direction in a text by SSML's tags: pauses, rates, voices and pronunciations.

The tags may stand in plain text or Markdown, so no XML parser can read them. They are replaced with
placeholder characters, the text is split into paragraphs as usual, and the placeholders that remain
then divide the paragraphs into passages.
"""

import html
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from lt_tts.errors import UserError
from lt_tts.text.prose import PARAGRAPH_PAUSE, SENTENCE_PAUSE, Paragraph
from lt_tts.text.ssml_tags import MAX_BREAK_SECONDS, TAG, Tag

_ELEMENTS_WITH_CONTENT = ("voice", "prosody", "phoneme", "sub")

_FIRST_PLACEHOLDER = 0x100000
_MAX_DIFFERENT_TAGS = 65_000
_PLACEHOLDER = re.compile("([\U00100000-\U0010ffff])")
_INLINE_CODE_OR_TAG = re.compile(rf"`[^`\n]*`|{TAG.pattern}")
_WORD_END = re.compile(r"([^<]*)</(phoneme|sub)\s*>", re.IGNORECASE)
_XML_PROLOG = re.compile(r"\A\s*<\?xml[^<>]*>")
_XML_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_SPEAK_TAG = re.compile(r"<speak[\s>]", re.IGNORECASE)
_UNFINISHED_TAG = re.compile(r"<(?:/?[A-Za-z][^<>]{0,500}|/)?\Z")
_START_OF_DIRECTING_TAG = re.compile(
    r"<\s*(?:break|voice|prosody|phoneme|sub)\s+(?:time|strength|name|rate|ph|alphabet|alias)\s*=",
    re.IGNORECASE,
)
_CLOSING_PUNCTUATION = re.compile(r"[.,;:!?\u2026)\u201d\u2019\"']+(?=\s|\Z)")
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u061f\u0964][)\u201d\u2019\"']*\Z")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pronunciation:
    """The content of a `<phoneme>` element.

    Args:
        written: The word as it is written.
        phonemes: Its pronunciation, in IPA.
    """

    written: str
    phonemes: str


@dataclass(frozen=True)
class Passage:
    """A paragraph, or a part of one, that one voice reads at one rate.

    Args:
        text: What to read. A character that is a key of `pronunciations` stands for a word.
        written: The same text for display, with the words as they were written.
        pause: The usual silence before it, in seconds at normal speed.
        break_seconds: The silence that `<break>` asks for in place of `pause`, if any.
        voice: The name that `<voice>` gives, or None for the main voice.
        rate: The factor by which `<prosody>` changes the speed.
        pronunciations: The words that `<phoneme>` marks.
    """

    text: str = ""
    written: str = ""
    pause: float = 0.0
    break_seconds: float | None = None
    voice: str | None = None
    rate: float = 1.0
    pronunciations: dict[str, Pronunciation] = field(default_factory=dict)


def split_passages(
    text: str, split_paragraphs: Callable[[str], list[Paragraph]], markdown: bool = False
) -> list[Passage]:
    """Split text into passages. A break at the very end becomes a passage with no text.

    Args:
        text: Text that may contain tags.
        split_paragraphs: Splits text that has no SSML into paragraphs.
        markdown: Whether the text is Markdown, in whose inline code a tag is only text.

    Raises:
        UserError: If a supported tag is malformed or has an invalid value.
    """
    is_document = is_ssml_document(text)
    if is_document:
        text = _XML_COMMENT.sub("", _XML_PROLOG.sub("", text))
    all_tags = [Tag.from_match(match) for match in TAG.finditer(text)]
    paired_names = {tag.name for tag in all_tags if tag.is_closing}
    paired_names &= {tag.name for tag in all_tags if not tag.is_closing}
    marked_text, tags = _hide_tags(_PLACEHOLDER.sub("\ufffd", text), paired_names, markdown)
    # The Markdown parser resolves entities such as &amp; by itself.
    builder = _PassageBuilder(tags, paired_names, has_entities=is_document and not markdown)
    for paragraph in split_paragraphs(marked_text):
        builder.add_paragraph(paragraph)
    return builder.finish()


def is_ssml_document(text: str) -> bool:
    """Return whether `text` has a `<speak>` element, and so is XML throughout."""
    return bool(_SPEAK_TAG.search(text))


def is_inside_markup(text: str) -> bool:
    """Return whether the start of a longer text ends inside a tag or an element that directs."""
    depth = 0
    for match in TAG.finditer(text):
        tag = Tag.from_match(match)
        if (
            tag.name in _ELEMENTS_WITH_CONTENT
            and not tag.is_empty
            and (tag.attributes or tag.is_closing)
        ):
            depth = max(0, depth - 1) if tag.is_closing else depth + 1
    return depth > 0 or bool(_UNFINISHED_TAG.search(text))


def _directs(tag: Tag, paired_names: set[str]) -> bool:
    """Return whether a tag is one of SSML's five, and not a mere mention such as `<voice>`."""
    if tag.name == "sub":  # Without attributes, it is HTML's subscript.
        return bool(tag.attributes)
    if tag.name == "break":
        return True
    is_markup = bool(tag.attributes) or tag.is_closing or tag.name in paired_names
    return tag.name in _ELEMENTS_WITH_CONTENT and is_markup


def _hide_tags(text: str, paired_names: set[str], markdown: bool) -> tuple[str, dict[str, Tag]]:
    """Replace each directing tag with a placeholder. Return the text, and the tag of each."""
    placeholders: dict[tuple[str, str | None], str] = {}
    tags: dict[str, Tag] = {}
    pieces = []
    position = 0
    line = 1
    for match in (_INLINE_CODE_OR_TAG if markdown else TAG).finditer(text):
        if match["name"] is None or match.start() < position:
            continue
        tag = Tag.from_match(match)
        if not _directs(tag, paired_names):
            continue
        end = match.end()
        line += text.count("\n", position, match.start())
        if tag.name in ("phoneme", "sub") and not tag.is_closing:
            word = _WORD_END.match(text, end)
            if tag.is_empty:
                tag = replace(tag, content="")
            elif word and word[2].lower() == tag.name:
                tag = replace(tag, content=" ".join(word[1].split()))
                end = word.end()
        key = (tag.written, tag.content)
        if key not in placeholders:
            if len(placeholders) == _MAX_DIFFERENT_TAGS:
                raise UserError(
                    f"The text has more than {_MAX_DIFFERENT_TAGS:,} different tags. Split it."
                )
            placeholders[key] = chr(_FIRST_PLACEHOLDER + len(placeholders))
            tags[placeholders[key]] = replace(tag, line=line)
        pieces += [text[position : match.start()], placeholders[key]]
        line += text.count("\n", match.start(), end)
        position = end
    return "".join(pieces) + text[position:], tags


class _PassageBuilder:
    """Follows the tags through a text's paragraphs, and collects the passages between them."""

    def __init__(self, tags: dict[str, Tag], paired_names: set[str], has_entities: bool) -> None:
        self._tags = tags
        self._paired_names = paired_names
        self._has_entities = has_entities
        self._passages: list[Passage] = []
        self._voices: list[str | None] = [None]
        self._rates = [1.0]
        self._open_tags: dict[str, list[Tag]] = {"voice": [], "prosody": []}
        self._warnings: set[str] = set()
        # These describe the passage that is being collected.
        self._spoken: list[str] = []
        self._written: list[str] = []
        self._pronunciations: dict[str, Pronunciation] = {}
        self._pause = 0.0
        self._break_seconds: float | None = None
        self._continues_paragraph = False

    def add_paragraph(self, paragraph: Paragraph) -> None:
        """Add the passages of one paragraph."""
        for start in _START_OF_DIRECTING_TAG.finditer(paragraph.text):
            if TAG.match(paragraph.text, start.start()):  # It was in Markdown's inline code.
                continue
            excerpt = _PLACEHOLDER.sub("", paragraph.text[start.start() : start.start() + 50])
            raise UserError(
                f"The tag at {excerpt!r} is malformed. Check its quotes and brackets: it should "
                'look like <break time="2s"/>.'
            )
        self._pause = max(self._pause, paragraph.pause, SENTENCE_PAUSE)
        self._continues_paragraph = False
        for index, part in enumerate(_PLACEHOLDER.split(paragraph.text)):
            if index % 2 == 0:
                self._add_text_with_other_tags(part)
            elif part in self._tags:
                self._follow(self._tags[part], part)
        self._end_passage()

    def finish(self) -> list[Passage]:
        """Return all passages."""
        for name, tags in self._open_tags.items():
            if tags:
                self._warn(f"{tags[-1].place} has no </{name}>, so it applies to the end.")
        if self._break_seconds:
            self._passages.append(Passage(break_seconds=self._break_seconds))
        return self._passages

    def _follow(self, tag: Tag, placeholder: str) -> None:
        for attribute in tag.unsupported_attributes():
            self._warn(f"The {attribute} attribute of <{tag.name}> has no effect here.")
        if tag.is_closing:
            self._close(tag)
        elif tag.name == "break":
            self._end_passage()
            self._break_seconds = (self._break_seconds or 0.0) + tag.seconds()
            if self._break_seconds > MAX_BREAK_SECONDS:
                raise tag.error(f"A pause may last {MAX_BREAK_SECONDS} seconds. Shorten it.")
        elif tag.name == "sub":
            self._spoken.append(tag.required("alias"))
            self._written.append(tag.word())
        elif tag.name == "phoneme":
            self._pronunciations[placeholder] = Pronunciation(tag.word(), tag.phonemes())
            self._spoken.append(placeholder)
            self._written.append(tag.word())
        elif tag.is_empty:
            raise tag.error(f"It has no text. Write <{tag.name} ...>the words</{tag.name}>.")
        else:
            self._end_passage()
            self._open_tags[tag.name].append(tag)
            if tag.name == "voice":
                self._voices.append(tag.required("name"))
            else:
                self._rates.append(self._rates[-1] * tag.rate())

    def _close(self, tag: Tag) -> None:
        if tag.name == "break":
            return
        if not self._open_tags.get(tag.name):
            self._warn(f"{tag.place} closes nothing, and is ignored.")
            return
        self._end_passage()
        self._open_tags[tag.name].pop()
        if tag.name == "voice":
            self._voices.pop()
        else:
            self._rates.pop()

    def _add_text_with_other_tags(self, text: str) -> None:
        """Add text, without the tags that are surely markup. The words between them are kept."""
        for words, tag in _split_at_tags(text):
            self._add_text(html.unescape(words) if self._has_entities else words)
            if tag is None:
                continue
            is_markup = tag.has_quoted_value or tag.is_empty or tag.name in self._paired_names
            if not is_markup or _directs(tag, self._paired_names):
                self._warn(f"{tag.written[:100]} is not taken as a tag, and is read as text.")
                self._add_text(tag.written)
            elif tag.name in ("p", "s"):
                self._end_passage()
                pause = PARAGRAPH_PAUSE if tag.name == "p" else SENTENCE_PAUSE
                self._pause = max(self._pause, pause)
            elif tag.name != "speak":
                self._warn(f"The tag <{tag.name}> is not supported. Any text inside it is read.")
                if tag.is_empty:
                    self._add_text(" ")

    def _add_text(self, text: str) -> None:
        # The period after `</prosody>` belongs to the words before the tag.
        punctuation = _CLOSING_PUNCTUATION.match(text)
        if punctuation and self._continues_paragraph and not self._spoken:
            last = self._passages[-1]
            self._passages[-1] = replace(
                last, text=last.text + punctuation[0], written=last.written + punctuation[0]
            )
            text = text[punctuation.end() :]
        if text:
            self._spoken.append(text)
            self._written.append(text)

    def _end_passage(self) -> None:
        text = "".join(self._spoken).strip()
        if text:
            if self._continues_paragraph and _SENTENCE_END.search(self._passages[-1].text[-10:]):
                self._pause = max(self._pause, SENTENCE_PAUSE)
            passage = Passage(
                text=text,
                written="".join(self._written).strip(),
                pause=self._pause,
                break_seconds=self._break_seconds,
                voice=self._voices[-1],
                rate=self._rates[-1],
                pronunciations=self._pronunciations,
            )
            self._passages.append(passage)
            self._pause = 0.0
            self._break_seconds = None
            self._continues_paragraph = True
        self._spoken = []
        self._written = []
        self._pronunciations = {}

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)


def _split_at_tags(text: str) -> Iterator[tuple[str, Tag | None]]:
    """Yield the text before each tag with that tag, and then the rest of the text with None."""
    position = 0
    for match in TAG.finditer(text):
        yield text[position : match.start()], Tag.from_match(match)
        position = match.end()
    yield text[position:], None
