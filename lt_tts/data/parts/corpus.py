"""Opening the entries of `data.path` as one corpus, whether they are files or shards."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.audio.files import RECORDING_SUFFIXES, find_files
from lt_tts.data.cache.audio import corpus_cache_folder
from lt_tts.data.checks import drop_repeated_ids
from lt_tts.data.mixture import name_corpora
from lt_tts.data.parts.base import Part, hash_text
from lt_tts.data.parts.files import FilePart
from lt_tts.data.parts.labels import Labeling
from lt_tts.data.parts.shards import ShardPart
from lt_tts.data.parts.source import CorpusSource
from lt_tts.data.parts.utterances import Utterances
from lt_tts.data.readers import label_paths, read_corpus
from lt_tts.data.shards import ShardIndex, is_sharded, open_index
from lt_tts.data.split import detect_test_ids
from lt_tts.data.utterance import Corpus, Problem, Utterance, sample_texts
from lt_tts.errors import UserError, format_list

#: The key under which a checkpoint notes that some of its corpus was read from shards.
SHARDED_KEY = "sharded"

_SAMPLE_SIZE = 5000
_ALL = slice(None)

log = logging.getLogger(__name__)


@dataclass
class LazyCorpus(Corpus):
    """A `Corpus` whose utterances are built only on request, so that it can have millions."""

    utterances: Utterances  # type: ignore[assignment]

    @property
    def files(self) -> Utterances:
        """The utterances whose audio is in files of their own."""
        is_file = np.array([isinstance(part, FilePart) for part in self.utterances.parts])
        return self.utterances.take(is_file[self.utterances.corpora])

    def keep(self, is_kept: np.ndarray) -> None:
        """Keep only the utterances in a mask."""
        self.utterances = self.utterances.take(is_kept)

    def drop_unusable_audio(
        self,
        find_problems: Callable[[Part, np.ndarray], Mapping[int, Problem]],
        among: np.ndarray | slice = _ALL,
    ) -> None:
        """Drop the rows for which `find_problems(part, rows)` has a problem, and record it.

        Args:
            find_problems: Returns, by row, why the audio is unusable.
            among: A mask of the utterances to examine.
        """
        examined = self.utterances.take(among)
        dropped: list[int] = []
        for part, indices, rows in examined.by_part():
            problems = find_problems(part, rows)
            self.problems += problems.values()
            dropped += examined.numbers[indices[np.isin(rows, list(problems))]].tolist()
        if dropped:
            self.keep(~np.isin(self.utterances.numbers, dropped))

    def sample(self) -> Corpus:
        """Return a corpus that is enough to choose settings by, such as the language.

        It has all the files, and an even sample of the shards that includes every language.
        """
        utterances: list[Utterance] = []
        for part, indices, rows in self.utterances.by_part():
            if part.is_read_in_place:
                _, first_uses = np.unique(part.hashes("language")[rows], return_index=True)
                indices = np.union1d(indices[:: 1 + len(rows) // _SAMPLE_SIZE], indices[first_uses])
            utterances += self.utterances.take(indices)
        return Corpus(self.name, self.layout, utterances, self.problems, self.notes, self.parts)

    def find_own_test_ids(self, paths: Sequence[Path]) -> set[str]:
        """Return the ids of the utterances that the corpus's own layout reserves for testing."""
        ids = detect_test_ids(paths, self.files)
        return ids | self._find_shard_ids(lambda index: index.test_rows)

    def find_own_validation_ids(self) -> set[str]:
        """Return the ids of the utterances in shards that are named as a validation split."""
        return self._find_shard_ids(lambda index: index.validation_rows)

    def _find_shard_ids(self, get_rows: Callable[[ShardIndex], np.ndarray]) -> set[str]:
        ids: set[str] = set()
        for part, _, rows in self.utterances.by_part():
            if isinstance(part, ShardPart):
                ids.update(
                    part[row].id for row in rows[np.isin(rows, get_rows(part.index))].tolist()
                )
        return ids


def open_corpus(source: CorpusSource) -> LazyCorpus:
    """Read the lists and index the shards of `data.path`, and drop the repeated ids."""
    paths = source.paths
    are_sharded = [_is_read_in_place(path, source) for path in paths]
    corpus = _open_parts(source, are_sharded) if any(are_sharded) else _open_files(source)

    hashes = corpus.utterances.hashes("id")
    ordered = np.sort(hashes)
    is_repeated = np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])
    if is_repeated.any():
        indices = np.flatnonzero(is_repeated)
        drop_repeated_ids(Corpus("", "", list(corpus.utterances.take(indices)), corpus.problems))
        _, first_uses = np.unique(hashes[indices], return_index=True)
        is_repeated[indices[first_uses]] = False
        corpus.keep(~is_repeated)
    return corpus


def _is_read_in_place(path: Path, source: CorpusSource) -> bool:
    """Return whether a path is read as shards.

    A folder can have both recordings and a manifest of them. A run that began on the recordings
    continues on them.
    """
    if not is_sharded(path):
        return False
    resumed = source.identity
    if resumed and SHARDED_KEY not in resumed.get("train", {}) and path.is_dir():
        return not find_files(path, RECORDING_SUFFIXES)
    return True


