"""Batches for a model that listens: each recording's mels, with what is to be made of them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from random import randint
from typing import Any

import torch

from lt_tts.data.cache import Clip
from lt_tts.data.config import DataConfig
from lt_tts.data.features import Mels, cache_mels
from lt_tts.data.recordings import Recordings
from lt_tts.data.split import Split
from lt_tts.data.utterance import Utterance
from lt_tts.data.utterance_batches import UtteranceData
from lt_tts.engine import StepLoader

Targets = Callable[[Utterance], dict[str, Any]]

_CALIBRATION_CLIPS = 256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Heard:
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
        heard = {"id": clip.utterance.id, "mel": torch.tensor(mel), "frames": len(mel)}
        return heard | self.targets(clip.utterance)


class ListeningData(UtteranceData[Clip]):
    def __init__(
        self, recordings: Recordings, split: Split, targets: Targets, config: DataConfig, seed: int
    ) -> None:
        super().__init__(split.train, split.validation, split.test, config, seed)
        self._mel, self._targets = recordings.mel, targets
        clips = chain(split.train, split.validation, split.test)
        self._mels = cache_mels(recordings.audio, clips, recordings.mel)
        if config.trim_db is not None or config.loudness is not None:
            log.warning(
                "data.trim_db and data.loudness change only the corpus. This model will be given "
                "new recordings as they are, and may do worse on them than its validation says."
            )

    def examples(self, lines: Sequence[Clip]) -> Heard:
        return Heard(lines, self._mels, self._targets)

    def frames_of(self, line: Clip) -> int:
        return -(-line.length // self._mel.hop_length) + self._mel.centered

    def train_dataloader(self) -> StepLoader:
        if self._config.crop_seconds is None:
            return super().train_dataloader()
        crop = round(self._config.crop_seconds * self._mel.sample_rate / self._mel.hop_length)
        lengths = [min(crop, self.frames_of(clip)) for clip in self.train]
        return self._step_loader(Heard(self.train, self._mels, self._targets, crop), lengths)

    def typical_frames(self) -> torch.Tensor:
        """(frames, bins). The split is in the order of the ids' hashes, so the sample is fair."""
        return torch.cat([torch.tensor(self._mels[c]) for c in self.train[:_CALIBRATION_CLIPS]])
