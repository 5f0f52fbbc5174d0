"""The audio cache, in which each recording of a corpus is decoded and resampled only once."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from operator import attrgetter
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from lt_tts.audio.levels import find_nonsilent_span, loudness
from lt_tts.audio.scanning import Scan, scan
from lt_tts.data.cache.packed import Packed
from lt_tts.data.cache.store import (
    VALUE_SIZE,
    Entry,
    Store,
    Values,
    digest,
    digest_iterable,
    lock_folder,
)
from lt_tts.data.checks import drop_unusable_audio, map_audio_files
from lt_tts.data.utterance import Corpus, Utterance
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
    """An utterance and the location of its samples in the cache.

    Args:
        utterance: The utterance and its labels.
        start: The index of its first sample in the `CachedAudio`.
        length: The number of samples.
        checksum: The hash of its source audio, from `FileIndex.checksums`.
    """

    utterance: Utterance
    start: int
    length: int
    checksum: int


@dataclass(frozen=True)
class AudioPreprocessing:
    """The processing that is applied to audio as it is cached.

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


class CachedAudio(Values):
    """The cached samples of a corpus. `audio[clip]` is a read-only float32 array, (samples,)."""

    @property
    def settings(self) -> str:
        """Return a key for the preprocessing. It and a clip's checksum determine the samples."""
        return self.path.stem.rpartition("-")[0]

    def __getitem__(self, clip: Clip) -> np.ndarray:
        return self.read(clip.start, clip.length)


def pack_clips(clips: Iterable[Clip]) -> Packed[Clip]:
    """Store clips in a compact sequence."""
    get_fields = attrgetter(*Utterance.__slots__)
    rows = ((clip.start, clip.length, clip.checksum, *get_fields(clip.utterance)) for clip in clips)
    return Packed(rows, _build_clip)


def _build_clip(start: int, length: int, checksum: int, *utterance_fields: Any) -> Clip:
    return Clip(Utterance(*utterance_fields), start, length, checksum)


def fingerprint(clips: Sequence[Clip]) -> str:
    """Return a digest of the clips' ids, audio and order. Checkpoints store it."""
    return digest_iterable((clip.utterance.id, f"{clip.checksum:016x}") for clip in clips)


def default_cache_folder() -> Path:
    """Return `$LT_TTS_CACHE`, or else `lt_tts` in the user's cache folder."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LT_TTS_CACHE") or cache_home / "lt_tts")


def corpus_cache_folder(paths: Sequence[Path], root: Path) -> Path:
    """Return the folder under `root` that contains the caches of the corpus at `paths`."""
    return root / digest(*(str(path.resolve()) for path in paths))


def cache_audio(
    corpus: Corpus, checksums: np.ndarray, settings: AudioPreprocessing, folder: Path
) -> tuple[CachedAudio, Packed[Clip], Iterator[Scan]]:
    """Decode the recordings that are not cached yet, and drop the unusable ones from `corpus`.

    Failures are not cached, so unusable recordings are tried again in every run.

    Args:
        corpus: The corpus, whose utterances and problems are updated.
        checksums: The checksum of each utterance, (utterances,).
        settings: The processing to apply.
        folder: The corpus's cache folder.

    Returns:
        The cached audio, and the clip and the measurements of each remaining utterance.
    """
    errors: dict[int, str] = {}
    with lock_folder(folder):
        name = f"audio-{digest(_VERSION, astuple(settings))}"
        store = Store(folder, name, checksums, _RECORD_FIELDS)
        missing = store.records.find_missing(checksums)
        if len(missing):
            log.info("Caching %d recordings at %d Hz in %s", len(missing), settings.rate, folder)
        utterances = [corpus.utterances[index] for index in missing]
        store.add(_decode_all(utterances, checksums[missing].tolist(), settings, folder, errors))
        audio = CachedAudio(store.path)

    is_usable = store.records.has(checksums)
    unusable = np.flatnonzero(~is_usable).tolist()
    drop_unusable_audio(corpus, {index: errors[int(checksums[index])] for index in unusable})
    rows = store.records[checksums[is_usable]]
    limited_count = int(rows["is_peak_limited"].sum())
    if limited_count:
        log.warning(
            "%d recordings stay under data.loudness, because reaching it would clip them.",
            limited_count,
        )

    starts = map(int, rows["start"])
    lengths = map(int, rows["length"])
    keys = map(int, rows["key"])
    clips = pack_clips(map(Clip, corpus.utterances, starts, lengths, keys))
    return audio, clips, _restore_scans(rows, settings.rate)


def _restore_scans(rows: np.ndarray, sample_rate: int) -> Iterator[Scan]:
    for row in rows[["length", "rate", "clipped", "upsampled_from"]]:
        length, rate, clipped, upsampled_from = row.item()
        yield Scan(length / sample_rate, rate, clipped, upsampled_from)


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
                yield checksum, result.consume(), (*fields, result.is_peak_limited)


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
        self._start = 0
        self._end = self._buffer.tell() // VALUE_SIZE
        self._gain = 1.0
        #: Whether the audio stays below the target loudness, because reaching it would clip.
        self.is_peak_limited = False

        if settings.trim_db is not None:
            self._start, end = find_nonsilent_span(
                self._read_blocks(), settings.rate, settings.trim_db
            )
            self._end = min(self._end, end)
        if settings.loudness is not None:
            gain_db = settings.loudness - loudness(self._read_blocks(), settings.rate)
            target_gain = 10 ** (gain_db / 20)
            peak = max(float(np.abs(block).max()) for block in self._read_blocks())
            max_gain = _MAX_PEAK / peak
            self._gain = min(target_gain, max_gain)
            self.is_peak_limited = target_gain > max_gain

    def consume(self) -> Iterator[np.ndarray]:
        """Yield the final samples in blocks, and then release the buffer."""
        with self._buffer:
            for block in self._read_blocks():
                yield block * self._gain

    def _append(self, samples: np.ndarray) -> None:
        self._buffer.write(samples.tobytes())

    def _read_blocks(self) -> Iterator[np.ndarray]:
        self._buffer.seek(VALUE_SIZE * self._start)
        for start in range(self._start, self._end, _BLOCK_SAMPLES):
            length = min(_BLOCK_SAMPLES, self._end - start)
            yield np.frombuffer(self._buffer.read(VALUE_SIZE * length), np.float32)
