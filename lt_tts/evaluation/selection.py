"""Choosing the utterances to evaluate on, so that none of the models was trained on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lt_tts.artifacts.run_folder import ModelFile
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.checks import require_enough_utterances
from lt_tts.data.clips import MAX_SHARDED_REFERENCES
from lt_tts.data.parts.corpus import LazyCorpus, open_corpus
from lt_tts.data.parts.source import CorpusSource
from lt_tts.data.parts.utterances import Utterances
from lt_tts.data.shards import is_sharded
from lt_tts.data.split import read_test_ids
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.errors import UserError, format_list


@dataclass(frozen=True)
class DataOptions:
    """The command-line options that describe the corpus.

    Args:
        paths: The corpus. If empty, the corpus that the models were trained on is used.
        ids: A file that lists the ids of the utterances to use.
        limit: The maximum number of utterances.
        columns: The column names of the corpus's transcript file.
        speaker_folders: Whether the folder names are the speakers.
    """

    paths: Sequence[Path] = ()
    ids: Path | None = None
    limit: int | None = None
    columns: str | None = None
    speaker_folders: bool | None = None


@dataclass(frozen=True)
class Selection:
    """The utterances to evaluate on.

    Args:
        corpus: The whole corpus.
        utterances: The selected utterances.
        references: The utterances that show what each speaker sounds like. They are the training
            split if it is known, as in validation, and otherwise the whole corpus.
        description: A phrase that says how they were selected, such as "the test split".
        warnings: Reasons why results on these utterances may be too optimistic.
    """

    corpus: Corpus
    utterances: list[Utterance]
    references: list[Utterance]
    description: str
    warnings: list[str]


def select_utterances(models: Mapping[str, ModelFile], options: DataOptions) -> Selection:
    """Select the utterances in `options.ids`, or else the test split, or else unseen ones.

    Recordings are identified by their checksums, so this also works for a moved or renamed corpus.
    """
    corpus = _load_corpus(models, options)
    checksums = corpus.utterances.gather(lambda part: part.checksums)
    in_train = _find_in_split(checksums, models, "train")
    in_validation = _find_in_split(checksums, models, "validation") & ~in_train
    in_test = _find_in_split(checksums, models, "test") & ~in_train
    # A clone leaves out the recordings that have faults, such as noise or another speaker.
    is_faulty = _find_in_split(checksums, models, "left_out") & ~in_train

    if options.ids:
        ids = read_test_ids(options.ids, corpus.utterances)
        selected = corpus.utterances.has_value("id", ids)
        description = f"those named in {options.ids}"
    elif in_test.any():
        selected = in_test
        description = "the test split"
    elif in_validation.any() and not options.paths:
        # The rest of a run's own corpus includes the recordings that were unfit to train on.
        selected = in_validation
        description = "the validation split"
    elif not (in_train | is_faulty).all():
        selected = ~(in_train | is_faulty)
        description = "those not trained on" if in_train.any() else "all of them"
    else:
        raise UserError(
            f"Every recording in {corpus.name} was trained on, so a score would mean little. Give "
            "others with --data, or name some of these with --ids."
        )

    indices = np.flatnonzero(selected)
    if options.limit and len(indices) > options.limit:
        evenly_spaced = np.arange(options.limit) * len(indices) // options.limit
        selected = np.zeros_like(selected)
        selected[indices[evenly_spaced]] = True
        description = f"an even sample of {description}"

    warnings = []
    num_in_train = int((selected & in_train).sum())
    if num_in_train:
        warnings.append(
            f"{num_in_train} of these utterances were trained on, so the scores are too optimistic."
        )
    num_in_validation = int((selected & in_validation).sum())
    if num_in_validation:
        warnings.append(
            f"{num_in_validation} of these utterances were used for validation, which may have "
            "influenced the choice of the checkpoint and the settings. Train with data.test_ids to "
            "hold out a test split."
        )
    without_record = [name for name, model in models.items() if "checksums" not in model.header]
    if without_record and not options.ids:
        warnings.append(
            f"There is no record of what {format_list(without_record)} was trained on, so these "
            "utterances may not be new to it. Use --ids to name those that are."
        )
    utterances = list(corpus.utterances.take(selected))
    if not options.paths:
        utterances = _apply_corpus_languages(utterances, models)
    references = _choose_references(corpus.utterances, selected, in_train, is_faulty)
    return Selection(corpus, utterances, references, description, warnings)


def _apply_corpus_languages(
    utterances: list[Utterance], models: Mapping[str, ModelFile]
) -> list[Utterance]:
    """Give the utterances of a run's own corpora the languages that its config lists for them."""
    header = next(model.header for model in models.values() if "corpus_paths" in model.header)
    languages = (header["config"]["data"].get("text") or {}).get("language")
    if not isinstance(languages, list):
        return utterances
    return [replace(item, language=languages[item.corpus] or item.language) for item in utterances]


