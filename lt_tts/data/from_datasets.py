"""A user's `Dataset` of recordings as a corpus, so that it is checked and cached like any other."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch

from lt_tts.artifacts.registry import instantiate
from lt_tts.data.cache.store import digest, locked
from lt_tts.data.config import DataConfig
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.errors import UserError
from lt_tts.files import replacing


def with_datasets_as_corpus(section: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The `data` section, with `train`, `validation` and `test` written out and named by path."""
    datasets = {k: section[k] for k in ("train", "validation", "test") if section.get(k)}
    rest = {key: value for key, value in section.items() if key not in datasets}
    if not datasets:
        return rest
    if "train" not in datasets or rest.get("path") is not None:
        raise UserError("data: give either a path, or `train` with any `validation` and `test`.")
    folder = DataConfig(cache_dir=rest.get("cache_dir")).cache_path / f"dataset-{digest(datasets)}"
    rows = []
    with locked(folder):
        for split, description in datasets.items():
            dataset, ids = instantiate(f"data.{split}", description), []
            for index in range(len(dataset)):
                reseed(derive_seed(seed, split, index), torch.device("cpu"))
                ids.append(f"{split}_{index}")
                rows.append(_saved(dataset[index], folder / f"{ids[-1]}.wav"))
            if split != "train":
                rest[f"{split}_ids"] = str(_write(folder / f"{split}.ids", "\n".join(ids).encode()))
        listing = _write(folder / "manifest.jsonl", "\n".join(map(json.dumps, rows)).encode())
    return rest | {"path": str(listing)}


def _saved(example: Any, path: Path) -> dict[str, str]:
    if not isinstance(example, Mapping) or not {"audio", "sample_rate"} <= set(example):
        raise UserError(
            f"data: example {path.stem} must be a dict of `audio` and `sample_rate`, with `text` "
            "and `speaker` where the task needs them."
        )
    audio, wav = np.asarray(example["audio"]).squeeze().T, io.BytesIO()
    soundfile.write(wav, audio, int(example["sample_rate"]), "PCM_32", format="WAV")
    labels = {key: str(example[key]) for key in ("text", "speaker") if key in example}
    return {"audio_filepath": _write(path, wav.getvalue()).name, **labels}


def _write(path: Path, content: bytes) -> Path:
    """An unchanged file keeps its time, so the cache does not read it again."""
    if not path.exists() or path.read_bytes() != content:
        with replacing(path) as file:
            file.write(content)
    return path
