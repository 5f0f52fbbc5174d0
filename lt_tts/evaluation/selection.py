"""Which utterances models are scored on: none that one of them has learned from, if it is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.data.cache.audio import folder_for
from lt_tts.data.checking.file_index import index_files
from lt_tts.data.checking.problems import drop_repeated_ids, require_enough
from lt_tts.data.config import DataConfig
from lt_tts.data.held_out import read_test_ids
from lt_tts.data.readers import read_corpus
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.errors import UserError, abridged


@dataclass(frozen=True)
class Source:
    """What the user said of the corpus."""

    paths: Sequence[Path] = ()
    ids: Path | None = None
    limit: int | None = None
    columns: str | None = None
    speaker_folders: bool | None = None


@dataclass(frozen=True)
class Selection:
    corpus: Corpus
    utterances: list[Utterance]
    description: str
    cautions: list[str]


def select(models: Mapping[str, ModelFile], source: Source) -> Selection:
    corpus, checksums = _indexed(models, source)
    known = {n: m.header["checksums"] for n, m in models.items() if "checksums" in m.header}

    def within(part: str) -> np.ndarray:
        theirs = [np.zeros(0, np.int64), *(each[part].numpy() for each in known.values())]
        return np.isin(checksums.view(np.int64), np.concatenate(theirs))

    trained, cautions = within("train"), []
    if source.ids:
        named = read_test_ids(source.ids, corpus.utterances)
        chosen = np.array([utterance.id in named for utterance in corpus.utterances])
        description = f"those named in {source.ids}"
    elif (chosen := within("test") & ~trained).any():
        description = "the test split"
    elif not (chosen := ~trained).any():
        raise UserError(
            f"Every recording in {corpus.name} was trained on, so a score would mean little. Give "
            "others with --data, or name some of these with --ids."
        )
    else:
        description = "those not trained on" if trained.any() else "all of them"
    places = np.flatnonzero(chosen)
    if source.limit and len(places) > source.limit:
        description = f"an even sample of {description}"
        chosen[:] = False
        chosen[places[np.arange(source.limit) * len(places) // source.limit]] = True

    if count := int((chosen & trained).sum()):
        cautions.append(f"{count} of these utterances were trained on, which flatters the scores.")
    if count := int((chosen & within("validation") & ~trained).sum()):
        cautions.append(
            f"{count} of these utterances served for validation, which may have chosen the "
            "checkpoint and the settings. Train with data.test_ids to keep some apart."
        )
    if (unknown := [name for name in models if name not in known]) and not source.ids:
        cautions.append(
            f"There is no record of what {abridged(unknown)} was trained on, so these utterances "
            "may not be new to it. --ids names those that are."
        )
    return Selection(corpus, list(compress(corpus.utterances, chosen)), description, cautions)


def _indexed(models: Mapping[str, ModelFile], source: Source) -> tuple[Corpus, np.ndarray]:
    headers = [model.header for model in models.values() if "corpus_paths" in model.header]
    if not source.paths and not headers:
        raise UserError(f"{next(iter(models))} does not name a corpus. Give one with --data.")
    paths = list(source.paths or map(Path, headers[0]["corpus_paths"]))
    if not source.paths and (gone := [path for path in paths if not path.exists()]):
        raise UserError(f"The corpus is no longer at {gone[0]}. Say where it is with --data.")
    resolved = [str(path.resolve()) for path in paths]
    runs = [each["config"]["data"] for each in headers if each["corpus_paths"] == resolved]
    data = runs[0] if runs else {}
    folders = source.speaker_folders
    corpus = read_corpus(
        *paths,
        columns=source.columns or data.get("columns"),
        speaker_folders=data.get("speaker_folders") if folders is None else folders,
    )
    drop_repeated_ids(corpus)
    cache = DataConfig(cache_dir=data.get("cache_dir")).cache_path
    checksums = index_files(corpus, folder_for(paths, cache)).checksums
    require_enough(corpus, max_left_out=1)
    return corpus, checksums
