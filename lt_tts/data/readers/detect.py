"""Detecting whether a folder contains a list, unlisted audio files, or several corpora."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lt_tts.audio.files import RECORDING_SUFFIXES, SHARD_SUFFIXES, walk
from lt_tts.data.readers.columns import Roles
from lt_tts.data.readers.combine import combine_corpora
from lt_tts.data.readers.finder import decode_file_name, file_stem, strip_audio_suffix
from lt_tts.data.readers.folder import TRANSCRIPT_SUFFIXES, read_folder
from lt_tts.data.readers.formats import WAV_SCP
from lt_tts.data.readers.lists import read_list
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, format_list
from lt_tts.quality import ACCEPTED_FILE

#: The first of these files that a folder contains is taken to describe the whole folder.
STANDARD_LIST_NAMES = (
    "metadata.csv",
    "metadata.tsv",
    "metadata.jsonl",
    "metadata.txt",
    "manifest.jsonl",
    "validated.tsv",
    "txt.done.data",
    WAV_SCP,
)

_DEFINITE_LIST_SUFFIXES = (".csv", ".tsv", ".psv", ".jsonl", ".list", ".lst")
_POSSIBLE_LIST_SUFFIXES = (*_DEFINITE_LIST_SUFFIXES, ".txt", ".json", ".data")
_MAX_LISTS_TRIED = 20


def read_tree(root: Path, columns: Roles | None) -> Corpus:
    """Read the lists and the loose recordings in a folder and its subfolders as one corpus."""
    shards: list[Path] = []
    corpus = _read_tree(root, columns, shards)
    if shards:
        corpus.notes.append(
            f"{root} is read as {corpus.layout}, without {format_list(shards, 3)}. To use shards "
            "or Lhotse cuts instead, give them as the path."
        )
    return corpus


def _read_tree(root: Path, columns: Roles | None, shards: list[Path]) -> Corpus:
    """Read a folder, and add the shards that it passes over to `shards`."""
    parts: dict[str, Corpus] = {}
    recordings: list[str] = []
    transcripts: list[str] = []
    other_lists: list[Path] = []
    for folder, subfolders, names in walk(root):
        shards += [folder / name for name in names if name.endswith(SHARD_SUFFIXES)]
        list_path = find_standard_list(folder, subfolders, names)
        if list_path:
            is_complete = list_path.name.lower().startswith("metadata")
            corpus = read_list(list_path, columns, report_unlisted=is_complete)
            if folder == root:
                return corpus
            parts[decode_file_name(folder.relative_to(root).as_posix())] = corpus
            subfolders.clear()
            continue
        # Joining strings is much faster than making a Path for each file.
        prefix = str(folder / "_").removesuffix("_")
        for name in names:
            lowercase = name.lower()
            is_list = lowercase.endswith(_POSSIBLE_LIST_SUFFIXES) and name != ACCEPTED_FILE
            if folder == root and is_list:
                other_lists.append(root / name)
            if lowercase.endswith(RECORDING_SUFFIXES):
                recordings.append(prefix + name)
            elif lowercase.endswith(TRANSCRIPT_SUFFIXES):
                transcripts.append(prefix + name)

    if not parts:
        unlisted = read_folder(root, recordings, transcripts)
        transcribed_count = sum(bool(utterance.text) for utterance in unlisted.utterances)
        if 2 * transcribed_count > len(unlisted.utterances):
            return unlisted
        return _read_other_lists(root, other_lists, unlisted, columns)

    # A list may name audio outside its own folder, as Kaldi's do.
    listed_files: set[Path] = set()
    for corpus in parts.values():
        listed_files.update(utterance.audio.resolve() for utterance in corpus.utterances)
    recordings = [file for file in recordings if Path(file).resolve() not in listed_files]
    unlisted = read_folder(root, recordings, transcripts)

    part_names = list(parts)
    if unlisted.utterances:
        part_names.append("the audio outside those")
    if len(part_names) > 1:
        unlisted.notes.append(
            f"{root} contains several corpora, and all are read: {format_list(part_names)}. To "
            "keep one for testing, give its list as data.test_ids."
        )
    return combine_corpora(str(root), [*parts.items(), ("", unlisted)])


def find_standard_list(
    folder: Path, subfolders: Iterable[str], names: Iterable[str]
) -> Path | None:
    """Return the list that describes a whole folder, given the folder's entries, or None."""
    if "etc" in subfolders:
        prompts = folder / "etc" / "txt.done.data"
        if prompts.is_file():
            return prompts
    by_lowercase = {name.lower(): name for name in names}
    for name in STANDARD_LIST_NAMES:
        if name in by_lowercase:
            return folder / by_lowercase[name]
    return None


def _read_other_lists(
    root: Path, paths: Sequence[Path], unlisted: Corpus, columns: Roles | None
) -> Corpus:
    """Read the lists that have no standard name, or return `unlisted` if they are of no use.

    The lists are used only if they describe most of the audio, which a list of test ids does not.
    """
    # A file that is named after a recording is that recording's transcript.
    stems = {file_stem(utterance.file) for utterance in unlisted.utterances}
    paths = [path for path in paths if strip_audio_suffix(path.stem) not in stems]

    lists: dict[str, Corpus] = {}
    for path in paths[:_MAX_LISTS_TRIED]:
        try:
            corpus = read_list(path, columns)
        except UserError as error:
            # This is only a warning, because the file may be a README or other unrelated text.
            unlisted.notes.append(f"Skipped a file that may be a list: {error}")
            continue
        if any(utterance.text for utterance in corpus.utterances):
            lists[path.name] = corpus
        elif path.suffix.lower() in _DEFINITE_LIST_SUFFIXES:
            unlisted.notes.append(f"Skipped {path}, which has no transcript for any of the audio.")
    if not lists:
        return unlisted

    names, file_count = _choose_disjoint_lists(lists)
    if 2 * file_count <= len(unlisted.utterances):
        unlisted.notes.append(
            f"Only some of the audio is listed in {format_list(lists)}, which is therefore "
            "skipped. To use a list, give it as the path."
        )
        return unlisted
    if len(lists) == 1:
        return lists[names[0]]
    corpus = combine_corpora(str(root), [("", lists[name]) for name in names])
    corpus.notes.append(
        f"Of the lists in {root}, these are used: {format_list(names)}. To use only one, give it "
        "as the path. To keep one for testing, give it as data.test_ids."
    )
    return corpus


def _choose_disjoint_lists(lists: Mapping[str, Corpus]) -> tuple[list[str], int]:
    """Choose lists that share no audio, largest first. Return their names and their file count."""
    names = []
    covered_files: set[str] = set()
    for name in sorted(lists, key=lambda name: -len(lists[name].utterances)):
        files = {utterance.file for utterance in lists[name].utterances}
        if covered_files.isdisjoint(files):
            names.append(name)
            covered_files |= files
    return sorted(names), len(covered_files)
