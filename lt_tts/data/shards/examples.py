"""A user's `Dataset` as a corpus that is read in place.

A small file stands for the datasets, so that they have a path like any other corpus. Nothing tells
when a dataset's content changes, so three things guard its index: a fingerprint of its attributes,
a few examples that are read at each start, and a checksum of every example that is used.
"""

import hashlib
import inspect
import io
import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch

from lt_tts.artifacts.registry import instantiate
from lt_tts.audio.embedded import EmbeddedAudio
from lt_tts.data.cache.audio import default_cache_folder
from lt_tts.data.shards.decoding import add_encoded_sample
from lt_tts.data.shards.index import ShardIndex
from lt_tts.data.shards.listing import Listing
from lt_tts.data.shards.samples import Job, Labels, Location, Part, checksum_bytes, stamp_file
from lt_tts.engine.seeding import derive_seed, preserve_random_state, reseed
from lt_tts.errors import BadSampleError, UserError

_EXAMPLES_PER_JOB = 256
_PROBED_EXAMPLES = 8
_MAX_PATH_LENGTH = 1024
_CPU = torch.device("cpu")

# The datasets that this process has built, by the path of the file that stands for them.
_built: dict[Path, "Datasets"] = {}
# The generators are global, and `lt-tts evaluate` reads in several threads.
_lock = threading.RLock()


class Datasets:
    """The datasets of a `data` section.

    Args:
        descriptions: The config of each of `train`, `validation` and `test` that is given.

    Attributes:
        splits: Each dataset, by the name of its split.
        fingerprint: Changes if the datasets' attributes, code, or the files that they name do.
    """

    def __init__(self, descriptions: Mapping[str, Any]) -> None:
        self.splits = {}
        for split, description in descriptions.items():
            # With one seed for all, datasets that draw a random split agree on it.
            with _seeded("build"):
                self.splits[split] = instantiate(f"data.{split}", description)
        hasher = hashlib.sha256()
        for piece in _describe(self.splits, set()):
            hasher.update(piece)
        self.fingerprint = hasher.hexdigest()

    def read(self, split: str, number: int) -> tuple[bytes, Labels]:
        """Return an example as a WAV file with labels. Any random numbers in it are fixed."""
        with _seeded(split, number):
            return encode_example(self.splits[split][number], f"{split}_{number}")

    def register(self, path: Path) -> None:
        """Use these datasets whenever this process reads the corpus at `path`."""
        _built[path] = self


class DatasetIndex(ShardIndex):
    """The index of a user's datasets. Its `name` is the file that stands for them."""

    def is_current(self) -> bool:
        """Return whether a few examples are as they were when they were indexed."""
        places = self.table.strings("problem_places")[:_PROBED_EXAMPLES]
        if not super().is_current() or any(map(self._has_become_usable, places)):
            return False
        rows = np.linspace(0, len(self) - 1, min(len(self), _PROBED_EXAMPLES), dtype=int)
        return all(self._read_example(row) is not None for row in rows.tolist())

    def _has_become_usable(self, place: str) -> bool:
        split, _, number = place.partition(":")[2].rpartition("_")
        part = Part()
        _add_example(Path(self.name), split, int(number), part)
        return bool(part.samples)

    def _open_stored(self, row: int, location: Location, stamp: int) -> EmbeddedAudio:
        content = self._read_example(row)
        if content is None:
            mark_outdated(Path(self.name))
            raise UserError(
                f"{self.where(row)} has changed since the dataset was indexed. Run the same "
                "command again, which indexes the dataset as it is now."
            )
        return EmbeddedAudio.from_bytes(self.where(row), content)

    def _read_example(self, row: int) -> bytes | None:
        """Return a row's audio, or None if that or its labels differ from what was indexed."""
        split, number = self._locate(row)[0].details["example"]
        content, labels = _get_datasets(Path(self.name)).read(split, number)
        indexed = Labels(self.texts[row], self.speakers[row], self.languages[row])
        is_same = labels == indexed and checksum_bytes(content) == self.checksums[row]
        return content if is_same else None


