"""The cache of the base voice's readings, so that a retraining reads only the changed texts."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from lt_tts.data.cache.store import Entry, Store, Values, digest, lock_folder
from lt_tts.data.voice_corpus import Line, VoiceCorpus
from lt_tts.heartbeat import steady_progress
from lt_tts.models.kokoro.cloning.alignment import Reading, find_word_breaks, read_text
from lt_tts.models.kokoro.cloning.analysis import RecordingAnalyzer
from lt_tts.models.kokoro.network import FRAMES_PER_UNIT, Kokoro
from lt_tts.tasks.acoustic.data import encode_line

# The version is part of each key. Increase it when the results of `read_text` change.
_VERSION = 1


class Readings:
    """The base voice's reading of each line. Those that are not cached are made at once.

    Args:
        network: The base voice.
        corpus: The corpus that the lines belong to, in whose cache folder the readings are kept.
        analyzer: Prepares each recording, whose length sets the pace of its reading.
        lines: The lines to read. `readings[index]` is the `Reading` of `lines[index]`.
    """

    def __init__(
        self,
        network: Kokoro,
        corpus: VoiceCorpus,
        analyzer: RecordingAnalyzer,
        lines: Sequence[Line],
    ) -> None:
        table = corpus.frontend.table
        audio = corpus.recordings.audio
        self._space = table.symbols.index(" ")
        self._symbols = [encode_line(line, table)["symbols"] for line in lines]

        with steady_progress("Reading the transcripts") as report_progress:
            speech_frames = [int((~analyzer(audio[line.clip]).is_pause).sum()) for line in lines]
            weights = _digest_weights(network)
            keys = [
                int(digest(_VERSION, weights, symbols.tolist(), frames), 16)
                for symbols, frames in zip(self._symbols, speech_frames, strict=True)
            ]
            self._keys = np.array(keys, np.uint64)

            def read_all(indices: Sequence[int]) -> Iterator[Entry]:
                for count, index in enumerate(indices):
                    report_progress(count / len(indices))
                    symbols = self._symbols[index]
                    is_space = symbols == self._space
                    reading = read_text(network, symbols, is_space, speech_frames[index])
                    yield keys[index], _flatten(reading), ()

            with lock_folder(audio.folder):
                store = Store(audio.folder, "kokoro_readings", self._keys)
                store.add(read_all(store.records.find_missing(self._keys).tolist()))
                self._records = store.records
                self._values = Values(store.path)

    def __getitem__(self, index: int) -> Reading:
        symbols = self._symbols[index]
        values = torch.tensor(self._values.rows(self._records[self._keys[index]], 1)[:, 0])
        durations = values[: len(symbols)].long()
        frames = FRAMES_PER_UNIT * int(durations.sum())
        contours = values[len(symbols) : len(symbols) + 2 * frames]
        features = values[len(symbols) + 2 * frames :].reshape(frames, -1)
        pitch, energy = contours.chunk(2)
        word_breaks = find_word_breaks(durations, symbols == self._space)
        return Reading(durations, features, pitch, energy, word_breaks)


def _flatten(reading: Reading) -> list[np.ndarray]:
    parts: list[Tensor] = [reading.durations, reading.pitch, reading.energy, reading.features]
    return [part.float().numpy() for part in parts]


def _digest_weights(network: Kokoro) -> str:
    hasher = hashlib.blake2b(digest_size=8)
    for name, tensor in network.state_dict().items():
        if not name.startswith("equalizer."):  # It starts out random, and acts after the decoder.
            hasher.update(tensor.cpu().numpy().tobytes())
    return hasher.hexdigest()
