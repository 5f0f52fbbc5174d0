"""An entry of `data.path` that consists of shards, whose audio is read in place."""

import inspect
from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import lt_tts.data.checks
from lt_tts.audio.scanning import Scan
from lt_tts.data.cache.audio import AudioPreprocessing, Clip, warn_about_limited_peaks
from lt_tts.data.cache.blocks import Block, Blocks, derive_blocks, divide
from lt_tts.data.cache.store import digest, digest_arrays
from lt_tts.data.checks import check_utterances
from lt_tts.data.parts.base import HASHES, Part, hash_labels
from lt_tts.data.parts.labels import Labeling
from lt_tts.data.shards import ShardIndex
from lt_tts.data.utterance import Corpus, Problem, Utterance
from lt_tts.errors import BadSampleError

# The version is part of every key. Increase it when a cached result changes.
_VERSION = 1
_LABELS_PER_BLOCK = 10_000
_RECORDINGS_PER_BLOCK = 64
_LEVELS = np.dtype([("start", "<i8"), ("end", "<i8"), ("gain", "<f8"), ("is_peak_limited", "?")])
_KEPT = np.dtype([("is_kept", "?")])


class ShardPart(Part):
    """Utterances in shards. It holds no Python object for each of them.

    Args:
        index: The index of the shards.
        labeling: What is changed in the labels that the shards state.
        folder: The folder for what is derived from the rows.
    """

    is_read_in_place = True

    def __init__(self, index: ShardIndex, labeling: Labeling, folder: Path) -> None:
        self.index = index
        self.folder = folder
        self._labeling = labeling
        self._key = digest(_VERSION, index.key, astuple(labeling))
        self.lengths = np.zeros(len(index), np.int64)
        self._levels: np.ndarray | None = None

    @property
    def checksums(self) -> np.ndarray:  # type: ignore[override]
        return self.index.checksums

    @property
    def rates(self) -> np.ndarray:  # type: ignore[override]
        return self.index.rates

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, row: int) -> Utterance:
        return self._labeling.apply(self.index[row])

    def hashes(self, field: str) -> np.ndarray:
        return self._hashes.column(field)

    @cached_property
    def _hashes(self) -> Blocks:
        blocks = divide(len(self), _LABELS_PER_BLOCK)
        keys = [digest(self._key, block.start, block.stop) for block in blocks]
        location = self.folder / f"labels-{digest(astuple(self._labeling))}"
        return derive_blocks(self._hash_block, blocks, keys, HASHES, location, "Reading the labels")

    def _hash_block(self, block: slice) -> Block:
        return Block(hash_labels(self[row] for row in range(block.start, block.stop)))

    def identify_audio(self, rows: np.ndarray) -> dict[int, Problem]:
        return {}  # The index has a row only for the samples whose audio it could identify.

    def load_audio(self, rows: np.ndarray, settings: AudioPreprocessing) -> dict[int, Problem]:
        self._settings = settings
        self.lengths = self.index.lengths_at(settings.rate)
        if settings.trim_db is None and settings.loudness is None:
            return {}
        # The lengths and gains are known only after decoding, so all the audio is decoded once.
        measured, errors = self._decode(rows, "levels", "Measuring the recordings' levels")
        self._levels = np.zeros(len(self), _LEVELS)
        for field in _LEVELS.names or ():
            self._levels[field][rows] = measured.column(field)
        self.lengths = self._levels["end"] - self._levels["start"]
        warn_about_limited_peaks(int(self._levels["is_peak_limited"].sum()))
        return errors

    def read(self, clip: Clip) -> np.ndarray:
        rate = self._settings.rate
        start = clip.start
        if self._levels is not None:
            start += int(self._levels["start"][clip.row])
        if clip.length == self.lengths[clip.row]:
            samples = self.index.read(clip.row, rate)[start : start + clip.length]
        else:  # A piece is read without decoding the rest of its recording.
            samples = self.index.read(clip.row, rate, start, clip.length)
        if self._levels is not None:
            samples = samples * float(self._levels["gain"][clip.row])
        return samples

    def find_bad_samples(self, rows: np.ndarray, name: str) -> dict[int, Problem]:
        """Decode some rows, and return the unusable ones' problems. `name` names the cache."""
        return self._decode(rows, name, "Checking the recordings")[1]

    def _decode(
        self, rows: np.ndarray, name: str, description: str
    ) -> tuple[Blocks, dict[int, Problem]]:
        """Return the `_LEVELS` of these rows, and by row, the problems in decoding them."""
        settings = digest(_VERSION, astuple(self._settings))
        blocks = divide(len(rows), _RECORDINGS_PER_BLOCK)
        keys = [digest_arrays(self.checksums[rows[block]]) for block in blocks]
        measure = partial(self._measure_block, rows)
        location = self.folder / f"{name}-{settings}"
        measured = derive_blocks(measure, blocks, keys, _LEVELS, location, description)
        errors = {}
        for block, notes in zip(blocks, measured.notes(), strict=True):
            for index, message in notes:
                row = int(rows[block.start + index])
                errors[row] = Problem(self[row].where, message)
        return measured, errors

    def _measure_block(self, rows: np.ndarray, block: slice) -> Block:
        levels = np.zeros(len(rows[block]), _LEVELS)
        errors = []
        for index, row in enumerate(rows[block].tolist()):
            try:
                samples = self.index.read(row, self._settings.rate)
            except BadSampleError as error:
                errors.append((index, error.problem.message))
            else:
                levels[index] = self._settings.measure(partial(_slice, samples), len(samples))
        return Block(levels, errors)

    def check_texts(self, rows: np.ndarray, max_seconds: float) -> tuple[np.ndarray, list[Problem]]:
        """Return a mask of the rows whose text fits their audio, and the problems of all."""
        rules = digest(inspect.getsource(lt_tts.data.checks))
        settings = digest(astuple(self._labeling), astuple(self._settings), max_seconds)
        blocks = divide(len(rows), _LABELS_PER_BLOCK)
        keys = [
            digest(self._key, rules, digest_arrays(rows[block], self.lengths[rows[block]]))
            for block in blocks
        ]
        check = partial(self._check_block, rows, max_seconds)
        location = self.folder / f"checks-{settings}"
        checked = derive_blocks(check, blocks, keys, _KEPT, location, "Checking the transcripts")
        problems = [Problem(*fields) for notes in checked.notes() for fields in notes]
        return checked.column("is_kept"), problems

    def _check_block(self, rows: np.ndarray, max_seconds: float, block: slice) -> Block:
        rate = self._settings.rate
        # The checks on speakers and on sample rates would repeat their warnings in each block.
        utterances = [replace(self[row], speaker=None) for row in rows[block].tolist()]
        scans = (Scan(length / rate, rate, 0, 0) for length in self.lengths[rows[block]].tolist())
        corpus = Corpus("", "", utterances)
        keep = check_utterances(corpus, scans, rate, max_seconds, report_all_upsampling=False)
        return Block(np.array(keep).view(_KEPT), list(map(astuple, corpus.problems)))

    def check_rates(self) -> list[Problem]:
        """Return a warning for each sample rate that is too low for training."""
        rates, rows = np.unique(self.rates, return_index=True)
        corpus = Corpus("", "", [self[row] for row in rows.tolist()])
        scans = (Scan(0, rate, 0, 0) for rate in rates.tolist())
        check_utterances(corpus, scans, self._settings.rate, None, report_all_upsampling=False)
        return corpus.problems


def _slice(samples: np.ndarray, start: int, end: int) -> Iterator[np.ndarray]:
    yield samples[start:end]
