"""From the paths that a user gives to one corpus, whatever their layouts."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lt_tts.audio.files import RECORDING_SUFFIXES
from lt_tts.data.readers.columns import Roles, roles_as_given
from lt_tts.data.readers.combine import combined
from lt_tts.data.readers.detect import USUAL_LISTS, read_tree
from lt_tts.data.readers.finder import AUDIO_FOLDERS, as_text
from lt_tts.data.readers.formats import RECORDINGS
from lt_tts.data.readers.lists import read_list
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, abridged, require_path

DEMO_CORPUS = Path(__file__).parent.parent / "demo"

_MOST_NOTES = 10

log = logging.getLogger(__name__)


def read_corpus(
    *paths: Path, columns: str | Sequence[str] | None = None, speaker_folders: bool | None = None
) -> Corpus:
    """With `speaker_folders`, its folder names the speaker of an utterance that has none."""
    roles = None if columns is None else roles_as_given(columns)
    for path in paths:
        require_path("corpus", path)
    parts = [_read(path, roles) for path in paths]
    corpus = parts[0] if len(parts) == 1 else _as_one(paths, parts, speaker_folders is not False)
    if speaker_folders or (speaker_folders is None and len(parts) == 1):
        _consider_folders(corpus, apply=bool(speaker_folders))
    for note in corpus.notes[:_MOST_NOTES]:
        log.warning("%s", note)
    if len(corpus.notes) > _MOST_NOTES:
        log.warning("There are %d more such notes.", len(corpus.notes) - _MOST_NOTES)
    return corpus


def corpus_name(path: Path) -> str:
    """Its folder's, and its list's too if that is not the usual one."""
    path = Path(os.path.normpath(path.absolute()))
    if not path.is_file():
        return as_text(path.name)
    folder = path.parents[1] if path.parent.name == "etc" else path.parent
    return as_text(folder.name if path.name in USUAL_LISTS else f"{folder.name}-{path.stem}")


def _read(path: Path, columns: Roles | None) -> Corpus:
    if path.is_dir():
        return read_tree(path, columns)
    if path.suffix.lower() in RECORDING_SUFFIXES:
        raise UserError(
            f"{path} is one recording. Give the folder that holds it or, if it is long, "
            f"cut it into a corpus: lt-tts prepare {shlex.quote(str(path))} -o corpus"
        )
    if path.suffix.lower() in (".srt", ".vtt"):
        raise UserError(
            f"{path} holds subtitles, and is no corpus. Make one: "
            f"lt-tts prepare RECORDING --text {shlex.quote(str(path))} -o corpus"
        )
    if path.name in ("text", "segments") and path.with_name(RECORDINGS).is_file():
        path = path.with_name(RECORDINGS)
    return read_list(path, columns)


def _as_one(paths: Sequence[Path], parts: Sequence[Corpus], name_speakers: bool) -> Corpus:
    for part in parts:
        if not part.utterances and not part.problems:
            raise UserError(f"{part.name} holds no recordings. Mend its path, or leave it out.")
    folders = [Path(os.path.normpath((p if p.is_dir() else p.parent).absolute())) for p in paths]
    folders = [folder.parent if folder.name == "etc" else folder for folder in folders]
    distinct = set(folders)
    depth = next(n for n in range(1, 999) if len({f.parts[-n:] for f in distinct}) == len(distinct))
    labels = [as_text("/".join(f.parts[-depth:])) * (len(distinct) > 1) for f in folders]
    notes = []
    speakers = [{u.speaker for u in part.utterances} for part in parts]
    by_corpus = {
        pair
        for label, own in zip(labels, speakers, strict=True)
        for pair in ((label, s) for s in own)
    }
    counts = Counter(speaker for _, speaker in by_corpus if speaker)
    if shared := sorted(speaker for speaker, count in counts.items() if count > 1):
        notes.append(
            "Speakers of one name in several corpora are taken for one person: "
            f"{abridged(shared)}. If they are not, rename them."
        )
    unnamed = sorted(label for label, speaker in by_corpus if label and not speaker)
    if name_speakers and unnamed:
        for label, part in zip(labels, parts, strict=True):
            part.utterances = [replace(u, speaker=u.speaker or label) for u in part.utterances]
        notes.append(
            f"Corpora that name no speaker count as one speaker each: {abridged(unnamed)}. If they "
            "are one person, set data.speaker_folders=false."
        )
    corpus = combined(", ".join(part.name for part in parts), list(zip(labels, parts, strict=True)))
    corpus.notes += notes
    return corpus


def _consider_folders(corpus: Corpus, apply: bool) -> None:
    """A subfolder may be a speaker's, or a chapter's; only the user knows."""
    folders = {u.file.rpartition(os.sep)[0] for u in corpus.utterances if not u.speaker}
    if not folders:
        return
    homes = {folder: Path(os.path.normpath(Path(folder).absolute())) for folder in folders}
    homes = {f: h.parent if h.name.lower() in AUDIO_FOLDERS else h for f, h in homes.items()}
    top = Path(os.path.commonpath(list(homes.values())))
    names = {f: as_text([*home.relative_to(top).parts, top.name][0]) for f, home in homes.items()}
    if apply:
        corpus.utterances = [
            u if u.speaker else replace(u, speaker=names[u.file.rpartition(os.sep)[0]])
            for u in corpus.utterances
        ]
    elif len(set(names.values())) > 1 and any(u.text for u in corpus.utterances):
        corpus.notes.append(
            f"The folders {abridged(sorted(set(names.values())), 4)} are taken for one speaker's. "
            "If each is a person's own, set data.speaker_folders=true (check: --speaker-folders)."
        )
