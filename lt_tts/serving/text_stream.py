"""Speak a text while it is still arriving, as it would be spoken if it had come in one piece.

This module knows no abbreviations and no number formats. It proposes a cut after each punctuation
mark and line, and accepts it if the voice reads the two sides as it reads them together.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

import numpy as np

from lt_tts.errors import UserError
from lt_tts.serving.service import Speaker
from lt_tts.text.frontend import NothingToSayError, Sentence
from lt_tts.text.ssml import is_inside_markup
from lt_tts.text.ssml_tags import TAG, Tag

# The first group is the punctuation of scripts that put no space between sentences.
_CUT = re.compile(
    r"[\u3002\uff01\uff1f][\u300d\u300f\u201d\uff09]*+\s*"
    r"|[.!?\u2026\u0589\u061f\u06d4\u0964\u1362][\"'\u2019\u201d\u00bb)\]*_]*\s+"
    r"|\n\s*"
)
# In a script without spaces, a run of letters stands for a word.
_NEXT_WORD = re.compile(r".*?(?:[^\W\d_]{12}|[^\W\d_]\W)", re.DOTALL)
# These may end a sentence whatever follows, unlike an initial, an ordinal number or a quotation.
_PLAIN_ENDING = re.compile(r"(?:[^\W\d_]{2}\.|[^.][!?\u061f\u0964])\s+\Z|\u3002\s*\Z")
_PARAGRAPH_ENDING = re.compile(r"\n[ \t\r]*\n\s*\Z")
# They stand in for a next word that has not arrived, as in "Dr. Smith", "etc. and" and "No. 5".
_CAPITALIZED_WORD = "Smith"
_OTHER_WORDS = ("and", "5")

_FENCE_START = r"^[ \t>]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?![^\n]*`)|~{3,}+)"
_OPEN_FENCE = re.compile(_FENCE_START, re.MULTILINE)
_CODE = re.compile(
    rf"{_FENCE_START}.*?\n[ \t>]*+\1[`~]*+[ \t\r]*+$|`[^`\n]+`", re.MULTILINE | re.DOTALL
)
_OPEN_LINK = re.compile(r"\[[^\]]{0,300}\Z|\]\([^)]{0,2000}\Z")
_DOCUMENT_START = re.compile(r"\s*+(?:<\?xml[^<>]*>\s*+)?<speak(?:\s[^<>]*)?>", re.IGNORECASE)
_DOCUMENT_END = re.compile(r"</speak\s*>", re.IGNORECASE)
_TAGS_WITHOUT_CONTENT = ("br", "hr", "img", "break")
_LINE_START = re.compile(r"([ \t>]*)(?:([-*+]|\d+[.)])[ \t])?")

# Beyond this many characters without a cut, fewer cuts are tried, which keeps the work linear.
_LONG_SENTENCE_CHARACTERS = 400
_RETRY_GROWTH = 1.25


class TextStream:
    """Collects the chunks of a text, and speaks each sentence once it is complete.

    Args:
        speaker: Who speaks.
    """

    def __init__(self, speaker: Speaker) -> None:
        self._speaker = speaker
        self._pending = ""
        self._search_start = 0
        self._previous_part = ""
        # The Markdown that keeps `_pending` in the list item or quotation in which it begins.
        self._prefix = ""
        self._has_spoken = False
        self._is_document = False
        # The same trials recur for each chunk until the next word has arrived.
        self._read = lru_cache(maxsize=16)(partial(_read_as_trial, speaker))

    def add(self, chunk: str) -> Iterator[np.ndarray]:
        """Yield the audio of the sentences that `chunk` completes. A block may be empty."""
        self._pending += chunk
        # <speak> directs nothing. It is removed, so that no sentence has to wait for its end.
        if not self._previous_part and (start := _DOCUMENT_START.match(self._pending)):
            self._pending = self._pending[start.end() :]
            self._search_start = 0
            self._is_document = True
        if self._is_document:
            self._pending = _DOCUMENT_END.sub("", self._pending)
        yield from self._speak_complete_parts()

    def catch_up(self) -> Iterator[np.ndarray]:
        """Speak a sentence after which the text has stalled, although no space follows it yet."""
        if self._ends_whatever_follows(f"{self._prefix}{self._pending} "):
            yield from self.add(" ")

    def finish(self) -> Iterator[np.ndarray]:
        """Yield the audio of the rest, or a short silence if the text had nothing to say."""
        yield from self._speak_until(len(self._pending))
        if not self._has_spoken:
            yield self._speaker.silence()

    def _speak_complete_parts(self) -> Iterator[np.ndarray]:
        while cut := _CUT.search(self._pending, self._search_start):
            # Indentation belongs to the line that follows.
            position = cut.start() + (cut[0].rfind("\n") + 1 or len(cut[0]))
            head = self._prefix + self._pending[:position]
            next_word = _NEXT_WORD.match(self._pending, position)
            if next_word is None and not self._ends_whatever_follows(head):
                return
            if next_word is None or self._ends_before(head, next_word[0]):
                yield from self._speak_until(position)
                continue
            self._search_start = cut.end()
            if position > _LONG_SENTENCE_CHARACTERS:
                self._search_start = max(cut.end(), int(position * _RETRY_GROWTH))
            yield self._speaker.silence(0)  # This gives other requests their turn.

    def _ends_whatever_follows(self, head: str) -> bool:
        if _PARAGRAPH_ENDING.search(head):
            return self._ends_before(head, _CAPITALIZED_WORD)
        if not _PLAIN_ENDING.search(head) or not self._ends_before(head, _CAPITALIZED_WORD):
            return False
        # Only the words must be the same, since a real sentence would hardly begin with these.
        for word in _OTHER_WORDS:
            following = self._read_texts(word)
            apart = " ".join(self._read_texts(head) + following)
            if following and " ".join(self._read_texts(head + word)).lower() != apart.lower():
                return False
        return True

    def _ends_before(self, head: str, tail: str) -> bool:
        """Return whether `head` has sentences, and is read the same with `tail` as without it."""
        if _is_unfinished(head) or _ends_with_table_row(head):
            return False
        if _is_unfinished(tail):
            tail = _CAPITALIZED_WORD
        sentences = self._read_texts(head)
        following = self._read_texts(_continuation_prefix(head) + tail)
        return bool(sentences) and self._read_texts(head + tail) == sentences + following

    def _speak_until(self, position: int) -> Iterator[np.ndarray]:
        written = self._pending[:position]
        part = self._prefix + written
        pause = self._find_missing_pause(written, part)
        self._pending = self._pending[position:]
        self._search_start = 0
        self._previous_part = part
        self._prefix = _continuation_prefix(part)
        try:
            blocks = self._speaker.stream_words(part)
        except NothingToSayError:
            return
        self._has_spoken = True
        if pause > 0:
            yield self._speaker.silence(pause)
        yield from blocks

    def _find_missing_pause(self, written: str, part: str) -> float:
        """Return the seconds of silence that are lost by reading a part without the one before."""
        if not self._previous_part:
            return 0.0

        def total_pause(text: str) -> float:
            return sum(sentence.pause for sentence in self._read(text))

        together = total_pause(self._previous_part + written)
        return together - total_pause(self._previous_part) - total_pause(part)

    def _read_texts(self, text: str) -> list[str]:
        return [sentence.text for sentence in self._read(text) if sentence.text]


def _read_as_trial(speaker: Speaker, text: str) -> list[Sentence]:
    """Return the sentences of `text`. Its faults are reported later, when it is spoken."""
    try:
        with _without_text_warnings():
            return list(speaker.voice.read(text, speaker.name, markdown=True))
    except UserError:
        return []


def _is_unfinished(text: str) -> bool:
    """Return whether `text` ends inside SSML, or Markdown whose reading depends on its end."""
    prose = _CODE.sub("", text)
    last_line = prose.rpartition("\n")[2]
    is_in_heading_or_row = last_line.lstrip().startswith("#") or "|" in last_line
    return (
        is_in_heading_or_row
        or bool(_OPEN_FENCE.search(prose) or _OPEN_LINK.search(last_line))
        or prose.rfind("<!--") > prose.rfind("-->")
        or is_inside_markup(prose)
        or _has_open_element(prose)
    )


def _has_open_element(text: str) -> bool:
    """Return whether any element is open. A tag without its partner may be read as a word."""
    open_names = set()
    for tag in map(Tag.from_match, TAG.finditer(text)):
        if tag.is_closing:
            open_names.discard(tag.name)
        elif not (tag.is_empty or tag.name in _TAGS_WITHOUT_CONTENT):
            open_names.add(tag.name)
    return bool(open_names)


def _ends_with_table_row(head: str) -> bool:
    """Return whether `head` ends with a row of a table. The next rows would lack its header."""
    return "|" in head.removesuffix("\n").rpartition("\n")[2]


def _continuation_prefix(head: str) -> str:
    """Return the marks that put the rest of the last line of `head` in the same kind of block."""
    line_start = _LINE_START.match(head.rpartition("\n")[2])
    assert line_start, "the pattern matches an empty string"
    # A bullet is not spoken, unlike the item's number.
    return line_start[1] + ("- " if line_start[2] else "")


@contextmanager
def _without_text_warnings() -> Iterator[None]:
    # Only this thread is silenced, because other requests are being read at the same time.
    thread = threading.get_ident()

    def is_kept(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno >= logging.ERROR

    names = [
        name for name in list(logging.root.manager.loggerDict) if name.startswith("lt_tts.text.")
    ]
    with ExitStack() as stack:
        for text_log in map(logging.getLogger, names):
            text_log.addFilter(is_kept)
            stack.callback(text_log.removeFilter, is_kept)
        yield