def _choose_references(
    utterances: Utterances, selected: np.ndarray, in_train: np.ndarray, is_faulty: np.ndarray
) -> list[Utterance]:
    """Return the training utterances, and all those of speakers who have none among them."""
    speakers = utterances.hashes("speaker")
    is_reference = in_train | (~is_faulty & ~np.isin(speakers, speakers[in_train]))
    if not any(part.is_read_in_place for part in utterances.parts):
        return list(utterances.take(is_reference))

    # Shards can hold millions, so only those that validation would draw from are built.
    order = np.argsort(utterances.hashes("id"))
    order = order[is_reference[order]]
    ordered_speakers = speakers[order]
    references: list[Utterance] = []
    for speaker in np.unique(speakers[selected]):
        references += utterances.take(order[ordered_speakers == speaker][:MAX_SHARDED_REFERENCES])
    return references


def _find_in_split(
    checksums: np.ndarray, models: Mapping[str, ModelFile], split: str
) -> np.ndarray:
    """Return a mask of the recordings that were in the split `split` of any of the models."""
    mask = np.zeros(len(checksums), dtype=bool)
    for model in models.values():
        if split in model.header.get("checksums", {}):
            mask |= np.isin(checksums.view(np.int64), model.header["checksums"][split].numpy())
    return mask


def _load_corpus(models: Mapping[str, ModelFile], options: DataOptions) -> LazyCorpus:
    """Open the corpus, and identify each utterance's audio."""
    headers = [model.header for model in models.values() if "corpus_paths" in model.header]
    paths = list(options.paths)
    if not paths:
        if not headers:
            raise UserError(f"{next(iter(models))} does not name a corpus. Give one with --data.")
        paths = [Path(path) for path in headers[0]["corpus_paths"]]
        for path in paths:
            if not path.exists() and not is_sharded(path):
                raise UserError(f"The corpus is no longer at {path}. Say where it is with --data.")

    # If a model was trained on this corpus, its data settings are the defaults.
    resolved_paths = [str(path.resolve()) for path in paths]
    matching = [header for header in headers if header["corpus_paths"] == resolved_paths]
    defaults = matching[0]["config"]["data"] if matching else {}
    speaker_folders = options.speaker_folders
    if speaker_folders is None:
        speaker_folders = defaults.get("speaker_folders")
    if speaker_folders is None and matching and len(matching[0].get("speakers") or ()) == 1:
        speaker_folders = False  # A clone takes all of its corpora for one person.

    cache_dir = defaults.get("cache_dir")
    source = CorpusSource(
        paths,
        cache_root=Path(cache_dir).expanduser() if cache_dir else default_cache_folder(),
        columns=options.columns or defaults.get("columns"),
        speaker_folders=speaker_folders,
        identity=matching[0].get("corpus") if matching else None,
    )
    corpus = open_corpus(source)
    corpus.drop_unusable_audio(lambda part, rows: part.identify_audio(rows))
    require_enough_utterances(corpus, max_left_out=1)
    return corpus
