"""Telling what a folder holds: a list, loose audio, or other corpora."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lt_tts.audio.files import RECORDING_SUFFIXES, walk
from lt_tts.data.readers.columns import Roles
from lt_tts.data.readers.combine import combined
from lt_tts.data.readers.finder import as_text, stem_of, without_audio_suffix
from lt_tts.data.readers.folder import TRANSCRIPT_SUFFIXES, read_folder
from lt_tts.data.readers.formats import RECORDINGS
from lt_tts.data.readers.lists import read_list
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, abridged

# A folder that holds one of these is described by the first.
USUAL_LISTS = (
    "metadata.csv",
    "metadata.tsv",
    "metadata.jsonl",
    "metadata.txt",
    "manifest.jsonl",
    "validated.tsv",
    "txt.done.data",
    RECORDINGS,
)

_ONLY_FOR_LISTS = (".csv", ".tsv", ".psv", ".jsonl", ".list", ".lst")
_LIST_SUFFIXES = (*_ONLY_FOR_LISTS, ".txt", ".json", ".data")
_MOST_LISTS_TRIED = 20


def read_tree(root: Path, columns: Roles | None) -> Corpus:
    parts: dict[str, Corpus] = {}
    recordings: list[str] = []
    transcripts: list[str] = []
    other_lists: list[Path] = []
    for folder, folders, names in walk(root):
        if listed := _usual_list(folder, folders, names):
            is_whole = listed.name.lower().startswith("metadata")
            corpus = read_list(listed, columns, expect_all=is_whole)
            if folder == root:
                return corpus
            parts[as_text(folder.relative_to(root).as_posix())] = corpus
            folders.clear()
            continue
        if folder == root:
            other_lists = [root / n for n in names if n.lower().endswith(_LIST_SUFFIXES)]
        prefix = str(folder / "_")[:-1]
        recordings += [prefix + n for n in names if n.lower().endswith(RECORDING_SUFFIXES)]
        transcripts += [prefix + n for n in names if n.lower().endswith(TRANSCRIPT_SUFFIXES)]
    if parts:  # Kaldi's lists lie apart from their audio
        used = {Path(u.file).resolve() for corpus in parts.values() for u in corpus.utterances}
        recordings = [file for file in recordings if Path(file).resolve() not in used]
    loose = read_folder(root, recordings, transcripts)
    if not parts:
        has_texts = 2 * sum(bool(u.text) for u in loose.utterances) > len(loose.utterances)
        return loose if has_texts else _from_other_lists(root, other_lists, loose, columns)
    if len(names := [*parts, *(["the audio outside those"] if loose.utterances else [])]) > 1:
        loose.notes.append(
            f"{root} holds several corpora, and all are read: {abridged(names)}. To keep one for "
            "testing, give its list as data.test_ids."
        )
    return combined(str(root), [*parts.items(), ("", loose)])


def _usual_list(folder: Path, folders: Iterable[str], names: Iterable[str]) -> Path | None:
    if "etc" in folders and (prompts := folder / "etc" / "txt.done.data").is_file():
        return prompts
    present = {name.lower(): name for name in names}
    return next((folder / present[name] for name in USUAL_LISTS if name in present), None)


def _from_other_lists(
    root: Path, paths: Sequence[Path], loose: Corpus, columns: Roles | None
) -> Corpus:
    """Lists of any name count if they describe most of the audio: a list of test ids does not."""
    stems = {stem_of(utterance.file) for utterance in loose.utterances}
    paths = [path for path in paths if without_audio_suffix(path.stem) not in stems]
    lists: dict[str, Corpus] = {}
    for path in paths[:_MOST_LISTS_TRIED]:
        try:
            corpus = read_list(path, columns)
        except UserError as error:
            loose.notes.append(f"Passed over: {error}")
            continue
        if any(utterance.text for utterance in corpus.utterances):
            lists[path.name] = corpus
        elif path.suffix.lower() in _ONLY_FOR_LISTS:
            loose.notes.append(f"Passed over: {path} gives none of the audio a transcript.")
    chosen, files = [], set[str]()
    for name in sorted(lists, key=lambda name: -len(lists[name].utterances)):
        if files.isdisjoint(own := {utterance.file for utterance in lists[name].utterances}):
            chosen.append(name)
            files |= own
    if 2 * len(files) <= len(loose.utterances) or not chosen:
        if lists:
            loose.notes.append(
                f"Only some of the audio is listed in {abridged(lists)}, which is therefore "
                "passed over. To use a list, give it as the path."
            )
        return loose
    if len(lists) == 1:
        return lists[chosen[0]]
    corpus = combined(str(root), [("", lists[name]) for name in sorted(chosen)])
    corpus.notes.append(
        f"Of the lists in {root}, these are used: {abridged(sorted(chosen))}. To use one, give it "
        "as the path; to keep one for testing, give it as data.test_ids."
    )
    return corpus
