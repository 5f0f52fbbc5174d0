"""A list file of any kind, and the corpus that it describes."""

import difflib
import sys
from dataclasses import replace
from pathlib import Path

from lt_tts.data.readers.cells import NamesAudio
from lt_tts.data.readers.columns import Roles
from lt_tts.data.readers.combine import distinguished
from lt_tts.data.readers.finder import AudioFinder, stem_of
from lt_tts.data.readers.formats import (
    RECORDINGS,
    is_manifest,
    is_prompts,
    read_kaldi,
    read_manifest,
    read_prompts,
)
from lt_tts.data.readers.rows import Listing, Row
from lt_tts.data.readers.table import names_any_audio, read_table
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import abridged
from lt_tts.text.lines import TextFile, read_lines

# Looking for the nearest name takes time in proportion to both.
_MOST_SUGGESTIONS, _MOST_CHOICES = 20, 2000


def read_listing(
    text: TextFile, names_audio: NamesAudio | None = None, columns: Roles | None = None
) -> Listing:
    if is_manifest(text):
        listing = read_manifest(text)
    elif is_prompts(text):
        listing = read_prompts(text)
    else:
        listing = read_table(text, names_audio, columns)
    listing.notes[:0] = text.notes
    return listing


def read_list(path: Path, columns: Roles | None, expect_all: bool = False) -> Corpus:
    """`expect_all` remarks on audio that lies among the listed files and is not listed."""
    folder = path.parent
    if folder.absolute().name == "etc":
        folder = folder.parent if folder.name else Path("..")
    finder = AudioFinder(folder)
    if path.name.lower() == RECORDINGS:
        listing = read_kaldi(path)
    else:
        text = read_lines(path)
        names_audio = finder.quickly if names_any_audio(text, finder.quickly) else finder.anywhere
        listing = read_listing(text, names_audio, columns)
    corpus, missing = Corpus(str(path), listing.layout, notes=listing.notes), []
    for row in listing.rows:
        if row.fault:
            corpus.problems.append(Problem(row.where, row.fault))
        elif file := finder.anywhere(row.name):
            speaker = row.speaker and sys.intern(row.speaker)
            name = row.id or stem_of(file)
            corpus.utterances.append(Utterance(name, file, row.where, row.text, speaker, row.span))
        else:
            missing.append(row)
    if listing.spans_are_in_doubt:
        _drop_spans_of_cut_clips(corpus, path)
    corpus.utterances = distinguished(corpus.utterances)

    used = {utterance.file for utterance in corpus.utterances}
    unlisted = [files[0] for files in finder.files_seen() if used.isdisjoint(files)]
    for count, row in enumerate(missing):
        choices = unlisted[:_MOST_CHOICES] if count < _MOST_SUGGESTIONS else []
        corpus.problems.append(Problem(row.where, _why_missing(row, finder, choices)))
    corpus.problems.sort(key=lambda problem: problem.place)
    if unlisted and expect_all and used:
        names = abridged((Path(file).name for file in unlisted), 3)
        corpus.notes.append(f"Not used, since no usable row of {path.name} lists them: {names}.")
    return corpus


def _drop_spans_of_cut_clips(corpus: Corpus, path: Path) -> None:
    utterances = corpus.utterances
    if any(u.span for u in utterances) and len({u.file for u in utterances}) == len(utterances):
        corpus.utterances = [replace(utterance, span=None) for utterance in utterances]
        corpus.notes.append(
            f"Each row of {path.name} has a file of its own, so its start and end are not used. "
            "To cut the files at those times, call the start `offset`."
        )


def _why_missing(row: Row, finder: AudioFinder, unlisted: list[str]) -> str:
    name = row.name[:200]
    if namesakes := finder.namesakes(name):
        return (
            f"{name!r} does not say which file it means: {abridged(namesakes, 3)}. Give its path."
        )
    nearest = difflib.get_close_matches(stem_of(name), list(map(stem_of, unlisted)), n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else "Add it, or remove the row."
    return f"the audio file {name!r} is missing from {finder.root}. {advice}"