def _read_files(source: CorpusSource, *paths: Path) -> Corpus:
    return read_corpus(
        *paths, columns=source.columns, speaker_folders=source.speaker_folders, ignore_shards=True
    )


def _open_files(source: CorpusSource) -> LazyCorpus:
    """Open a corpus without shards. `read_corpus` combines its entries, as it does for `check`."""
    corpus = _read_files(source, *source.paths)
    by_position = defaultdict(list)
    for utterance in corpus.utterances:
        by_position[utterance.corpus].append(utterance)
    parts = [
        _build_part(source, by_position[position], Labeling(position))
        for position in range(len(source.paths))
    ]
    fields: dict[str, Any] = vars(corpus) | {"utterances": Utterances.from_parts(parts)}
    return LazyCorpus(**fields)


def _open_parts(source: CorpusSource, are_sharded: Sequence[bool]) -> LazyCorpus:
    """Open each entry alone, and combine them by the rules of `read_corpus`."""
    paths = source.paths
    contents = [
        open_index(path, source.cache_root) if has_shards else _read_files(source, path)
        for path, has_shards in zip(paths, are_sharded, strict=True)
    ]
    labels = label_paths(paths)
    names_speakers = source.speaker_folders is not False
    labelings = [
        Labeling(position, f"{label}/", speaker=label if names_speakers else None)
        if label
        else Labeling(position)
        for position, label in enumerate(labels)
    ]

    def build_parts() -> list[Part]:
        rows = (
            content.utterances if isinstance(content, Corpus) else content for content in contents
        )
        return [_build_part(source, *pair) for pair in zip(rows, labelings, strict=True)]

    parts = build_parts()
    if any(_has_id_conflict(*pair) for pair in combinations(parts, 2)):
        # Patterns in one folder, such as en-*.tar and de-*.tar, have the same label.
        names = labels if len(set(labels)) == len(labels) else name_corpora(paths)
        labelings = [
            replace(labeling, id_prefix=f"{name}/")
            for labeling, name in zip(labelings, names, strict=True)
        ]
        parts = build_parts()

    name = ", ".join(content.name for content in contents)
    layout = " and ".join(dict.fromkeys(content.layout for content in contents))
    corpus = LazyCorpus(name, layout, Utterances.from_parts(parts))
    for content, part, labeling in zip(contents, parts, labelings, strict=True):
        for problem in content.problems:
            corpus.problems.append(replace(problem, where=labeling.prefix + problem.where))
        if not isinstance(content, Corpus):
            for note in content.notes:
                log.warning("%s", note)
        if len(parts) > 1:
            if not len(part) and not content.problems:
                raise UserError(
                    f"{content.name} holds no recordings. Fix its path, or leave it out."
                )
            texts = (part[row].text for row in range(0, len(part), 1 + len(part) // _SAMPLE_SIZE))
            corpus.parts.append((content.name, sample_texts([text for text in texts if text])))
    _check_speakers(source, parts, labelings)
    return corpus


def _build_part(
    source: CorpusSource, rows: Sequence[Utterance] | ShardIndex, labeling: Labeling
) -> Part:
    folder = corpus_cache_folder([source.paths[labeling.corpus]], source.cache_root)
    if isinstance(rows, ShardIndex):
        return ShardPart(rows, labeling, folder)
    return FilePart(map(labeling.apply, rows), folder)


def _has_id_conflict(one: Part, other: Part) -> bool:
    """Return whether two parts use the same id for different recordings.

    A sample that two patterns match is not a conflict. It keeps its id, and is left out once.
    """
    is_shared = np.isin(one.hashes("id"), other.hashes("id"))
    if not (one.is_read_in_place and other.is_read_in_place):
        return bool(is_shared.any())
    samples = (one.hashes("id") ^ one.checksums)[is_shared]
    return not np.isin(samples, other.hashes("id") ^ other.checksums).all()


def _check_speakers(
    source: CorpusSource, parts: Sequence[Part], labelings: Sequence[Labeling]
) -> None:
    """Say how the speakers of several corpora are interpreted, and refuse what shards cannot do."""
    speakers = [np.unique(part.hashes("speaker")) for part in parts]
    if source.speaker_folders and any(hash_text(None) in own for own in speakers):
        raise UserError(
            "data.speaker_folders=true cannot name the speakers of shards, whose samples have no "
            "folders. Store a speaker with each sample, or list each speaker's shards in data.path."
        )
    unnamed = [
        labeling.speaker
        for labeling, own in zip(labelings, speakers, strict=True)
        if labeling.speaker and np.uint64(hash_text(labeling.speaker)) in own
    ]
    if unnamed:
        log.warning(
            "Corpora that name no speaker count as one speaker each: %s. If they are one person, "
            "set data.speaker_folders=false.",
            format_list(unnamed),
        )
    hashes, counts = np.unique(np.concatenate(speakers), return_counts=True)
    shared = hashes[(counts > 1) & (hashes != hash_text(None))]
    if len(shared):
        utterances = Utterances.from_parts(parts)
        names, _ = utterances.take(np.isin(utterances.hashes("speaker"), shared)).group_by(
            "speaker"
        )
        log.warning(
            "Speakers with the same name in several corpora are treated as one person: %s. If they "
            "are different people, rename them.",
            format_list(names),
        )
