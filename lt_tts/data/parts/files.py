"""An entry of `data.path` that consists of audio files, which are decoded once into the cache."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path

import numpy as np

from lt_tts.audio.scanning import Scan
from lt_tts.data.cache.audio import AudioPreprocessing, Clip, cache_audio
from lt_tts.data.cache.file_index import index_files
from lt_tts.data.cache.packed import Packed
from lt_tts.data.checks import drop_unusable_audio
from lt_tts.data.parts.base import Part, hash_labels
from lt_tts.data.utterance import Corpus, Problem, Utterance


class FilePart(Part):
    """Utterances whose audio is in files.

    Args:
        utterances: The rows.
        folder: The folder of their caches.
    """

    is_read_in_place = False

    def __init__(self, utterances: Iterable[Utterance], folder: Path) -> None:
        self.folder = folder
        self._utterances = Packed(map(attrgetter(*Utterance.__slots__), utterances), Utterance)
        self._hashes = hash_labels(self._utterances)
        self.checksums = np.zeros(len(self), np.uint64)
        self.rates = np.zeros(len(self), np.int32)
        self.lengths = np.zeros(len(self), np.int64)

    def __len__(self) -> int:
        return len(self._utterances)

    def __getitem__(self, row: int) -> Utterance:
        return self._utterances[row]

    def hashes(self, field: str) -> np.ndarray:
        return self._hashes[field]

    def identify_audio(self, rows: np.ndarray) -> dict[int, Problem]:
        files = index_files(self._utterances.take(rows), self.folder)
        self.checksums[rows] = files.checksums
        self.rates[rows] = files.rates
        return self._describe(rows, files.errors)

    def load_audio(self, rows: np.ndarray, settings: AudioPreprocessing) -> dict[int, Problem]:
        utterances = self._utterances.take(rows)
        self._audio, errors = cache_audio(utterances, self.checksums[rows], settings, self.folder)
        usable = np.delete(rows, list(errors))
        self.lengths[usable] = self._audio.records[self.checksums[usable]]["length"]
        return self._describe(rows, errors)

    def read(self, clip: Clip) -> np.ndarray:
        return self._audio[clip]

    def scans(self, rows: np.ndarray) -> Iterator[Scan]:
        """Yield what was measured when the audio of these rows was decoded."""
        return self._audio.scans(self.checksums[rows])

    def _describe(self, rows: np.ndarray, errors: dict[int, str]) -> dict[int, Problem]:
        """Return a problem, by row, for each of `errors`, whose keys are indices of `rows`."""
        unusable_rows = rows[list(errors)].tolist()
        unusable = Corpus("", "", [self[row] for row in unusable_rows])
        drop_unusable_audio(unusable, dict(enumerate(errors.values())))
        return dict(zip(unusable_rows, unusable.problems, strict=True))
