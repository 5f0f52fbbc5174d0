"""Speaking a book chapter by chapter, and joining the chapters into its audio files."""

import hashlib
import logging
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from lt_tts.audio.tags import ChapterMark, Tags, shorten
from lt_tts.audio.writing import write_audio
from lt_tts.books.book import Book
from lt_tts.books.script import Narrator, Part, ScriptChapter, digest, write_script
from lt_tts.books.takes import Take, TakeFolder, open_takes
from lt_tts.files.ownership import Owner
from lt_tts.inference.subtitles import Cue, Span, Timeline, write_subtitles
from lt_tts.terminal import progress
from lt_tts.text.prose import PARAGRAPH_PAUSE

# A chapter opens with silence, so that a player which seeks a little late cuts off no sound.
_OPENING_SECONDS = 0.5
_CLOSING_SECONDS = 1.5
_MAX_NAME_BYTES = 120
# Windows and the file systems of memory cards forbid these in a name.
_FORBIDDEN_IN_NAME = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*]')

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    """Where a book goes.

    Args:
        path: An audio file, or a folder for one file per chapter.
        chapter_format: The format of the files in a folder, or None if `path` is a file.
        subtitles: An SRT file, if one is wanted.
        owner: Decides which existing files may be replaced.
    """

    path: Path
    chapter_format: str | None
    subtitles: Path | None
    owner: Owner


def narrate(book: Book, narrator: Narrator, destination: Destination) -> None:
    """Write a book's audio, speaking only the chapters that no earlier run has saved."""
    script = write_script(book, narrator, with_captions=destination.subtitles is not None)
    paths = _output_paths(script, destination)
    owner = destination.owner
    owner.claim(paths)
    rate = narrator.voice.sample_rate
    is_folder = destination.chapter_format is not None
    with open_takes(destination.path, is_folder) as folder:
        tags = Tags(book.title, book.author, book.title, genre="Audiobook", cover=book.cover)
        takes: dict[str, Take] = {}
        with closing(_speak_chapters(script, book.markdown, narrator, folder, takes)) as finished:
            for index in finished:
                if is_folder:
                    chapter = script[index]
                    track = replace(tags, title=chapter.title, track=f"{index + 1}/{len(script)}")
                    _write(paths[index], _Recording([chapter], takes, rate), track, folder, owner)
        whole = _Recording(script, takes, rate)
        if not is_folder:
            with progress("Encoding") as report_progress:
                whole.report_progress = report_progress
                _write(paths[0], whole, replace(tags, chapters=whole.marks), folder, owner)
        if destination.subtitles:
            write_subtitles(destination.subtitles, whole.cues(), rate, owner)

        if is_folder:
            for path in folder.find_superseded(paths, book.title):
                path.unlink()
                log.info("Removed %s, since the book no longer has a chapter of that name.", path)
        folder.keep_only(set(takes))
        megabytes = sum(take.path.stat().st_size for take in takes.values()) / 1e6
    minutes, seconds = divmod(round(whole.samples / rate), 60)
    log.info(
        "Wrote %s (%d:%02d:%02d) to %s",
        _chapters(len(script)),
        *divmod(minutes, 60),
        seconds,
        destination.path,
    )
    log.info(
        "%s (%.0f MB) lets the next run reuse the unchanged chapters. You can delete it.",
        folder.path,
        max(megabytes, 1),
    )


