"""Mel spectrograms and pitch: cached for audio in files, and computed at each use for shards."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from operator import attrgetter

import numpy as np
import torch

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pitch import track_pitch
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.blocks import Block, derive_blocks, divide
from lt_tts.data.cache.store import Entry, Records, Store, Values, digest, lock_folder
from lt_tts.data.clips import Clips, CorpusAudio
from lt_tts.data.parallel import map_in_processes
from lt_tts.terminal import progress

# The version is part of the stores' names. Increase it when the extracted values change.
_VERSION = 2
# A worker process gets this many clips at a time. Fewer are not worth starting one for.
_CLIPS_PER_TASK = 64
_PITCH = np.dtype([("hertz", "<f4")])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Frames:
    """The frames that are extracted from each clip's audio, (frames, width).

    Args:
        audio: The corpus's audio.
        extract: Computes the frames of some samples.
        get_key: Returns the key of a clip's frames in a store.
        width: The number of values in a frame.
        stores: By position in `data.path`, the values and records of each corpus that is cached.
    """

    audio: CorpusAudio
    extract: Callable[[np.ndarray], np.ndarray]
    get_key: Callable[[Clip], int]
    width: int
    stores: dict[int, tuple[Values, Records]]

    def __getitem__(self, clip: Clip) -> np.ndarray:
        if clip.utterance.corpus not in self.stores:
            return self.compute(clip)
        values, records = self.stores[clip.utterance.corpus]
        return values.rows(records[self.get_key(clip)], self.width)

    def compute(self, clip: Clip) -> np.ndarray:
        """Extract a clip's frames, with the type and the layout that a store would give them."""
        return np.ascontiguousarray(self.extract(np.array(self.audio[clip])), np.float32)


class Features:
    """The mel spectrograms and pitch of a voice's corpus. `cache_features` creates it."""

    def __init__(self, frames: _Frames, transform: MelTransform) -> None:
        self._frames = frames
        self._transform = transform
        self._known_pitch: dict[int, np.ndarray] = {}

    def __getitem__(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """Return log-mels, (frames, bins), and pitch in hertz, (frames,), with 0 where unvoiced."""
        if clip.checksum in self._known_pitch:
            log_mels = _extract_whole_frames(self._transform, np.array(self._frames.audio[clip]))
            return np.ascontiguousarray(log_mels), self._known_pitch[clip.checksum]
        frames = self._frames[clip]
        return frames[:, :-1], frames[:, -1]

    def pitch(self, clip: Clip) -> np.ndarray:
        """Return a clip's pitch alone."""
        known = self._known_pitch.get(clip.checksum)
        return self[clip][1] if known is None else known

    def keep_pitch(self, clips: Clips) -> None:
        """Cache the pitch of a few clips of shards, which would slow down every start."""
        audio = self._frames.audio
        mel = self._transform.config
        for part, indices, _ in clips.utterances.by_part():
            if not part.is_read_in_place:
                continue
            own = clips.take(indices)
            checksums = own.checksums.tolist()
            tracks = derive_blocks(
                partial(_track_block, audio, mel, own),
                divide(len(own), 1),
                list(map(str, checksums)),
                _PITCH,
                part.folder / f"pitch-{digest(_VERSION, asdict(mel), audio.settings)}",
                "Measuring the pitch",
            )
            for index, checksum in enumerate(checksums):
                self._known_pitch[checksum] = tracks.read(index)[0]["hertz"].copy()


@dataclass(frozen=True)
class Mels:
    """The mel spectrograms of a recognizer's or a classifier's corpus. `cache_mels` creates it."""

    _frames: _Frames

    def __getitem__(self, clip: Clip) -> np.ndarray:
        """Return log-mels, (frames, bins), that cover every sample, as they do at inference."""
        return self._frames[clip]


def cache_features(audio: CorpusAudio, clips: Clips, mel: MelConfig) -> Features:
    """Extract the mels and pitch of the files that are not cached yet, and open the cache."""
    transform = MelTransform(mel)
    extract = partial(_extract_mels_and_pitch, transform)
    frames = _Frames(audio, extract, attrgetter("checksum"), mel.n_mels + 1, {})
    _fill_stores(frames, clips, "features", "mels and pitch", mel)
    return Features(frames, transform)


def cache_mels(audio: CorpusAudio, clips: Clips, mel: MelConfig) -> Mels:
    """Extract the mels of the files that are not cached yet, and open the cache."""
    frames = _Frames(audio, partial(_extract_mels, MelTransform(mel)), _mel_key, mel.n_mels, {})
    _fill_stores(frames, clips, "mels", "mels", mel)
    return Mels(frames)


def _extract_mels_and_pitch(transform: MelTransform, samples: np.ndarray) -> np.ndarray:
    log_mels = _extract_whole_frames(transform, samples)
    return np.column_stack([log_mels, track_pitch(samples, transform.config, len(log_mels))])


def _extract_whole_frames(transform: MelTransform, samples: np.ndarray) -> np.ndarray:
    frames = transform.config.frames_in(len(samples))
    return transform(torch.from_numpy(samples)).T[:frames].numpy()


def _track_block(audio: CorpusAudio, mel: MelConfig, clips: Clips, block: slice) -> Block:
    (clip,) = clips.take(block)
    pitch = track_pitch(np.array(audio[clip]), mel, mel.frames_in(clip.length))
    return Block(pitch.astype("<f4").view(_PITCH))


def _extract_mels(transform: MelTransform, samples: np.ndarray) -> np.ndarray:
    return transform.covering(torch.from_numpy(samples)).T.numpy()


def _mel_key(clip: Clip) -> int:
    """Return a key that includes the span, since the pieces of a recording share its checksum."""
    return int(digest(clip.checksum, clip.start, clip.length), 16)


def _fill_stores(
    frames: _Frames, clips: Clips, prefix: str, description: str, mel: MelConfig
) -> None:
    """Give `frames` a store for each corpus of files, which holds all of that corpus's clips."""

    def extract_all(missing: Clips) -> Iterator[Entry]:
        if not missing:
            return
        log.info("Extracting the %s of %d recordings.", description, len(missing))
        tasks = divide(len(missing), _CLIPS_PER_TASK)
        results = map_in_processes(partial(_extract_entries, frames, missing), tasks)
        with progress(f"Extracting the {description}") as report_progress:
            for count, entries in enumerate(results, start=1):
                report_progress(count / len(tasks))
                yield from entries

    name = f"{prefix}-{digest(_VERSION, asdict(mel), frames.audio.settings)}"
    for part, indices, rows in clips.utterances.by_part():
        if part.is_read_in_place:
            continue
        # In the order of the rows, the reads of the audio are sequential.
        own = clips.take(indices[np.argsort(rows, kind="stable")])
        keys = np.fromiter(map(frames.get_key, own), np.uint64)
        with lock_folder(part.folder):
            store = Store(part.folder, name, keys)
            store.add(extract_all(own.take(store.records.find_missing(keys))))
            frames.stores[own[0].utterance.corpus] = (Values(store.path), store.records)


def _extract_entries(frames: _Frames, clips: Clips, task: slice) -> list[Entry]:
    return [(frames.get_key(clip), [frames.compute(clip)], ()) for clip in clips.take(task)]
