"""Mels and pitch, extracted once into one memory-mapped file beside the cached audio."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

import numpy as np
import torch

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pitch import track_pitch
from lt_tts.data.cache import CachedAudio, Clip
from lt_tts.data.store import Entry, Records, Store, Values, digest, locked

_VERSION = 2
_PLACE = np.dtype([("start", np.int64), ("length", np.int64), ("checksum", np.uint64)])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Features:
    values: Values
    records: Records
    n_mels: int

    def __getitem__(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """Log-mels (frames, bins), and hertz (frames,) with 0 where it is unvoiced."""
        rows = self.values.rows(self.records[clip.checksum], self.n_mels + 1)
        return rows[:, :-1], rows[:, -1]


def cache_features(audio: CachedAudio, clips: Iterable[Clip], mel: MelConfig) -> Features:
    places = np.fromiter(((clip.start, clip.length, clip.checksum) for clip in clips), _PLACE)
    checksums = places["checksum"]
    name = f"features-{digest(_VERSION, asdict(mel), audio.settings)}"
    with locked(audio.path.parent):
        store = Store(audio.path.parent, name, checksums)
        distinct, firsts = np.unique(checksums, return_index=True)
        if new := sorted(places[firsts[~store.records.has(distinct)]].tolist()):
            log.info("Extracting the mels and pitch of %d recordings.", len(new))
        store.add(_extract(audio, new, mel))
        return Features(Values(store.path), store.records, mel.n_mels)


def _extract(audio: CachedAudio, places: Iterable[tuple], config: MelConfig) -> Iterator[Entry]:
    transform = MelTransform(config)
    for start, length, checksum in places:
        samples, frames = np.array(audio.read(start, length)), config.frames_in(length)
        mel = transform(torch.from_numpy(samples)).T[:frames].numpy()
        yield checksum, [np.column_stack([mel, track_pitch(samples, config, frames)])], ()
