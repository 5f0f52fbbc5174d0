"""Mels and pitch, extracted once into one memory-mapped file beside the cached audio."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.pitch import track_pitch
from lt_tts.data.cache import CachedAudio, Clip, digest, fingerprint
from lt_tts.files import cannot_write, remove_partial_files, replacing

_VERSION = 1

log = logging.getLogger(__name__)


class Features:
    def __init__(self, path: Path, n_mels: int, spans: dict[str, tuple[int, int]]) -> None:
        self._arguments, self._spans = (path, n_mels, spans), spans
        self._rows = np.memmap(path, dtype=np.float32, mode="r").reshape(-1, n_mels + 1)

    def __getitem__(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """Log-mels (frames, bins), and hertz (frames,) with 0 where it is unvoiced."""
        rows = self._rows[slice(*self._spans[clip.utterance.id])]
        return rows[:, :-1], rows[:, -1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, self._arguments


def cache_features(audio: CachedAudio, clips: Sequence[Clip], mel: MelConfig) -> Features:
    clips = sorted(clips, key=lambda clip: clip.start)  # so that another split shares the file
    ends = list(accumulate(mel.frames_in(clip.length) for clip in clips))
    key = digest([_VERSION, asdict(mel), fingerprint(clips)])
    path = audio.path.with_name(f"features-{key}.f32")
    try:
        with FileLock(path.with_name("lock")):
            if not path.exists() or path.stat().st_size != 4 * ends[-1] * (mel.n_mels + 1):
                log.info("Extracting the mels and pitch of %d recordings.", len(clips))
                remove_partial_files(path.parent)
                _extract(audio, clips, mel, path)
            spans = zip([0, *ends], ends, strict=False)
            names = (clip.utterance.id for clip in clips)
            return Features(path, mel.n_mels, dict(zip(names, spans, strict=True)))
    except OSError as error:
        raise cannot_write(path, error) from error


def _extract(audio: CachedAudio, clips: Sequence[Clip], config: MelConfig, path: Path) -> None:
    transform = MelTransform(config)
    with replacing(path) as file:
        for clip in clips:
            samples, frames = np.array(audio[clip]), config.frames_in(clip.length)
            mel = transform(torch.from_numpy(samples)).T[:frames].numpy()
            file.write(np.column_stack([mel, track_pitch(samples, config, frames)]).tobytes())
