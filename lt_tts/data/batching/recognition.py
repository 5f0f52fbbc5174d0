"""Batches for a recogniser or a classifier: each recording's mels, with its targets."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from random import randint
from typing import Any

import torch

from lt_tts.data.batching.utterances import UtteranceData, collate, sample_examples
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.features import Mels, cache_mels
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.split import Split
from lt_tts.data.utterance import Utterance

Targets = Callable[[Utterance], dict[str, Any]]

_CALIBRATION_CLIPS = 256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MelExamples:
    """Collated, `mel` is (batch, frames, bins) and `frames` is (batch,)."""

    clips: Sequence[Clip]
    mels: Mels
    targets: Targets
    crop_frames: int | None = None

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> dict[str, Any]:
        clip = self.clips[index]
        mel = self.mels[clip]
        if self.crop_frames and len(mel) > self.crop_frames:
            mel = mel[randint(0, len(mel) - self.crop_frames) :][: self.crop_frames]  # seeded
        example = {"id": clip.utterance.id, "mel": torch.tensor(mel), "frames": len(mel)}
        return example | self.targets(clip.utterance)


class RecognitionData(UtteranceData):
    def __init__(
        self, recordings: Recordings, split: Split, targets: Targets, config: DataConfig, seed: int
    ) -> None:
        self._mel, self._targets, self._split = recordings.mel, targets, split
        clips = chain(split.train, split.validation, split.test)
        self._mels = cache_mels(recordings.audio, clips, recordings.mel)
        super().__init__(split, config, seed)
        if config.crop_seconds is not None:
            crop = round(config.crop_seconds * self._mel.sample_rate / self._mel.hop_length)
            self.train = MelExamples(split.train, self._mels, targets, crop)
            self._lengths = [min(crop, self.frames_of(clip)) for clip in split.train]
        if config.trim_db is not None or config.loudness is not None:
            log.warning(
                "data.trim_db and data.loudness change only the corpus. This model will be given "
                "new recordings as they are, and may do worse on them than its validation says."
            )

    def examples(self, lines: Sequence[Clip]) -> MelExamples:
        return MelExamples(lines, self._mels, self._targets)

    def frames_of(self, line: Clip) -> int:
        return -(-line.length // self._mel.hop_length) + self._mel.centered

    def sample_batch(self, count: int) -> dict[str, Any] | None:
        return collate(sample_examples(self._split, count, self.examples)) if count else None

    def typical_frames(self) -> torch.Tensor:
        """(frames, bins). The split is in the order of the ids' hashes, so the sample is fair."""
        clips = self._split.train[:_CALIBRATION_CLIPS]
        return torch.cat([torch.tensor(self._mels[clip]) for clip in clips])
