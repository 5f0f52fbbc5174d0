"""A corpus's audio, decoded and resampled once into one memory-mapped file."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from operator import attrgetter
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from lt_tts.audio.levels import loudness, sounding_span
from lt_tts.audio.scanning import Scan, scan
from lt_tts.data.cache.packed import Packed
from lt_tts.data.cache.store import Entry, Store, Values, digest, digest_of_each, locked
from lt_tts.data.checks import leave_out_audio, results_or_faults
from lt_tts.data.utterance import Corpus, Utterance

# Part of every name, so a change of layout, of resampler or of what is usable costs only a rebuild.
_VERSION = 2
_FIELDS = [("rate", "<i4"), ("clipped", "<f4"), ("upsampled_from", "<i4"), ("is_held_back", "?")]
_SECONDS_BETWEEN_REPORTS = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Clip:
    utterance: Utterance
    start: int
    length: int
    checksum: int


def packed(clips: Iterable[Clip]) -> Packed[Clip]:
    fields = attrgetter(*Utterance.__slots__)
    rows = ((clip.start, clip.length, clip.checksum, *fields(clip.utterance)) for clip in clips)
    return Packed(rows, _unpacked)


def _unpacked(start: int, length: int, checksum: int, *utterance: Any) -> Clip:
    return Clip(Utterance(*utterance), start, length, checksum)


class CachedAudio(Values):
    @property
    def settings(self) -> str:
        """With a clip's checksum, this decides its samples."""
        return self.path.stem.rpartition("-")[0]

    def __getitem__(self, clip: Clip) -> np.ndarray:
        return self.read(clip.start, clip.length)


def default_cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LT_TTS_CACHE") or home / "lt_tts")


def folder_for(paths: Sequence[Path], root: Path) -> Path:
    return root / digest(*(str(path.resolve()) for path in paths))


def cache_audio(
    corpus: Corpus, checksums: np.ndarray, settings: AudioPreprocessing, folder: Path
) -> tuple[CachedAudio, Packed[Clip], Iterator[Scan]]:
    """Decode what is new. Unusable audio leaves `corpus`, and is tried again at every start."""
    faults: dict[int, str] = {}
    with locked(folder):
        name = f"audio-{digest(_VERSION, astuple(settings))}"
        store = Store(folder, name, checksums, _FIELDS)
        distinct, firsts = np.unique(checksums, return_index=True)
        new = np.sort(firsts[~store.records.has(distinct)])
        if len(new):
            log.info("Caching %d recordings at %d Hz in %s", len(new), settings.rate, folder)
        utterances = [corpus.utterances[at] for at in new]
        store.add(_entries(utterances, checksums[new].tolist(), settings, folder, faults))
        audio = CachedAudio(store.path)
    usable = store.records.has(checksums)
    leave_out_audio(corpus, {int(at): faults[int(checksums[at])] for at in np.flatnonzero(~usable)})
    rows = store.records[checksums[usable]]
    if held_back := int(rows["is_held_back"].sum()):
        log.warning("%d recordings stay under data.loudness, which would clip them.", held_back)
    places = (map(int, rows[field]) for field in ("start", "length", "key"))
    scans = (
        Scan(length / settings.rate, *findings)
        for length, *findings in map(np.void.item, rows[["length", *Scan._fields[1:]]])
    )
    return audio, packed(map(Clip, corpus.utterances, *places)), scans


def fingerprint(clips: Sequence[Clip]) -> str:
    return digest_of_each((clip.utterance.id, f"{clip.checksum:016x}") for clip in clips)


def _entries(
    utterances: Sequence[Utterance],
    keys: Sequence[int],
    settings: AudioPreprocessing,
    folder: Path,
    faults: dict[int, str],
) -> Iterator[Entry]:
    results = results_or_faults(lambda each: PreprocessedAudio(each, settings, folder), utterances)
    reported = time.monotonic()
    for done, (key, result) in enumerate(zip(keys, results, strict=True)):
        if isinstance(result, str):
            faults[key] = result
        else:
            yield key, result.drain(), (*result.scan[1:], result.is_held_back)
        if time.monotonic() > reported + _SECONDS_BETWEEN_REPORTS:
            log.info("Cached %d of %d.", done, len(keys))
            reported = time.monotonic()


# An utterance as training reads it: mono, resampled and, if asked, trimmed and levelled.

_BLOCK_SAMPLES = 1 << 19
_HIGHEST_PEAK = 0.99


@dataclass(frozen=True)
class AudioPreprocessing:
    rate: int
    trim_db: float | None = None
    loudness: float | None = None


class PreprocessedAudio:
    """A long one waits in a nameless file in `scratch`, so that memory stays bounded."""

    def __init__(self, utterance: Utterance, settings: AudioPreprocessing, scratch: Path) -> None:
        self._spool = SpooledTemporaryFile(8 * _BLOCK_SAMPLES, dir=str(scratch))  # noqa: SIM115
        try:
            self.scan: Scan = scan(utterance.audio, utterance.span, settings.rate, self._write)
        except BaseException:
            self._spool.close()
            raise
        self._start, self._end, self._gain = 0, self._spool.tell() // 4, 1.0
        #: Whether reaching the loudness would have clipped it, so that it stays quieter.
        self.is_held_back = False
        if settings.trim_db is not None:
            self._start, end = sounding_span(self._blocks(), settings.rate, settings.trim_db)
            self._end = min(self._end, end)
        if settings.loudness is not None:
            wanted = 10 ** ((settings.loudness - loudness(self._blocks(), settings.rate)) / 20)
            most = _HIGHEST_PEAK / max(float(np.abs(block).max()) for block in self._blocks())
            self._gain, self.is_held_back = min(wanted, most), wanted > most

    def drain(self) -> Iterator[np.ndarray]:
        with self._spool:
            yield from (block * self._gain for block in self._blocks())

    def _write(self, samples: np.ndarray) -> None:
        self._spool.write(samples.tobytes())

    def _blocks(self) -> Iterator[np.ndarray]:
        self._spool.seek(4 * self._start)
        for start in range(self._start, self._end, _BLOCK_SAMPLES):
            raw = self._spool.read(4 * min(_BLOCK_SAMPLES, self._end - start))
            yield np.frombuffer(raw, np.float32)
