"""Working out what a book will sound like, before any of it is spoken."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lt_tts.books.book import Book, Chapter
from lt_tts.errors import UserError
from lt_tts.inference import Voice
from lt_tts.inference.subtitles import written_sentences
from lt_tts.terminal import progress
from lt_tts.text.frontend import NothingToSayError, Sentence
from lt_tts.text.ssml import is_inside_markup, is_ssml_document

# Raise this when the same sentences and settings start to give other audio.
_SYNTHESIS_VERSION = 1
# A longer chapter is saved in parts of about 20 minutes, so that an interruption loses little.
_PART_CHARACTERS = 20_000
# With these, one paragraph may depend on a distant one, so the chapter stays whole.
_SPANNING_MARKDOWN = re.compile(r"```|~~~|<!--|\]:")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Narrator:
    """A voice with its settings.

    Args:
        voice: The main voice.
        speaker: Its speaker, if it has several.
        seed: The seed of each sentence.
        controls: The values of the voice's controls.
        loudness: The level in LUFS, or None for the voice's own.
        identify: Returns a digest of the weights behind a name in `<voice>`, or behind None, which
            stands for the main voice with its vocoder.
    """

    voice: Voice
    speaker: str | None
    seed: int
    controls: Mapping[str, Any]
    loudness: float | None
    identify: Callable[[str | None], str]


@dataclass(frozen=True)
class Part:
    """A chapter, or a part of a long one, whose audio is saved as one file.

    Args:
        text: What to say.
        first_line: The number of lines before it in its file.
        key: A digest of everything that its audio depends on.
        captions: Its sentences as they were written, if subtitles are wanted.
    """

    text: str
    first_line: int
    key: str
    captions: list[str]


@dataclass(frozen=True)
class ScriptChapter:
    """A chapter that has something to say, with its title and its parts."""

    title: str
    parts: list[Part]


def write_script(book: Book, narrator: Narrator, with_captions: bool) -> list[ScriptChapter]:
    """Read the whole book without speaking, so that a mistake near its end shows at once."""
    voice = narrator.voice
    voice.check_options(narrator.speaker, narrator.seed, **narrator.controls)
    speaker = narrator.speaker or voice.speakers[0]
    controls = voice.controls | dict(narrator.controls)
    settings = [_SYNTHESIS_VERSION, speaker, narrator.seed, controls, narrator.loudness]
    settings.append(narrator.identify(None))

    script = []
    with progress("Reading") as report_progress:
        for index, chapter in enumerate(book.chapters):
            report_progress(index / len(book.chapters))
            parts = []
            for piece in _split_chapter(chapter, book.markdown):
                sentences = _read_chapter(piece, book, voice, speaker, narrator.controls)
                if sentences:
                    key = digest([settings, [_describe(item, narrator) for item in sentences]])
                    pairs = [(item.passage, item.text) for item in sentences]
                    captions = written_sentences(pairs) if with_captions else []
                    parts.append(Part(piece.text, piece.first_line, key, captions))
            if parts:
                script.append(ScriptChapter(chapter.title, parts))
    if not script:
        raise NothingToSayError(f"There is nothing that this voice can say in {book.title!r}.")
    return script


def read_book(
    book: Book, voice: Voice, speaker: str | None, controls: Mapping[str, Any]
) -> Iterator[Sentence]:
    """Yield the sentences of the whole book, without speaking."""
    with warning_once():
        for chapter in book.chapters:
            for piece in _split_chapter(chapter, book.markdown):
                yield from _read_chapter(piece, book, voice, speaker, controls)


def _read_chapter(
    chapter: Chapter, book: Book, voice: Voice, speaker: str | None, controls: Mapping[str, Any]
) -> list[Sentence]:
    """Return a chapter's sentences, or none if the voice can say nothing in it."""
    text = "\n" * chapter.first_line + chapter.text  # Messages then give the file's line numbers.
    try:
        return list(voice.read(text, speaker, book.markdown, **controls))
    except NothingToSayError:
        if any(passage.text for passage in voice.frontend.split(text, book.markdown)):
            log.warning("%r is left out, because the voice can say nothing in it.", chapter.title)
        return []
    except UserError as error:
        raise UserError(f"In {chapter.title!r}: {error}") from error


def _split_chapter(chapter: Chapter, markdown: bool) -> Iterator[Chapter]:
    """Cut a long chapter between paragraphs."""
    text = chapter.text
    start = 0
    line = chapter.first_line
    if not is_ssml_document(text) and not (markdown and _SPANNING_MARKDOWN.search(text)):
        tried = 0
        # A part opens with a word, because how a heading or a note is read depends on its context.
        for gap in re.finditer(r"(?<=[.!?\"\u201d])\n\n+(?=[\"\u201c]?[^\W\d])", text):
            if min(gap.end() - tried, len(text) - gap.end()) < _PART_CHARACTERS:
                continue
            tried = gap.end()
            if not is_inside_markup(text[start:tried]):
                yield Chapter(chapter.title, text[start:tried], line)
                line += text.count("\n", start, tried)
                start = tried
    yield Chapter(chapter.title, text[start:], line)


def digest(value: object) -> str:
    """Return a digest of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def warning_once() -> Iterator[None]:
    """Show each warning only once, though every chapter is read twice and on its own."""
    shown: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_repeat = record.levelno == logging.WARNING and message in shown
        shown.add(message)
        return not is_repeat

    handlers = logging.getLogger("lt_tts").handlers[:1]
    for handler in handlers:
        handler.addFilter(is_new)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_new)


def _describe(sentence: Sentence, narrator: Narrator) -> list[object]:
    """Return what a sentence's audio depends on. The lexicon has gone into its symbols."""
    passage = sentence.passage
    is_main = passage.voice is None or passage.voice in narrator.voice.speakers
    return [
        sentence.encoded.ids,
        sentence.encoded.symbol_types,
        sentence.pause,
        sentence.follows_break,
        passage.rate,
        passage.voice,
        None if is_main else narrator.identify(passage.voice),
    ]