class _Recording:
    """The takes of consecutive chapters and the silences between them, as blocks of audio."""

    def __init__(self, chapters: list[ScriptChapter], takes: dict[str, Take], rate: int) -> None:
        self.rate = rate
        self.samples = 0
        #: Receives the fraction that has been iterated over.
        self.report_progress: Callable[[float], None] = lambda _: None
        self.marks: list[ChapterMark] = []
        #: Each part, with its take and the sample at which that starts.
        self.parts: list[tuple[Part, Take, int]] = []
        for chapter in chapters:
            start = self.samples
            for index, part in enumerate(chapter.parts):
                self.samples += round((PARAGRAPH_PAUSE if index else _OPENING_SECONDS) * rate)
                self.parts.append((part, takes[part.key], self.samples))
                self.samples += takes[part.key].samples
            self.samples += round(_CLOSING_SECONDS * rate)
            self.marks.append(ChapterMark(chapter.title, start, self.samples))

    def __iter__(self) -> Iterator[np.ndarray]:
        position = 0
        for _, take, start in self.parts:
            yield np.zeros(start - position, np.float32)
            position = start
            for block in take.blocks():
                yield block
                position += len(block)
                self.report_progress(position / self.samples)
        yield np.zeros(self.samples - position, np.float32)

    def cues(self) -> Iterator[Cue]:
        """Yield the subtitles."""
        for part, take, offset in self.parts:
            for caption, (start, end) in zip(part.captions, take.spans, strict=True):
                yield Cue(caption, Span(offset + start, offset + end))


def _speak_chapters(
    script: list[ScriptChapter],
    markdown: bool,
    narrator: Narrator,
    folder: TakeFolder,
    takes: dict[str, Take],
) -> Generator[int, None, None]:
    """Fill `takes` by key, speaking what is not saved. Yield each finished chapter's index."""
    parts = {part.key: part for chapter in script for part in chapter.parts}
    takes |= {key: take for key in parts if (take := folder.find(key))}
    reused = sum(all(part.key in takes for part in chapter.parts) for chapter in script)
    log.info(
        "Speaking %d of %s%s.",
        len(script) - reused,
        _chapters(len(script)),
        f", and reusing {reused} from an earlier run" if reused else "",
    )
    voice = narrator.voice
    total_characters = sum(len(part.text) for key, part in parts.items() if key not in takes)

    def speak(part: Part, characters_before: int, timeline: Timeline) -> Iterator[np.ndarray]:
        text = "\n" * part.first_line + part.text
        for audio, sentence in voice.stream_sentences(
            text, narrator.speaker, narrator.seed, markdown, narrator.controls, narrator.loudness
        ):
            timeline.add(audio, sentence)
            yield audio
            characters = characters_before + sentence.progress * len(part.text)
            report_progress(characters / total_characters)

    characters_before = 0
    with progress("Speaking") as report_progress:
        for index, chapter in enumerate(script):
            for part in chapter.parts:
                if part.key not in takes:
                    timeline = Timeline(voice.sample_rate)
                    blocks = speak(part, characters_before, timeline)
                    takes[part.key] = folder.save(part.key, blocks, voice.sample_rate, timeline)
                    characters_before += len(part.text)
            yield index


def _write(path: Path, recording: _Recording, tags: Tags, folder: TakeFolder, owner: Owner) -> None:
    """Encode a file, unless it already has this audio and these tags."""
    cover = hashlib.sha256(tags.cover or b"").hexdigest()
    layout = [(part.key, start) for part, _, start in recording.parts]
    recipe = digest([asdict(tags) | {"cover": cover}, layout, recording.samples])
    if not folder.is_current(path, recipe):
        write_audio(path, recording, recording.rate, owner, tags)
        folder.record(path, recipe, tags.album)


def _output_paths(script: list[ScriptChapter], destination: Destination) -> list[Path]:
    if destination.chapter_format is None:
        return [destination.path]
    digits = max(2, len(str(len(script))))
    paths = []
    for number, chapter in enumerate(script, start=1):
        title = " ".join(_FORBIDDEN_IN_NAME.sub(" ", chapter.title).split())
        stem = f"{number:0{digits}} {shorten(title, _MAX_NAME_BYTES)}".rstrip(". ")
        paths.append(destination.path / f"{stem}.{destination.chapter_format}")
    return paths


def _chapters(count: int) -> str:
    return f"{count} chapter{'' if count == 1 else 's'}"
