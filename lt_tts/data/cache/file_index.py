"""A cache of each audio file's checksum and sample rate, which is refreshed when a file changes."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lt_tts.audio.embedded import checksum_source
from lt_tts.audio.files import UnusableAudio, open_audio
from lt_tts.data.cache.store import Records, digest, lock_folder
from lt_tts.data.checks import map_audio_files
from lt_tts.data.utterance import Utterance
from lt_tts.files import atomic_write

_ROW_DTYPE = np.dtype([("key", "<u8"), ("checksum", "<u8"), ("rate", "<i8")])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileIndex:
    """The checksums and sample rates of a corpus's audio.

    Args:
        checksums: A uint64 array, (utterances,), of hashes of each utterance's file and span. They
            do not depend on paths, so a corpus is still recognized after it is moved.
        rates: The sample rate of each utterance, (utterances,).
        errors: By index, why an utterance's file cannot be opened. Its checksum and rate are 0.
    """

    checksums: np.ndarray
    rates: np.ndarray
    errors: dict[int, str]


def index_files(utterances: Sequence[Utterance], folder: Path) -> FileIndex:
    """Index the audio of some utterances in the cache `folder`."""
    index_path = folder / "files.npy"
    keys = np.fromiter((_stat_key(item.file) for item in utterances), np.uint64, len(utterances))
    errors: dict[int, str] = {}
    with lock_folder(folder):
        records = Records(_load_rows(index_path))
        missing = records.find_missing(keys)
        if len(missing) > 1000:
            log.info("Indexing %d new or changed files.", len(missing))
        new_rows = np.zeros(len(missing), _ROW_DTYPE)
        results = map_audio_files(_inspect_file, (utterances[index].audio for index in missing))
        for row_index, (key, result) in enumerate(zip(keys[missing], results, strict=True)):
            if isinstance(result, str):
                errors[int(key)] = result
            else:
                checksum, rate = result
                new_rows[row_index] = (key, checksum, rate)
        new_rows = new_rows[new_rows["rate"] > 0]
        if len(new_rows):
            # The rows of files that have changed, or have left the corpus, are not saved again.
            current_rows = records[np.unique(keys[records.has(keys)])]
            records = Records(np.concatenate([current_rows, new_rows]))
            with atomic_write(index_path) as file:
                np.save(file, records.rows)

    is_usable = records.has(keys)
    rows = np.zeros(len(keys), _ROW_DTYPE)
    rows[is_usable] = records[keys[is_usable]]
    checksums = rows["checksum"].copy()
    for index, utterance in enumerate(utterances):
        if utterance.span and is_usable[index]:
            checksums[index] = int(digest(int(checksums[index]), utterance.span), 16)
    unusable = np.flatnonzero(~is_usable).tolist()
    return FileIndex(checksums, rows["rate"], {i: errors[int(keys[i])] for i in unusable})


def _stat_key(file: str) -> int:
    """Return a key that changes whenever the file does, without reading the file."""
    try:
        # Making a Path for each of a million files would be slow.
        status = os.stat(file)  # noqa: PTH116
        # The change time catches a replacement that keeps the size and the modification time.
        metadata = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        metadata = (-1, 0, 0)
    return int.from_bytes(hashlib.blake2b(ascii((file, metadata)).encode(), digest_size=8).digest())


def _load_rows(path: Path) -> np.ndarray:
    """Load the saved index. A missing or damaged one counts as empty."""
    try:
        return np.load(path).astype(_ROW_DTYPE)
    except (FileNotFoundError, ValueError, EOFError, TypeError):
        return np.zeros(0, _ROW_DTYPE)


def _inspect_file(path: Path) -> tuple[int, int]:
    """Return the checksum and the sample rate of an audio file."""
    with open_audio(path) as audio:
        rate = audio.samplerate
    try:
        checksum = checksum_source(path)
    except OSError as error:
        raise UnusableAudio(path, f"cannot be read: {error.strerror}.") from error
    return checksum, rate
