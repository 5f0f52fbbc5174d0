"""What training needs from one entry of `data.path`, and the hashes that stand in for labels."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lt_tts.data.cache.audio import AudioPreprocessing, Clip
from lt_tts.data.readers.finder import file_stem, fold_name
from lt_tts.data.utterance import Problem, Utterance

#: The hashes that each row has. `name` and `stem` are those by which a list of ids can refer to it.
HASHES = np.dtype(
    [(field, "<u8") for field in ("id", "text", "speaker", "language", "name", "stem")]
)


class Part(ABC):
    """One entry of `data.path`. Its rows keep their numbers, whichever of them are left out.

    Attributes:
        folder: The folder of its caches, which does not depend on the other entries.
        is_read_in_place: Whether its audio is decoded at each use, and nothing large is cached.
        checksums: After `identify_audio`, the checksum of each row's audio, (rows,).
        rates: After `identify_audio`, the sample rate of each row's audio, (rows,).
        lengths: After `load_audio`, the number of samples that `read` gives for each row, (rows,).
    """

    folder: Path
    is_read_in_place: bool
    checksums: np.ndarray
    rates: np.ndarray
    lengths: np.ndarray

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def __getitem__(self, row: int) -> Utterance:
        """Return the utterance in a row."""

    @abstractmethod
    def hashes(self, field: str) -> np.ndarray:
        """Return one of the fields of `HASHES` for every row, (rows,)."""

    @abstractmethod
    def identify_audio(self, rows: np.ndarray) -> dict[int, Problem]:
        """Set the `checksums` and `rates` of these rows. Return the unusable ones' problems."""

    @abstractmethod
    def load_audio(self, rows: np.ndarray, settings: AudioPreprocessing) -> dict[int, Problem]:
        """Make these rows readable, and set their `lengths`. Return the unusable ones' problems."""

    @abstractmethod
    def read(self, clip: Clip) -> np.ndarray:
        """Return the float32 samples of a clip, (samples,), which must not be changed."""


def hash_text(text: str | None) -> int:
    """Return a 64-bit hash, which is 0 for None. Splits are ordered by it, so it cannot change."""
    if text is None:
        return 0
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8])


def hash_labels(utterances: Iterable[Utterance]) -> np.ndarray:
    """Return the `HASHES` of each utterance, (utterances,)."""

    def hash_row(utterance: Utterance) -> tuple[int, ...]:
        name = fold_name(utterance.id.rpartition("/")[2])
        stem = fold_name(file_stem(utterance.file))
        labels = (utterance.id, utterance.text, utterance.speaker, utterance.language, name, stem)
        return tuple(map(hash_text, labels))

    return np.fromiter(map(hash_row, utterances), HASHES)
