"""Batches for a vocoder: random crops for training, and whole utterances for scoring."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from lt_tts.data.cache.audio import Clip
from lt_tts.data.config import DataConfig
from lt_tts.data.datamodules import DatasetsModule, sample_examples
from lt_tts.data.recordings import Recordings
from lt_tts.tasks.vocoder.predicted_mels import PredictedMels

#: Returns more entries for a training example. Its draws from the global generators are seeded.
Extras = Callable[[], Mapping[str, torch.Tensor]]

_UNSTACKED_KEYS = ("id", "whole", "whole_mel")


@dataclass(frozen=True)
class CropDataset:
    """A dataset with one random crop of each clip.

    An example has `id`, `audio` (the crop) and `context` (the crop with the samples around it).
    The mels of `context` are those that the whole recording has at that place, so training sees no
    padding that inference will not see.

    Args:
        recordings: The prepared corpus.
        clips: The clips of one split.
        length: The number of samples in a crop.
        predicted: A voice's mels of the clips. If given, crops start on a frame, and examples have
            `mel`, (bins, frames), and with `whole` also `whole_mel`.
        whole_length: If given, examples have `whole`: the utterance, up to this many samples.
        extras: If given, its result is added to each example.
    """

    recordings: Recordings
    clips: Sequence[Clip]
    length: int
    predicted: PredictedMels | None = None
    whole_length: int | None = None
    extras: Extras | None = None

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> dict[str, Any]:
        clip = self.clips[index]
        mel = self.recordings.mel
        recording = self.recordings.audio[clip]
        samples = recording
        if len(samples) < self.length:
            samples = np.pad(samples, (0, self.length - len(samples)))

        stride = mel.hop_length if self.predicted else 1
        # The data loader seeds `random` for each example.
        start = stride * random.randint(0, (len(samples) - self.length) // stride)
        left_padding = mel.padding[0]
        context_start = start - left_padding
        context_end = context_start + self.length + mel.n_fft - mel.hop_length
        overhang = (max(0, -context_start), max(0, context_end - len(samples)))
        available = samples[max(0, context_start) : context_end]
        context = torch.from_numpy(np.pad(available, overhang, mode="reflect"))

        example = {
            "id": clip.utterance.id,
            "audio": context[left_padding : left_padding + self.length],
            "context": context,
        }
        if self.whole_length:
            example["whole"] = torch.tensor(recording[: self.whole_length])
        if self.predicted:
            predicted_mel = self.predicted[clip]
            example["mel"] = self._crop_mel(predicted_mel, start, self.length)
            if self.whole_length:
                example["whole_mel"] = self._crop_mel(predicted_mel, 0, len(example["whole"]))
        if self.extras:
            example.update(self.extras())
        return example

    def _crop_mel(self, mel: np.ndarray, start: int, length: int) -> torch.Tensor:
        """Return the frames that cover `length` samples from `start`, padded with silence."""
        config = self.recordings.mel
        first_frame = start // config.hop_length
        count = math.ceil(length / config.hop_length)
        frames = torch.tensor(mel[:, first_frame : first_frame + count])
        return torch.nn.functional.pad(frames, (0, count - frames.shape[1]), value=config.silence)


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    """Stack the crops. Ids and whole utterances stay in lists, so that nothing is padded."""
    batch: dict[str, Any] = {}
    for key in examples[0]:
        values = [example[key] for example in examples]
        batch[key] = values if key in _UNSTACKED_KEYS else torch.stack(values)
    return batch


class VocoderData(DatasetsModule):
    """The data module of a vocoder or a codec: random crops of `data.segment_length` samples.

    A batch has `id`, a list, and `audio`, (batch, samples). In validation and test it also has
    `whole`, a list of the utterances up to `data.max_evaluation_seconds`.

    Args:
        recordings: The prepared corpus.
        config: The `data` section.
        seed: Determines the order of the examples and the positions of the crops.
        predicted: A voice's mels to train on, in place of the recordings' own.
        extras: Returns more tensors for each training example. Random draws that are made here,
            and not in the network, do not depend on how a step is divided into batches.
    """

    def __init__(
        self,
        recordings: Recordings,
        config: DataConfig,
        seed: int,
        predicted: PredictedMels | None = None,
        *,
        extras: Extras | None = None,
    ) -> None:
        self._split = recordings.split
        make_dataset = partial(
            CropDataset, recordings, length=config.segment_length, predicted=predicted
        )
        whole_length = round(config.max_evaluation_seconds * recordings.mel.sample_rate)
        self._make_evaluation_dataset = partial(make_dataset, whole_length=whole_length)
        super().__init__(
            make_dataset(self._split.train, extras=extras),
            self._make_evaluation_dataset(self._split.validation),
            self._make_evaluation_dataset(self._split.test),
            collate_fn=collate,
            seed=seed,
            split=self._split,
            **config.loader_settings,
        )

    def sample_batch(self, count: int) -> dict[str, Any] | None:
        """Return up to `count` whole utterances for `VocoderTask.sample`, or None for none."""
        if not count:
            return None
        batch = collate(sample_examples(self._split, count, self._make_evaluation_dataset))
        return {key: batch[key] for key in ("id", "whole", "whole_mel") if key in batch}