def encode_example(example: Any, name: str) -> tuple[bytes, Labels]:
    """Return the audio of a dataset's example as a WAV file, and its labels."""
    if not isinstance(example, Mapping) or not {"audio", "sample_rate"} <= set(example):
        raise UserError(
            f"data: example {name} must be a dict of `audio` and `sample_rate`, with `text` "
            "and `speaker` where the task needs them."
        )
    audio = np.asarray(example["audio"]).squeeze().T
    wav = io.BytesIO()
    soundfile.write(wav, audio, int(example["sample_rate"]), "PCM_32", format="WAV")
    roles = [role for role in ("text", "speaker", "language") if example.get(role) is not None]
    return wav.getvalue(), Labels.from_roles({role: str(example[role]) for role in roles})


def describe_state(path: Path) -> list[Any]:
    """Return what can be known of the datasets at `path` without reading an example."""
    # Building them runs the code that the file names, and a checkpoint can name any file.
    if path not in _built and not path.resolve().is_relative_to(default_cache_folder().resolve()):
        raise UserError(
            f"{path} stands for a Dataset, and reading it runs the code that it names. If a run "
            f"of yours wrote it, set LT_TTS_CACHE={path.parent.parent} and try again."
        )
    datasets = _get_datasets(path)
    return [datasets.fingerprint, *map(len, datasets.splits.values())]


def mark_outdated(path: Path) -> None:
    """Make the next start index the datasets again. All their parts watch the file at `path`."""
    with suppress(FileNotFoundError):
        os.utime(path)


def list_example_jobs(listing: Listing) -> Iterator[Job]:
    """Yield the jobs that index the datasets, each of which is a shard of `listing`."""
    for shard_number, shard in enumerate(listing.shards):
        split = shard.name.removeprefix("data.")
        count = len(_get_datasets(shard.path).splits[split])
        version = json.dumps(describe_state(shard.path))
        for start in range(0, count, _EXAMPLES_PER_JOB):
            numbers = range(start, min(count, start + _EXAMPLES_PER_JOB))
            fill = partial(_index_examples, shard.path, split, numbers)
            key = f"{shard.path}:{split}:{start}"
            yield Job(shard_number, key, fill, len(numbers) / count, version)


def _index_examples(path: Path, split: str, numbers: range, part: Part) -> None:
    part.watch(path)
    for number in numbers:
        _add_example(path, split, number, part)


def _add_example(path: Path, split: str, number: int, part: Part) -> None:
    name = f"{split}_{number}"
    try:
        content, labels = _get_datasets(path).read(split, number)
    except BadSampleError as error:
        part.problems.append((name, str(error)))
        return
    location = Location(str(path), details={"example": (split, number)})
    add_encoded_sample(part, name, name, labels, content, location)


def _get_datasets(path: Path) -> Datasets:
    with _lock:
        if path not in _built:
            Datasets(json.loads(path.read_bytes())["datasets"]).register(path)
        return _built[path]


@contextmanager
def _seeded(*keys: object) -> Iterator[None]:
    """Make a block give the same result in every process."""
    with _lock, preserve_random_state(_CPU):
        reseed(derive_seed("dataset", *keys), _CPU)
        # Rounding depends on the number of threads, and a loader's worker has only one.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def _describe(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield bytes that describe the plain data within a value, and the files that it names."""
    if isinstance(value, str | Path):
        name = str(value)
        yield ascii(name).encode()
        is_file = "." in name and len(name) < _MAX_PATH_LENGTH and os.path.isfile(name)  # noqa: PTH113
        if is_file:
            yield b"%d" % stamp_file(name)
    elif isinstance(value, int | float | None):
        yield repr(value).encode()
    elif isinstance(value, np.memmap):
        yield from _describe(value.filename, seen)
    elif isinstance(value, torch.Tensor | np.ndarray):
        # Evenly spaced values stand for a large array, and reading checks the others.
        flat = value.reshape(-1)
        yield ascii((value.shape, flat[:: 1 + len(flat) // 256].tolist())).encode()
    elif isinstance(value, dict):
        yield from _describe([*value.keys(), *value.values()], seen)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _describe(item, seen)
    elif _is_users_object(value) and id(value) not in seen:
        seen.add(id(value))
        with suppress(TypeError, OSError):  # A class from an interactive session has no file.
            yield from _describe(inspect.getsourcefile(type(value)), seen)
        yield from _describe(getattr(value, "__dict__", None), seen)


def _is_users_object(value: Any) -> bool:
    return is_dataclass(value) or (hasattr(value, "__len__") and hasattr(value, "__getitem__"))
