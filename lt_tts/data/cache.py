"""A corpus's audio, decoded and resampled once into one memory-mapped file."""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from lt_tts.audio.files import UnusableAudio, read_audio, resample
from lt_tts.data.check import audio_problem, decode_all
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.files import cannot_write, remove_partial_files, replacing, write_text

# Part of every key, so a change of layout or of resampler only costs a rebuild.
_VERSION = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Clip:
    utterance: Utterance
    start: int
    length: int
    checksum: str  # of the file's bytes, so that a moved corpus is still known


class CachedAudio:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._samples = np.memmap(path, dtype=np.float32, mode="r")

    def __getitem__(self, clip: Clip) -> np.ndarray:
        return self._samples[clip.start : clip.start + clip.length]

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedAudio, (self.path,)  # a spawned worker maps the file, and gets no copy


def default_cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LT_TTS_CACHE") or home / "lt_tts")


def cache_audio(corpus: Corpus, rate: int, root: Path) -> tuple[CachedAudio | None, list[Clip]]:
    """Build the cache unless it is current. Files that fail to decode leave `corpus`."""
    folder = root / f"{digest(str(corpus.path.resolve()))}-{rate}"
    key = digest([_VERSION, [_identity(utterance.audio) for utterance in corpus.utterances]])
    samples, index = folder / f"{key}.f32", folder / f"{key}.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            entries = _read_index(index, samples)
            if entries is None:
                log.info(
                    "Caching %d recordings at %d Hz in %s", len(corpus.utterances), rate, folder
                )
                entries = _build(corpus.utterances, rate, samples, index)
            audio = CachedAudio(samples) if samples.stat().st_size else None
    except OSError as error:
        raise cannot_write(folder, error) from error
    clips, start = [], 0
    for utterance, entry in zip(corpus.utterances, entries, strict=True):
        if entry["length"]:
            clips.append(Clip(utterance, start, entry["length"], entry["checksum"]))
            start += entry["length"]
        else:
            corpus.problems.append(audio_problem(utterance, entry["fault"]))
    corpus.utterances = [clip.utterance for clip in clips]
    return audio, clips


def fingerprint(clips: Sequence[Clip]) -> str:
    return digest([(clip.utterance.id, clip.checksum) for clip in clips])


def _identity(path: Path) -> tuple[str, int, int, int]:
    status = path.stat()
    # The change time catches a replacement that keeps the size and the modification time.
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=8).hexdigest()


def _read_index(index: Path, samples: Path) -> list[dict] | None:
    try:
        entries = json.loads(index.read_text("utf-8"))
        whole = samples.stat().st_size == 4 * sum(entry["length"] for entry in entries)
    except (FileNotFoundError, ValueError):
        return None
    return entries if whole else None


def _build(utterances: Sequence[Utterance], rate: int, samples: Path, index: Path) -> list[dict]:
    remove_partial_files(samples.parent)
    for outdated in [*samples.parent.glob("*.json"), *samples.parent.glob("*.f32")]:
        outdated.unlink()
    entries: list[dict] = []
    with replacing(samples) as file:
        for decoded in decode_all(utterances, partial(_decode, rate=rate)):
            if isinstance(decoded, UnusableAudio):
                entries.append({"length": 0, "fault": decoded.fault})
            else:
                file.write(decoded[0].tobytes())
                entries.append({"length": len(decoded[0]), "checksum": decoded[1]})
    write_text(index, json.dumps(entries))
    return entries


def _decode(utterance: Utterance, rate: int) -> tuple[np.ndarray, str]:
    samples = resample(*read_audio(utterance.audio), rate)
    if not len(samples):
        raise UnusableAudio(utterance.audio, f"is shorter than one sample at {rate} Hz.")
    with utterance.audio.open("rb") as file:
        return samples, hashlib.file_digest(file, "sha256").hexdigest()[:16]
