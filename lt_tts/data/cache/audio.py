"""The audio cache, in which each recording of a corpus is decoded and resampled only once."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

from lt_tts.audio.levels import find_nonsilent_span, loudness
from lt_tts.audio.scanning import Scan, scan
from lt_tts.data.cache.store import (
    VALUE_SIZE,
    Entry,
    Records,
    Store,
    Values,
    digest,
    lock_folder,
)
from lt_tts.data.checks import map_audio_files
from lt_tts.data.utterance import Utterance
from lt_tts.terminal import progress

# The version is part of the store's name. Increase it to rebuild every cache after a change to the
# file layout, to the decoders or the resampler, or to which audio is usable.
_VERSION = 3
_SCAN_FIELDS = [("rate", "<i4"), ("clipped", "<f4"), ("upsampled_from", "<i4")]
_RECORD_FIELDS = [*_SCAN_FIELDS, ("is_peak_limited", "?")]
_BLOCK_SAMPLES = 1 << 19
_MAX_PEAK = 0.99

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Clip:
    """An utterance, or a piece of a long one, whose audio is ready to be read.

    Args:
        utterance: The utterance and its labels.
        start: The index of its first sample in the preprocessed recording. It is 0 unless the clip
            is a piece.
        length: The number of samples.
        checksum: The hash of its source audio, from `FileIndex.checksums`.
        row: The row of the utterance in its entry of `data.path`.
    """

    utterance: Utterance
    start: int
    length: int
    checksum: int
    row: int


class Levels(NamedTuple):
    """How a recording is trimmed and normalized.

    Args:
        start: The index of the first sample to keep.
        end: The index after the last sample to keep.
        gain: The factor for the samples.
        is_peak_limited: Whether it stays below the target loudness, since reaching it would clip.
    """

    start: int
    end: int
    gain: float
    is_peak_limited: bool


@dataclass(frozen=True)
class AudioPreprocessing:
    """The processing that is applied to audio before a model gets it.

    The values of these fields, in this order, are part of the cache's key.

    Args:
        rate: The sample rate to convert to.
        trim_db: If it is set, both ends are trimmed where they are this many decibels quieter than
            the loudest part.
        loudness: If it is set, the loudness to normalize to, in LUFS.
    """

    rate: int
    trim_db: float | None = None
    loudness: float | None = None

    @property
    def key(self) -> str:
        """The name of the store that holds audio with these settings."""
        return f"audio-{digest(_VERSION, astuple(self))}"

    def measure(self, read: Callable[[int, int], Iterator[np.ndarray]], length: int) -> Levels:
        """Return the levels of a recording whose samples `read(start, end)` yields in blocks."""
        start, end = 0, length
        if self.trim_db is not None:
            start, end = find_nonsilent_span(read(0, length), self.rate, self.trim_db)
            end = min(end, length)
        if self.loudness is None:
            return Levels(start, end, 1.0, False)
        target_gain = 10 ** ((self.loudness - loudness(read(start, end), self.rate)) / 20)
        max_gain = _MAX_PEAK / max(float(np.abs(block).max()) for block in read(start, end))
        return Levels(start, end, min(target_gain, max_gain), target_gain > max_gain)


@dataclass(frozen=True)
class CachedAudio:
    """The cached samples of some files. `audio[clip]` is a read-only float32 array, (samples,).

    Args:
        values: The samples.
        records: The location and the measurements of each recording, by its checksum.
        rate: The sample rate.
    """

    values: Values
    records: Records
    rate: int

    def __getitem__(self, clip: Clip) -> np.ndarray:
        return self.values.read(int(self.records[clip.checksum]["start"]) + clip.start, clip.length)

    def scans(self, checksums: np.ndarray) -> Iterator[Scan]:
        """Yield the measurements of the recordings with these checksums."""
        for row in self.records[checksums][["length", "rate", "clipped", "upsampled_from"]]:
            length, rate, clipped, upsampled_from = row.item()
            yield Scan(length / self.rate, rate, clipped, upsampled_from)


def default_cache_folder() -> Path:
    """Return `$LT_TTS_CACHE`, or else `lt_tts` in the user's cache folder."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LT_TTS_CACHE") or cache_home / "lt_tts")


