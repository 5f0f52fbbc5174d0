"""Ids that tell namesakes apart."""

import os
from dataclasses import replace
from pathlib import Path

from lt_tts.data.readers.finder import as_text, stem_of, without_audio_suffix
from lt_tts.data.utterance import Utterance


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
