"""Each file's checksum and rate, read again only when the file has changed."""

import hashlib
import logging
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lt_tts.audio.files import UnusableAudio, open_audio
from lt_tts.data.cache.store import Records, digest, locked
from lt_tts.data.checks import leave_out_audio, results_or_faults
from lt_tts.data.utterance import Corpus
from lt_tts.files import replacing

_ROW = np.dtype([("key", "<u8"), ("checksum", "<u8"), ("rate", "<i8")])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileIndex:
    checksums: np.ndarray  # of each utterance's bytes and span, so that a moved corpus is known
    rates: Counter[int]


def index_files(corpus: Corpus, folder: Path) -> FileIndex:
    """Files that do not open leave `corpus`."""
    utterances, table = corpus.utterances, folder / "files.npy"
    keys = np.fromiter((_identity(u.file) for u in utterances), np.uint64, len(utterances))
    faults: dict[int, str] = {}
    with locked(folder):
        known = Records(_read(table))
        distinct, firsts = np.unique(keys, return_index=True)
        new = np.sort(firsts[~known.has(distinct)])
        if len(new) > 1000:
            log.info("Looking at %d new or changed files.", len(new))
        rows = np.zeros(len(new), _ROW)
        for at, found in enumerate(results_or_faults(_look, (utterances[n].audio for n in new))):
            if isinstance(found, str):
                faults[int(keys[new[at]])] = found
            else:
                rows[at] = keys[new[at]], *found
        if len(rows := rows[rows["rate"] > 0]):
            known = Records(np.concatenate([known[distinct[known.has(distinct)]], rows]))
            with replacing(table) as file:
                np.save(file, known.rows)
    usable = known.has(keys)
    leave_out_audio(corpus, {int(at): faults[int(keys[at])] for at in np.flatnonzero(~usable)})
    rows = known[keys[usable]]
    checksums = rows["checksum"].copy()
    for at, utterance in enumerate(corpus.utterances):
        if utterance.span:
            checksums[at] = int(digest(int(checksums[at]), utterance.span), 16)
    return FileIndex(checksums, Counter(rows["rate"].tolist()))


def _identity(file: str) -> int:
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files is slow)
        # The change time catches a replacement that keeps the size and the modification time.
        marks = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    except OSError:
        marks = -1, 0, 0
    return int.from_bytes(hashlib.blake2b(ascii((file, marks)).encode(), digest_size=8).digest())


def _read(table: Path) -> np.ndarray:
    try:
        return np.load(table).astype(_ROW)
    except (FileNotFoundError, ValueError, EOFError, TypeError):
        return np.zeros(0, _ROW)


def _look(path: Path) -> tuple[int, int]:
    with open_audio(path) as file:
        rate = file.samplerate
    try:
        with path.open("rb") as raw:
            return int.from_bytes(hashlib.file_digest(raw, "sha256").digest()[:8]), rate
    except OSError as error:
        raise UnusableAudio(path, f"cannot be read: {error.strerror}.") from error
