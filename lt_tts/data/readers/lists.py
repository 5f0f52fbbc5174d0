"""Reading a list file of any format, and matching its rows with audio files."""

import difflib
import sys
from dataclasses import replace
from pathlib import Path

from lt_tts.data.readers.cells import AudioMatcher
from lt_tts.data.readers.columns import Roles
from lt_tts.data.readers.combine import make_ids_unique
from lt_tts.data.readers.finder import AudioFinder, file_stem
from lt_tts.data.readers.formats import (
    WAV_SCP,
    is_manifest,
    is_prompts,
    read_kaldi,
    read_manifest,
    read_prompts,
)
from lt_tts.data.readers.rows import Listing, Row
from lt_tts.data.readers.table import names_any_audio, read_table
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import format_list
from lt_tts.text.lines import TextFile, read_lines

# The time that "Did you mean" suggestions take is proportional to both of these limits.
_MAX_SUGGESTIONS = 20
_MAX_SUGGESTION_CANDIDATES = 2000


def read_listing(
    text: TextFile, match_audio: AudioMatcher | None = None, columns: Roles | None = None
) -> Listing:
    """Detect the format of a list, and parse it into rows.

    Args:
        text: The lines of the list.
        match_audio: Recognizes names of audio files, which helps to find a table's columns.
        columns: The roles of a table's columns. By default, they are detected.
    """
    if is_manifest(text):
        return read_manifest(text)
    if is_prompts(text):
        return read_prompts(text)
    return read_table(text, match_audio, columns)


def read_list(path: Path, columns: Roles | None, report_unlisted: bool = False) -> Corpus:
    """Read the corpus that a list file describes.

    Args:
        path: The list file.
        columns: The roles of a table's columns, or None to detect them.
        report_unlisted: Whether to add a note about unlisted audio beside the listed files.
    """
    folder = path.parent
    # Festival keeps its prompts in `etc`, beside the folder of audio.
    if folder.absolute().name == "etc":
        folder = folder.parent if folder.name else Path("..")
    finder = AudioFinder(folder)

    if path.name.lower() == WAV_SCP:
        listing = read_kaldi(path)
    else:
        text = read_lines(path)
        if names_any_audio(text, finder.find_for_cell):
            listing = read_listing(text, finder.find_for_cell, columns)
        else:
            listing = read_listing(text, finder.find_anywhere, columns)

    corpus = Corpus(str(path), listing.layout, notes=listing.notes)
    rows_without_audio = []
    for row in listing.rows:
        if row.error:
            corpus.problems.append(Problem(row.where, row.error))
            continue
        file = finder.find_anywhere(row.name)
        if not file:
            rows_without_audio.append(row)
            continue
        utterance_id = row.id or file_stem(file)
        speaker = row.speaker and sys.intern(row.speaker)
        corpus.utterances.append(
            Utterance(utterance_id, file, row.where, row.text, speaker, row.span, row.language)
        )
    if listing.has_ambiguous_spans:
        _drop_spans_if_already_cut(corpus, path)
    corpus.utterances = make_ids_unique(corpus.utterances)

    used_files = {utterance.file for utterance in corpus.utterances}
    unlisted = [files[0] for files in finder.indexed_recordings() if used_files.isdisjoint(files)]
    for index, row in enumerate(rows_without_audio):
        candidates = unlisted[:_MAX_SUGGESTION_CANDIDATES] if index < _MAX_SUGGESTIONS else []
        corpus.problems.append(Problem(row.where, _explain_missing_audio(row, finder, candidates)))
    corpus.problems.sort(key=lambda problem: problem.sort_key)

    if report_unlisted and unlisted and used_files:
        names = format_list((Path(file).name for file in unlisted), 3)
        corpus.notes.append(
            f"These files are not used, because no usable row of {path.name} lists them: {names}."
        )
    return corpus


def _drop_spans_if_already_cut(corpus: Corpus, path: Path) -> None:
    """Ignore the list's times if every row has its own file, since the files are then clips."""
    utterances = corpus.utterances
    has_spans = any(utterance.span for utterance in utterances)
    if has_spans and len({utterance.file for utterance in utterances}) == len(utterances):
        corpus.utterances = [replace(utterance, span=None) for utterance in utterances]
        corpus.notes.append(
            f"Each row of {path.name} has its own file, so its start and end are not used. To cut "
            "the files at those times, rename the start column to `offset`."
        )


def _explain_missing_audio(row: Row, finder: AudioFinder, unlisted: list[str]) -> str:
    name = row.name[:200]
    candidates = finder.list_candidates(name)
    if candidates:
        files = format_list(candidates, 3)
        return f"{name!r} does not say which file it means: {files}. Give its path."
    nearest = difflib.get_close_matches(file_stem(name), list(map(file_stem, unlisted)), n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else "Add it, or remove the row."
    return f"the audio file {name!r} is missing from {finder.root}. {advice}"
