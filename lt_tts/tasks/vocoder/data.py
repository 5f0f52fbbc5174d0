"""Batches for a vocoder: random crops to learn from, and whole utterances to be scored on."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from lt_tts.data.batching.module import DatasetsModule
from lt_tts.data.batching.utterances import sample_examples
from lt_tts.data.cache.audio import Clip
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.tasks.vocoder.predicted_mels import PredictedMels


@dataclass(frozen=True)
class Crops:
    """Each example has `id`, `audio` (a crop) and `context` (the crop and its surroundings).

    The mels of `context` are those that the whole recording has at that place, so training sees
    no padding that inference will not. With `whole_length`, `whole` is the utterance up to that.
    With `predicted`, crops start on a frame, and `mel` and `whole_mel` are a voice's mels of them.
    """

    recordings: Recordings
    clips: Sequence[Clip]
    length: int
    predicted: PredictedMels | None = None
    whole_length: int | None = None

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> dict[str, Any]:
        clip, mel = self.clips[index], self.recordings.mel
        samples = recording = self.recordings.audio[clip]
        if len(samples) < self.length:
            samples = np.pad(samples, (0, self.length - len(samples)))
        stride = mel.hop_length if self.predicted else 1
        start = stride * random.randint(0, (len(samples) - self.length) // stride)  # seeded
        before = mel.padding[0]
        first, end = start - before, start - before + self.length + mel.n_fft - mel.hop_length
        missing = max(0, -first), max(0, end - len(samples))
        context = torch.from_numpy(np.pad(samples[max(0, first) : end], missing, mode="reflect"))
        example = {
            "id": clip.utterance.id,
            "audio": context[before : before + self.length],
            "context": context,
        }
        if self.whole_length:
            example["whole"] = torch.tensor(recording[: self.whole_length])
        if self.predicted:
            frames = self.predicted[clip]
            example["mel"] = self._frames(frames, start, self.length)
            if self.whole_length:
                example["whole_mel"] = self._frames(frames, 0, len(example["whole"]))
        return example

    def _frames(self, mel: np.ndarray, start: int, samples: int) -> torch.Tensor:
        """Those that cover the samples. Past its end, a recording is padded with silence."""
        config = self.recordings.mel
        count = math.ceil(samples / config.hop_length)
        frames = torch.tensor(mel[:, start // config.hop_length :][:, :count])
        return torch.nn.functional.pad(frames, (0, count - frames.shape[1]), value=config.silence)


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    """Crops are stacked. Ids and whole utterances stay lists, so that nothing is padded."""
    batch: dict[str, Any] = {key: [example[key] for example in examples] for key in examples[0]}
    return batch | {
        key: torch.stack(batch[key]) for key in ("audio", "context", "mel") if key in batch
    }


class VocoderData(DatasetsModule):
    def __init__(
        self,
        recordings: Recordings,
        config: DataConfig,
        seed: int,
        predicted: PredictedMels | None = None,
    ) -> None:
        self._split = split = recordings.split
        crops = partial(Crops, recordings, length=config.segment_length, predicted=predicted)
        longest = round(config.max_evaluation_seconds * recordings.mel.sample_rate)
        self._whole = partial(crops, whole_length=longest)
        datasets = crops(split.train), self._whole(split.validation), self._whole(split.test)
        super().__init__(*datasets, collate_fn=collate, seed=seed, **config.loader_settings)

    def sample_batch(self, count: int) -> dict[str, Any] | None:
        batch = collate(sample_examples(self._split, count, self._whole)) if count else {}
        return {key: batch[key] for key in ("id", "whole", "whole_mel") if key in batch} or None
