"""Giving the datasets of a `data` section a path, so that they are read like any other corpus."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import IterableDataset

from lt_tts.artifacts.registry import instantiate
from lt_tts.data.cache.store import digest, lock_folder
from lt_tts.data.config import DATASET_KEYS, DataConfig
from lt_tts.data.readers.finder import normalize_path
from lt_tts.data.shards.examples import Datasets, encode_example
from lt_tts.data.shards.listing import DATASET_SUFFIX
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import BadSampleError, UserError, format_list
from lt_tts.files import atomic_write

_COPIED_LABELS = ("text", "speaker")
_COPY_MANIFEST = "manifest.jsonl"
# The stages of a WebDataset pipeline that change a sample, and those that leave samples out.
_CHANGING_STAGES = ("_map", "_map_dict", "_map_tuple", "_associate")
_FILTERING_STAGES = ("_select", "islice", "_rsample")

log = logging.getLogger(__name__)


def convert_datasets_to_corpus(
    section: Mapping[str, Any], seed: int, resumed_paths: Sequence[str] = ()
) -> dict[str, Any]:
    """Return a `data` section with a `path` in place of its datasets.

    The datasets are read in place, unless reading an example twice gives two results. They are
    then copied to the cache, which fixes their content.

    Args:
        section: The `data` section, in which `train`, `validation` and `test` may be datasets.
        seed: The run's seed, which decides the random numbers in a copy.
        resumed_paths: The corpus of the run that is resumed. One that began on a copy keeps to it.
    """
    descriptions = {key: section[key] for key in DATASET_KEYS if section.get(key)}
    settings = {key: value for key, value in section.items() if key not in descriptions}
    if not descriptions:
        return settings
    if "train" not in descriptions or settings.get("path") is not None:
        raise UserError("data: give either a path, or `train` with any `validation` and `test`.")

    cache_root = DataConfig(cache_dir=settings.get("cache_dir")).cache_path
    folder = normalize_path(cache_root / f"dataset-{digest(descriptions)}")
    if any(Path(path).name == _COPY_MANIFEST for path in resumed_paths):
        return settings | _copy_datasets(descriptions, folder, seed)

    path = folder / f"corpus{DATASET_SUFFIX}"
    datasets = Datasets(descriptions)
    if not all(map(_has_random_access, datasets.splits.values())):
        shards = {split: _find_shards(split, dataset) for split, dataset in datasets.splits.items()}
        content: dict[str, Any] = {"shards": shards}
    elif _is_repeatable(datasets):
        datasets.register(path)
        content = {"datasets": descriptions}
    else:
        log.warning(
            "The dataset returns a different example each time, so it is copied to %s. To have it "
            "read in place, draw random numbers from the global generators only.",
            folder,
        )
        return settings | _copy_datasets(descriptions, folder, seed)
    with lock_folder(folder):
        _write_if_changed(path, json.dumps(content).encode())
    return settings | {"path": str(path)}


def _has_random_access(dataset: Any) -> bool:
    has_methods = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    return has_methods and not isinstance(dataset, IterableDataset)


def _is_repeatable(datasets: Datasets) -> bool:
    for split, dataset in datasets.splits.items():
        for number in {0, len(dataset) // 2} if len(dataset) else ():
            with suppress(BadSampleError):
                if datasets.read(split, number) != datasets.read(split, number):
                    return False
    return True


def _find_shards(split: str, dataset: Any) -> list[str]:
    """Return the absolute paths of the shards of a WebDataset. Any other stream is an error."""
    stages = getattr(dataset, "pipeline", None) or [None]
    urls = getattr(stages[0], "urls", None)
    if not urls:
        raise UserError(
            f"data.{split} is a {type(dataset).__name__}, but batching by length and resuming take "
            "either datasets with __len__ and __getitem__, or WebDatasets, in every split. If its "
            "examples are in WebDataset, Parquet or Lhotse files, give those as data.path."
        )
    names = set(map(_name_stage, stages))
    if names.intersection(_FILTERING_STAGES):
        raise UserError(
            f"data.{split} selects some of the samples in its shards, but the shards are read in "
            "place, without the pipeline. Write the selected samples to shards of their own."
        )
    if names.intersection(_CHANGING_STAGES):
        log.warning(
            "The shards of data.%s are read in place, so the functions that it maps are not run.",
            split,
        )
    paths = [url.removeprefix("file://").removeprefix("file:") for url in urls]
    if missing := [path for path in paths if not Path(path).is_file()]:
        raise UserError(
            f"data.{split}: there is no shard at {format_list(missing, 3)}. Shards are read in "
            "place, so they must be files on this machine."
        )
    return sorted({str(normalize_path(Path(path))) for path in paths})


def _name_stage(stage: Any) -> str | None:
    """Return the name of the function that a stage of a WebDataset applies, unless it decodes."""
    if any(type(argument).__name__ == "Decoder" for argument in getattr(stage, "args", ())):
        return None
    return getattr(getattr(stage, "f", None), "__name__", None)


def _copy_datasets(descriptions: Mapping[str, Any], folder: Path, seed: int) -> dict[str, str]:
    """Write datasets as WAV files and a manifest, and return the settings that name those."""
    settings = {"path": str(folder / _COPY_MANIFEST)}
    entries = []
    with lock_folder(folder):
        for split, description in descriptions.items():
            dataset = instantiate(f"data.{split}", description)
            ids = [f"{split}_{index}" for index in range(len(dataset))]
            for index, utterance_id in enumerate(ids):
                reseed(derive_seed(seed, split, index), torch.device("cpu"))
                example = dataset[index]
                wav, _ = encode_example(example, utterance_id)
                _write_if_changed(folder / f"{utterance_id}.wav", wav)
                labels = {key: str(example[key]) for key in _COPIED_LABELS if key in example}
                entries.append({"audio_filepath": f"{utterance_id}.wav", **labels})
            if split != "train":
                ids_path = folder / f"{split}.ids"
                _write_if_changed(ids_path, "\n".join(ids).encode())
                settings[f"{split}_ids"] = str(ids_path)
        _write_if_changed(folder / _COPY_MANIFEST, "\n".join(map(json.dumps, entries)).encode())
    return settings


def _write_if_changed(path: Path, content: bytes) -> None:
    """Leave an identical file untouched, so that it is not indexed or cached again."""
    if not path.exists() or path.read_bytes() != content:
        with atomic_write(path) as file:
            file.write(content)
