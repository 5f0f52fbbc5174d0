"""Several corpora as one."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lt_tts.data.readers.finder import as_text, stem_of, without_audio_suffix
from lt_tts.data.utterance import Corpus, Utterance, sample_of


def combined(name: str, parts: Sequence[tuple[str, Corpus]]) -> Corpus:
    """Each part's label goes before its places, and before its ids if two parts share one."""
    layouts = dict.fromkeys(corpus.layout for _, corpus in parts if corpus.utterances)
    whole = Corpus(name, " and ".join(layouts))
    clash = _ids_clash(parts)
    for label, corpus in parts:
        prefix = f"{label}/" if label else ""
        whole.utterances += [
            replace(u, id=prefix * clash + u.id, where=prefix + u.where) for u in corpus.utterances
        ]
        whole.problems += [replace(p, where=prefix + p.where) for p in corpus.problems]
        whole.notes += corpus.notes
        texts = [u.text for u in corpus.utterances if u.text]
        whole.parts += corpus.parts or [(corpus.name, sample_of(texts))]
    whole.utterances = distinguished(whole.utterances)
    return whole


def _ids_clash(parts: Sequence[tuple[str, Corpus]]) -> bool:
    """One recording that two lists name is a repeat, and keeps its id to be reported as one."""
    first: dict[str, Utterance] = {}
    for _, corpus in parts:
        for utterance in corpus.utterances:
            earlier = first.get(utterance.id)
            if earlier and earlier.audio.resolve() != utterance.audio.resolve():
                return True
        first |= {utterance.id: utterance for utterance in corpus.utterances}
    return False


# Ids that tell namesakes apart.


def distinguished(utterances: list[Utterance]) -> list[Utterance]:
    """A file's name is its id. If two folders hold one name, all ids gain their folders.

    Parts of one file gain their start, as in `chapter@12.50`.
    """
    if len({utterance.id for utterance in utterances}) == len(utterances):
        return utterances
    by_file = [utterance for utterance in utterances if utterance.id == stem_of(utterance.file)]
    folders = {u.file.rpartition(os.sep)[0] for u in by_file}
    stems = {without_audio_suffix(utterance.file) for utterance in by_file}
    prefixes = dict.fromkeys(folders, "")
    if len(stems) > len({utterance.id for utterance in by_file}):
        top = os.path.commonpath([Path(folder).absolute() for folder in folders])
        for folder in folders:
            parts = Path(folder).absolute().relative_to(top).parts
            prefixes[folder] = "".join(f"{as_text(part)}/" for part in parts)
    has_parts = len({(u.file, u.span) for u in by_file}) > len({u.file for u in by_file})

    def renamed(utterance: Utterance) -> Utterance:
        if utterance.id != stem_of(utterance.file):
            return utterance
        start = f"@{utterance.span[0]:.2f}" if has_parts and utterance.span else ""
        prefix = prefixes[utterance.file.rpartition(os.sep)[0]]
        return replace(utterance, id=prefix + utterance.id + start)

    return list(map(renamed, utterances))
