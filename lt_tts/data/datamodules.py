"""Lightning data modules that turn examples into batches."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from random import randint
from typing import Any

import torch
from lightning.pytorch import LightningDataModule
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import IterableDataset, default_collate

from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.features import Mels, cache_mels
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.split import Split
from lt_tts.data.utterance import Utterance
from lt_tts.engine.loaders import Collate, EvaluationLoader, StepLoader, read_examples
from lt_tts.errors import UserError, require_whole


class DatasetsModule(LightningDataModule):
    """Loaders over map-style datasets. docs/extending.md describes the arguments."""

    def __init__(
        self,
        train: Any,
        validation: Any = None,
        test: Any = None,
        *,
        batch_size: int = 16,
        validation_batch_size: int | None = None,
        num_workers: int | None = None,
        collate_fn: Collate = default_collate,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.train, self.validation, self.test = (
            _map_style(each) for each in (train, validation, test)
        )
        require_whole("batch_size", batch_size)
        self.batch_size, self._collate, self._seed = batch_size, collate_fn, seed
        self._batch_sizes = dict.fromkeys(
            ("validation", "test"), validation_batch_size or batch_size
        )
        self._num_workers = num_workers
        self._lengths: Sequence[int] | None = None
        self._max_padded_length: int | None = None

    def train_dataloader(self) -> StepLoader:
        assert self.trainer is not None
        # On a CPU, workers would only take cores from the networks.
        usual = 0 if self.trainer.strategy.root_device.type == "cpu" else 2
        return StepLoader(
            self.train,
            self.trainer,
            batch_size=self.batch_size,
            seed=self._seed,
            num_workers=usual if self._num_workers is None else self._num_workers,
            collate_fn=self._collate,
            lengths=self._lengths,
            max_padded_length=self._max_padded_length,
        )

    def val_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader("validation")

    def test_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader("test")

    def predict_dataloader(self) -> EvaluationLoader:
        """The test examples, or the validation examples if there are none."""
        assert self.trainer is not None
        split = "test" if len(self.test) else "validation"
        dataset, size = getattr(self, split), self._batch_sizes[split]
        return EvaluationLoader(dataset, self.trainer, batch_size=size, collate_fn=self._to_sample)

    def _to_sample(self, examples: list[Any]) -> Any:
        """Collate `examples` as the task's `sample` takes them."""
        return self._collate(examples)

    def sample_batch(self, count: int) -> Any:
        """The first `count` validation examples, or training examples if there are none."""
        dataset = self.validation if len(self.validation) else self.train
        return self._collate(read_examples(dataset, count)) if count else None

    def _evaluation_loader(self, split: str) -> EvaluationLoader:
        assert self.trainer is not None
        dataset, size = getattr(self, split), self._batch_sizes[split]
        return EvaluationLoader(dataset, self.trainer, batch_size=size, collate_fn=self._collate)


def _map_style(dataset: Any) -> Any:
    if dataset is None:
        return ()
    if isinstance(dataset, IterableDataset | dict | str) or not hasattr(dataset, "__len__"):
        raise UserError("Each dataset needs a _target_ whose class has __len__ and __getitem__.")
    return dataset


# Whole utterances of similar length, in padded batches.


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    """Tensors are padded with zeros, numbers become a tensor, and strings stay a list."""
    batch: dict[str, Any] = {key: [example[key] for example in examples] for key in examples[0]}
    for key, values in batch.items():
        if torch.is_tensor(values[0]):
            batch[key] = pad_sequence(values, batch_first=True)
        elif not isinstance(values[0], str):
            batch[key] = torch.tensor(values)
    return batch


class UtteranceData(DatasetsModule):
    """`split` has `train`, `validation` and `test`, whose entries `examples` makes a dataset of."""

    def __init__(self, split: Any, config: DataConfig, seed: int) -> None:
        held_out = [sorted(lines, key=self.frames_of) for lines in (split.validation, split.test)]
        datasets = map(self.examples, (split.train, *held_out))
        super().__init__(*datasets, collate_fn=collate, seed=seed, **config.loader_settings)
        self._lengths = list(map(self.frames_of, split.train))
        self._max_padded_length = config.batch_frames
        for name, lines in zip(self._batch_sizes, held_out, strict=True):
            if lines and config.batch_frames:
                fitting = max(1, config.batch_frames // self.frames_of(lines[-1]))
                self._batch_sizes[name] = min(self._batch_sizes[name], fitting)

    def examples(self, lines: Sequence[Any]) -> Any:
        raise NotImplementedError

    def frames_of(self, line: Any) -> int:
        raise NotImplementedError


def sample_examples(split: Any, count: int, examples: Any) -> list[dict[str, Any]]:
    """Validation examples, made up to `count` with training ones, whose ids then say so."""
    rows = list(examples([*split.validation[:count], *split.train[:count]][:count]))
    for row in rows[len(split.validation) :]:
        row["id"] = f"train_{row['id']}"
    return rows


# Batches for a recogniser or a classifier: each recording's mels, with its targets.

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