def corpus_cache_folder(paths: Sequence[Path], root: Path) -> Path:
    """Return the folder under `root` that contains the caches of the corpus at `paths`."""
    return root / digest(*(str(path.resolve()) for path in paths))


def cache_audio(
    utterances: Sequence[Utterance],
    checksums: np.ndarray,
    settings: AudioPreprocessing,
    folder: Path,
) -> tuple[CachedAudio, dict[int, str]]:
    """Decode the recordings that are not cached yet.

    Failures are not cached, so unusable recordings are tried again in every run.

    Args:
        utterances: The utterances of one entry of `data.path`.
        checksums: The checksum of each utterance, (utterances,).
        settings: The processing to apply.
        folder: The entry's cache folder.

    Returns:
        The cached audio, and by index, the reason why each unusable utterance is so.
    """
    errors: dict[int, str] = {}
    with lock_folder(folder):
        store = Store(folder, settings.key, checksums, _RECORD_FIELDS)
        missing = store.records.find_missing(checksums)
        if len(missing):
            log.info("Caching %d recordings at %d Hz in %s", len(missing), settings.rate, folder)
        new = [utterances[index] for index in missing]
        store.add(_decode_all(new, checksums[missing].tolist(), settings, folder, errors))
        audio = CachedAudio(Values(store.path), store.records, settings.rate)

    is_usable = store.records.has(checksums)
    warn_about_limited_peaks(int(store.records[checksums[is_usable]]["is_peak_limited"].sum()))
    unusable = np.flatnonzero(~is_usable).tolist()
    return audio, {index: errors[int(checksums[index])] for index in unusable}


def warn_about_limited_peaks(count: int) -> None:
    """Warn that `count` recordings could not be normalized fully, unless it is 0."""
    if count:
        log.warning(
            "%d recordings stay under data.loudness, because reaching it would clip them.", count
        )


def _decode_all(
    utterances: Sequence[Utterance],
    checksums: Sequence[int],
    settings: AudioPreprocessing,
    folder: Path,
    errors: dict[int, str],
) -> Iterator[Entry]:
    """Yield a store entry for each usable utterance. Add the others to `errors`, by checksum."""
    if not utterances:
        return
    results = map_audio_files(lambda item: _DecodedAudio(item, settings, folder), utterances)
    with progress("Caching the recordings") as report_progress:
        for count, (checksum, result) in enumerate(zip(checksums, results, strict=True)):
            report_progress(count / len(checksums))
            if isinstance(result, str):
                errors[checksum] = result
            else:
                measured = result.scan
                fields = (measured.rate, measured.clipped, measured.upsampled_from)
                yield checksum, result.consume(), (*fields, result.levels.is_peak_limited)


class _DecodedAudio:
    """An utterance's audio in mono, resampled, and optionally trimmed and normalized.

    A long recording is buffered in an unnamed file in `temp_folder`, so that memory stays bounded.
    """

    def __init__(
        self, utterance: Utterance, settings: AudioPreprocessing, temp_folder: Path
    ) -> None:
        max_bytes_in_memory = 2 * VALUE_SIZE * _BLOCK_SAMPLES
        self._buffer = SpooledTemporaryFile(max_bytes_in_memory, dir=str(temp_folder))  # noqa: SIM115
        try:
            self.scan: Scan = scan(utterance.audio, utterance.span, settings.rate, self._append)
        except BaseException:
            self._buffer.close()
            raise
        self.levels = settings.measure(self._read_blocks, self._buffer.tell() // VALUE_SIZE)

    def consume(self) -> Iterator[np.ndarray]:
        """Yield the final samples in blocks, and then release the buffer."""
        with self._buffer:
            for block in self._read_blocks(self.levels.start, self.levels.end):
                yield block * self.levels.gain

    def _append(self, samples: np.ndarray) -> None:
        self._buffer.write(samples.tobytes())

    def _read_blocks(self, start: int, end: int) -> Iterator[np.ndarray]:
        self._buffer.seek(VALUE_SIZE * start)
        for position in range(start, end, _BLOCK_SAMPLES):
            length = min(_BLOCK_SAMPLES, end - position)
            yield np.frombuffer(self._buffer.read(VALUE_SIZE * length), np.float32)
