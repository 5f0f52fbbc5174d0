"""Combining several corpora into one, and making duplicate ids unique."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lt_tts.data.readers.finder import decode_file_name, file_stem, parent_name, strip_audio_suffix
from lt_tts.data.utterance import Corpus, Utterance, sample_texts


def combine_corpora(
    name: str, parts: Sequence[tuple[str, Corpus]], numbered: bool = False
) -> Corpus:
    """Combine labeled corpora into one.

    Each part's label is prefixed to the `where` of its utterances and problems. It is also prefixed
    to the ids if two parts use the same id for different recordings. With `numbered`, each part is
    a corpus of a mixture, and its utterances get its position as their `corpus`.
    """
    layouts = dict.fromkeys(part.layout for _, part in parts if part.utterances)
    corpus = Corpus(name, " and ".join(layouts))
    has_id_conflict = _has_id_conflict([part for _, part in parts])
    for position, (label, part) in enumerate(parts):
        prefix = f"{label}/" if label else ""
        id_prefix = prefix if has_id_conflict else ""
        for utterance in part.utterances:
            corpus.utterances.append(
                replace(
                    utterance,
                    id=id_prefix + utterance.id,
                    where=prefix + utterance.where,
                    corpus=position if numbered else 0,
                )
            )
        for problem in part.problems:
            corpus.problems.append(replace(problem, where=prefix + problem.where))
        corpus.notes += part.notes
        texts = [utterance.text for utterance in part.utterances if utterance.text]
        corpus.parts += part.parts or [(part.name, sample_texts(texts))]
    corpus.utterances = make_ids_unique(corpus.utterances)
    return corpus


def make_ids_unique(utterances: list[Utterance]) -> list[Utterance]:
    """Extend the ids that come from file names, if any id is a duplicate.

    If two folders contain the same name, every such id gains its folder, as in `ann/1`. If a file
    has several segments, their ids gain their start time, as in `chapter@12.50`.
    """
    if len({utterance.id for utterance in utterances}) == len(utterances):
        return utterances
    named_by_file = [item for item in utterances if item.id == file_stem(item.file)]

    folders = {parent_name(item.file) for item in named_by_file}
    prefixes = dict.fromkeys(folders, "")
    recordings = {strip_audio_suffix(item.file) for item in named_by_file}
    if len(recordings) > len({item.id for item in named_by_file}):
        root = os.path.commonpath([Path(folder).absolute() for folder in folders])
        for folder in folders:
            names = Path(folder).absolute().relative_to(root).parts
            prefixes[folder] = "".join(f"{decode_file_name(name)}/" for name in names)

    segments = {(item.file, item.span) for item in named_by_file}
    has_segments = len(segments) > len({item.file for item in named_by_file})

    def rename(utterance: Utterance) -> Utterance:
        if utterance.id != file_stem(utterance.file):
            return utterance
        new_id = prefixes[parent_name(utterance.file)] + utterance.id
        if has_segments and utterance.span:
            new_id += f"@{utterance.span[0]:.2f}"
        return replace(utterance, id=new_id)

    return [rename(utterance) for utterance in utterances]


def _has_id_conflict(corpora: Sequence[Corpus]) -> bool:
    """Return whether two corpora use the same id for different recordings.

    A recording that two lists name is not a conflict. It keeps its id, so that it is reported as a
    duplicate later.
    """
    seen: dict[str, Utterance] = {}
    for corpus in corpora:
        for utterance in corpus.utterances:
            previous = seen.get(utterance.id)
            if previous and previous.audio.resolve() != utterance.audio.resolve():
                return True
        seen |= {utterance.id: utterance for utterance in corpus.utterances}
    return False
