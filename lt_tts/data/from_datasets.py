"""Writing a user's `Dataset` of recordings as a corpus, to be checked and cached like any other."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch

from lt_tts.artifacts.registry import instantiate
from lt_tts.data.cache.store import digest, lock_folder
from lt_tts.data.config import DataConfig
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import UserError
from lt_tts.files import atomic_write


def convert_datasets_to_corpus(section: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Write the datasets of a `data` section to the cache folder, as WAV files and a manifest.

    Args:
        section: The `data` section, in which `train`, `validation` and `test` may be datasets.
        seed: The run's seed, which makes datasets that draw random numbers reproducible.

    Returns:
        The section with `path`, `validation_ids` and `test_ids` in place of the datasets.
    """
    datasets = {key: section[key] for key in ("train", "validation", "test") if section.get(key)}
    settings = {key: value for key, value in section.items() if key not in datasets}
    if not datasets:
        return settings
    if "train" not in datasets or settings.get("path") is not None:
        raise UserError("data: give either a path, or `train` with any `validation` and `test`.")

    cache_root = DataConfig(cache_dir=settings.get("cache_dir")).cache_path
    folder = cache_root / f"dataset-{digest(datasets)}"
    entries = []
    with lock_folder(folder):
        for split, description in datasets.items():
            dataset = instantiate(f"data.{split}", description)
            ids = [f"{split}_{index}" for index in range(len(dataset))]
            for index, utterance_id in enumerate(ids):
                reseed(derive_seed(seed, split, index), torch.device("cpu"))
                entries.append(_save_example(dataset[index], folder / f"{utterance_id}.wav"))
            if split != "train":
                ids_path = folder / f"{split}.ids"
                _write_if_changed(ids_path, "\n".join(ids).encode())
                settings[f"{split}_ids"] = str(ids_path)
        manifest = folder / "manifest.jsonl"
        _write_if_changed(manifest, "\n".join(map(json.dumps, entries)).encode())
    settings["path"] = str(manifest)
    return settings


def _save_example(example: Any, path: Path) -> dict[str, str]:
    """Write an example's audio to `path`, and return its manifest entry."""
    if not isinstance(example, Mapping) or not {"audio", "sample_rate"} <= set(example):
        raise UserError(
            f"data: example {path.stem} must be a dict of `audio` and `sample_rate`, with `text` "
            "and `speaker` where the task needs them."
        )
    audio = np.asarray(example["audio"]).squeeze().T
    wav = io.BytesIO()
    soundfile.write(wav, audio, int(example["sample_rate"]), "PCM_32", format="WAV")
    _write_if_changed(path, wav.getvalue())
    labels = {key: str(example[key]) for key in ("text", "speaker") if key in example}
    return {"audio_filepath": path.name, **labels}


def _write_if_changed(path: Path, content: bytes) -> None:
    """Leave an identical file untouched, so that the audio cache does not read it again."""
    if not path.exists() or path.read_bytes() != content:
        with atomic_write(path) as file:
            file.write(content)
