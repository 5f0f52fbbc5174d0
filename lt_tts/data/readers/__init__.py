"""Corpus readers. `read_corpus` detects the layout of each path and returns one `Corpus`."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lt_tts.audio.files import RECORDING_SUFFIXES
from lt_tts.data.readers.columns import Roles, parse_columns
from lt_tts.data.readers.combine import combine_corpora
from lt_tts.data.readers.detect import STANDARD_LIST_NAMES, read_tree
from lt_tts.data.readers.finder import AUDIO_FOLDERS, decode_file_name, normalize_path, parent_name
from lt_tts.data.readers.formats import WAV_SCP
from lt_tts.data.readers.lists import read_list
from lt_tts.data.readers.patterns import is_pattern, literal_prefix, root_folder
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, format_list, require_path

DEMO_CORPUS = Path(__file__).parent.parent / "demo"

#: The end of an error about a corpus that has more speakers than a model can learn.
ONE_SPEAKER_ADVICE = (
    "If they are one person, set data.speaker_folders=false, and leave out any speaker column."
)

_MAX_NOTES_SHOWN = 10

log = logging.getLogger(__name__)


def read_corpus(
    *paths: Path,
    columns: str | Sequence[str] | None = None,
    speaker_folders: bool | None = None,
    cache_root: Path | None = None,
    ignore_shards: bool = False,
) -> Corpus:
    """Read one or more corpora as a single corpus, without opening loose audio files.

    Shards are indexed, and each sample becomes an `Utterance`, which `shards.read_utterance` reads.
    For a corpus that is too large for that, use `shards.open_index`.

    Args:
        paths: Corpus folders, list files, or shards.
        columns: What the columns of a list contain, such as "id,speaker,text". By default, this is
            detected.
        speaker_folders: Whether an utterance without a speaker takes its folder's name as one. By
            default, only the separate `paths` count as separate speakers.
        cache_root: The folder for the index of shards. The default is the user's cache folder.
        ignore_shards: Whether to read only the loose files of a folder that also has shards.
    """
    # The cache and the readers of shards are built on this package.
    from lt_tts.data.cache.audio import default_cache_folder
    from lt_tts.data.shards import is_sharded, read_sharded_corpus

    cache_root = cache_root or default_cache_folder()
    roles = None if columns is None else parse_columns(columns)
    sharded = [path for path in paths if not ignore_shards and is_sharded(path)]
    for path in paths:
        if path not in sharded:
            require_path("corpus", path)
    parts = [
        read_sharded_corpus(path, cache_root) if path in sharded else _read_path(path, roles)
        for path in paths
    ]

    if len(parts) == 1:
        corpus = parts[0]
    else:
        corpus = _combine_paths(paths, parts, name_speakers=speaker_folders is not False)

    if speaker_folders:
        _assign_folder_speakers(corpus)
    elif speaker_folders is None and len(parts) == 1 and not sharded:
        _suggest_folder_speakers(corpus)

    for note in corpus.notes[:_MAX_NOTES_SHOWN]:
        log.warning("%s", note)
    if len(corpus.notes) > _MAX_NOTES_SHOWN:
        log.warning("There are %d more such notes.", len(corpus.notes) - _MAX_NOTES_SHOWN)
    return corpus


def require_one_speaker(speakers: Sequence[str]) -> None:
    """Raise a `UserError` if the corpus of a clone has several speakers."""
    if len(speakers) > 1:
        raise UserError(
            f"A clone is one voice, but the corpus has {format_list(speakers)}. Give it one "
            f"speaker's recordings. {ONE_SPEAKER_ADVICE}"
        )


def corpus_name(path: Path) -> str:
    """Return the name of a corpus's folder, followed by its list's name if that is not standard."""
    if is_pattern(path):
        names = (normalize_path(root_folder(path)).name, literal_prefix(path))
        return decode_file_name("-".join(filter(None, names)))
    path = normalize_path(path)
    if not path.is_file():
        return decode_file_name(path.name)
    folder = path.parents[1] if path.parent.name == "etc" else path.parent
    if path.name in STANDARD_LIST_NAMES:
        return decode_file_name(folder.name)
    return decode_file_name(f"{folder.name}-{path.stem}")


def _read_path(path: Path, columns: Roles | None) -> Corpus:
    if path.is_dir():
        return read_tree(path, columns)
    if path.suffix.lower() in RECORDING_SUFFIXES:
        raise UserError(
            f"{path} is one recording. Give the folder that contains it or, if it is long, "
            f"cut it into a corpus: lt-tts prepare {shlex.quote(str(path))} -o corpus"
        )
    if path.suffix.lower() in (".srt", ".vtt"):
        raise UserError(
            f"{path} is a subtitle file, not a corpus. To make a corpus from it, run: "
            f"lt-tts prepare RECORDING --text {shlex.quote(str(path))} -o corpus"
        )
    if path.name in ("text", "segments") and path.with_name(WAV_SCP).is_file():
        path = path.with_name(WAV_SCP)
    return read_list(path, columns)


def _combine_paths(paths: Sequence[Path], parts: Sequence[Corpus], name_speakers: bool) -> Corpus:
    """Combine the corpora of several paths, and note how their speakers are interpreted."""
    for part in parts:
        if not part.utterances and not part.problems:
            raise UserError(f"{part.name} holds no recordings. Fix its path, or leave it out.")
    labeled_parts = list(zip(label_paths(paths), parts, strict=True))

    labeled_speakers: set[tuple[str, str | None]] = set()
    for label, part in labeled_parts:
        labeled_speakers.update((label, utterance.speaker) for utterance in part.utterances)

    notes = []
    corpus_counts = Counter(speaker for _, speaker in labeled_speakers if speaker)
    shared_speakers = sorted(speaker for speaker, count in corpus_counts.items() if count > 1)
    if shared_speakers:
        notes.append(
            "Speakers with the same name in several corpora are treated as one person: "
            f"{format_list(shared_speakers)}. If they are different people, rename them."
        )

    unnamed = sorted(label for label, speaker in labeled_speakers if label and not speaker)
    if name_speakers and unnamed:
        for label, part in labeled_parts:
            part.utterances = [
                replace(utterance, speaker=utterance.speaker or label)
                for utterance in part.utterances
            ]
        notes.append(
            f"Corpora that name no speaker count as one speaker each: {format_list(unnamed)}. "
            "If they are one person, set data.speaker_folders=false."
        )

    corpus = combine_corpora(", ".join(part.name for part in parts), labeled_parts, numbered=True)
    corpus.notes += notes
    return corpus


def label_paths(paths: Sequence[Path]) -> list[str]:
    """Label each path with as many trailing folder names as are needed to distinguish them all.

    The labels are empty if all the paths are in the same folder.
    """
    folders = []
    for path in paths:
        folder = normalize_path(root_folder(path))
        folders.append(folder.parent if folder.name == "etc" else folder)
    distinct = set(folders)
    if len(distinct) == 1:
        return [""] * len(paths)
    depth = 1
    while len({folder.parts[-depth:] for folder in distinct}) < len(distinct):
        depth += 1
    return [decode_file_name("/".join(folder.parts[-depth:])) for folder in folders]


def _find_folder_speakers(corpus: Corpus) -> dict[str, str]:
    """Map each folder that has audio without a speaker to the top-level subfolder it is in."""
    folders = {parent_name(item.file) for item in corpus.utterances if not item.speaker}
    if not folders:
        return {}
    locations = {}
    for folder in folders:
        location = normalize_path(Path(folder))
        locations[folder] = location.parent if location.name.lower() in AUDIO_FOLDERS else location

    root = Path(os.path.commonpath(list(locations.values())))
    speakers = {}
    for folder, location in locations.items():
        subfolders = location.relative_to(root).parts
        speakers[folder] = decode_file_name(subfolders[0] if subfolders else root.name)
    return speakers


def _assign_folder_speakers(corpus: Corpus) -> None:
    speakers = _find_folder_speakers(corpus)
    for index, utterance in enumerate(corpus.utterances):
        if not utterance.speaker:
            speaker = speakers[parent_name(utterance.file)]
            corpus.utterances[index] = replace(utterance, speaker=speaker)


def _suggest_folder_speakers(corpus: Corpus) -> None:
    """Add a note about subfolders. Only the user knows whether they are speakers or chapters."""
    names = sorted(set(_find_folder_speakers(corpus).values()))
    if len(names) > 1 and any(utterance.text for utterance in corpus.utterances):
        corpus.notes.append(
            f"The folders {format_list(names, 4)} are treated as a single speaker. If each is a "
            "different person, set data.speaker_folders=true (for check: --speaker-folders)."
        )
