"""The Lightning data modules that turn datasets and corpora into batches."""

import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import IterableDataset, default_collate

from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.features import Mels, cache_mels
from lt_tts.data.clips import Clips
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.split import Split
from lt_tts.data.utterance import Utterance
from lt_tts.engine.corpora import Corpora
from lt_tts.engine.loaders import (
    Collate,
    EvaluationLoader,
    StepLoader,
    check_weights,
    read_examples,
)
from lt_tts.engine.samplers import Lengths
from lt_tts.errors import UserError, require_whole
from lt_tts.runtime import count_cores

#: A function that returns the target fields of an utterance's example, such as its labels.
Targets = Callable[[Utterance], dict[str, Any]]

_CALIBRATION_CLIPS = 256

log = logging.getLogger(__name__)


class DatasetsModule(LightningDataModule):
    """A data module whose loaders resume exactly and divide the examples evenly among devices.

    Args:
        train: The training dataset. Every dataset must be map-style.
        validation: The validation dataset, if there is one.
        test: The test dataset, if there is one.
        batch_size: The training batch size on each device.
        validation_batch_size: The batch size for validation and test. The default is `batch_size`.
        num_workers: The number of processes that load training batches. The default is 0 on a CPU,
            and 2 on an accelerator.
        decodes_audio: Whether reading an example decodes audio, as with shards. The default number
            of workers is then what the cores allow: from 1 to 2 on a CPU, and 1 to 8 otherwise.
        collate_fn: Combines a list of examples into a batch.
        seed: The seed for the order of the training examples.
        max_left_out: Training stops once a larger share of a corpus has raised `BadSampleError`.
        split: An object with the sequences `train`, `validation` and `test`, which hold the clip or
            the line of each example. It tells the corpora of a mixture apart.
        corpus_names: The name of each corpus. With `split`, each is also validated on its own.
        weights: The relative number of training examples to draw from each corpus.
    """

    def __init__(
        self,
        train: Any,
        validation: Any = None,
        test: Any = None,
        *,
        batch_size: int = 16,
        validation_batch_size: int | None = None,
        num_workers: int | None = None,
        decodes_audio: bool = False,
        collate_fn: Collate = default_collate,
        seed: int = 0,
        max_left_out: float = 0.1,
        split: Any = None,
        corpus_names: Sequence[str] = (),
        weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.train = _require_map_style(train)
        self.validation = _require_map_style(validation)
        self.test = _require_map_style(test)
        require_whole("batch_size", batch_size)
        self.batch_size = batch_size
        self._batch_sizes = dict.fromkeys(
            ("validation", "test"), validation_batch_size or batch_size
        )
        self._num_workers = num_workers
        self._decodes_audio = decodes_audio
        self._collate = collate_fn
        self._seed = seed
        self._max_left_out = max_left_out
        self._corpora: dict[str, Corpora] = {}
        if split is not None and len(corpus_names) > 1:
            for name in ("train", "validation", "test"):
                positions = _find_corpora(getattr(split, name))
                if positions is not None:
                    self._corpora[name] = Corpora(corpus_names, positions)
        # The weight of a single corpus has no effect.
        self._weights = weights if len(corpus_names) != 1 else None
        if self._weights is not None:
            if "train" not in self._corpora:
                raise UserError(
                    "data.weights needs the corpus of each example. In the task's spec, pass "
                    "split=recordings.split and **config.loader_settings to DatasetsModule."
                )
            check_weights(self._weights, self._corpora["train"])
        # A subclass sets these to batch training examples of similar length together.
        self._lengths: Lengths | None = None
        self._max_padded_length: int | None = None

    def train_dataloader(self) -> StepLoader:
        """Return the loader of shuffled training batches."""
        assert self.trainer is not None
        return StepLoader(
            self.train,
            self.trainer,
            batch_size=self.batch_size,
            seed=self._seed,
            num_workers=self._choose_num_workers(self.trainer),
            collate_fn=self._collate,
            lengths=self._lengths,
            max_padded_length=self._max_padded_length,
            corpora=self._corpora.get("train"),
            weights=self._weights,
            max_left_out=self._max_left_out,
        )

    def val_dataloader(self) -> EvaluationLoader:
        """Return a loader that yields each validation example once."""
        return self._build_evaluation_loader("validation", self._collate)

    def test_dataloader(self) -> EvaluationLoader:
        """Return a loader that yields each test example once."""
        return self._build_evaluation_loader("test", self._collate)

    def predict_dataloader(self) -> EvaluationLoader:
        """Return a loader of the test examples, or of the validation examples if there are none."""
        split = "test" if len(self.test) else "validation"
        return self._build_evaluation_loader(split, self._collate_for_sampling)

    def sample_batch(self, count: int) -> Any:
        """Collate the first `count` validation examples, or training examples if there are none."""
        if not count:
            return None
        dataset = self.validation if len(self.validation) else self.train
        return self._collate(read_examples(dataset, count))

    def _choose_num_workers(self, trainer: Trainer) -> int:
        if self._num_workers is not None:
            return self._num_workers
        # On a CPU, workers take cores away from the networks.
        is_cpu = trainer.strategy.root_device.type == "cpu"
        if not self._decodes_audio:
            return 0 if is_cpu else 2
        spare_cores = count_cores() // trainer.num_devices - 1
        return max(1, min(spare_cores, 2 if is_cpu else 8))

    def _collate_for_sampling(self, examples: list[Any]) -> Any:
        """Collate examples into the batch that the task's `sample` method expects."""
        return self._collate(examples)

    def _build_evaluation_loader(self, split: str, collate_fn: Collate) -> EvaluationLoader:
        assert self.trainer is not None
        return EvaluationLoader(
            getattr(self, split),
            self.trainer,
            batch_size=self._batch_sizes[split],
            collate_fn=collate_fn,
            corpora=self._corpora.get(split),
        )


class UtteranceData(DatasetsModule):
    """Base class for data modules that put whole utterances of similar length in padded batches.

    Args:
        split: An object with the sequences `train`, `validation` and `test`. The subclass's
            `examples` method turns each of them into a dataset.
        config: The `data` section of the config.
        seed: The seed for the order of the training examples.
    """

    def __init__(self, split: Any, config: DataConfig, seed: int) -> None:
        validation = sorted(split.validation, key=self.count_frames)
        test = sorted(split.test, key=self.count_frames)
        super().__init__(
            self.examples(split.train),
            self.examples(validation),
            self.examples(test),
            collate_fn=collate,
            seed=seed,
            split=SimpleNamespace(train=split.train, validation=validation, test=test),
            **config.loader_settings,
        )
        self._lengths = self.count_all_frames(split.train)
        self._max_padded_length = config.batch_frames
        for name, lines in (("validation", validation), ("test", test)):
            if lines and config.batch_frames:
                max_batch_size = max(1, config.batch_frames // self.count_frames(lines[-1]))
                self._batch_sizes[name] = min(self._batch_sizes[name], max_batch_size)

    def examples(self, lines: Sequence[Any]) -> Any:
        """Return a map-style dataset with one example for each of `lines`."""
        raise NotImplementedError

    def count_frames(self, line: Any) -> int:
        """Return the length of an utterance, in frames."""
        raise NotImplementedError

    def count_all_frames(self, lines: Any) -> np.ndarray:
        """Return `count_frames` of each line. Override it to avoid a loop over a large corpus."""
        return np.fromiter(map(self.count_frames, lines), np.int32, len(lines))


@dataclass(frozen=True)
class MelExamples:
    """A dataset of mel spectrograms and their targets.

    A collated batch has `id` (a list), `mel` (batch, frames, bins), `frames` (batch,), and the
    fields that `targets` returns.

    Args:
        clips: The clips of one split.
        mels: The cached spectrograms of those clips.
        targets: Returns the target fields of an utterance.
        crop_frames: If it is set, longer spectrograms are randomly cropped to this length.
    """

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
            # The loader seeds the global generator, so the crops are reproducible.
            start = random.randint(0, len(mel) - self.crop_frames)
            mel = mel[start : start + self.crop_frames]
        example = {"id": clip.utterance.id, "mel": torch.tensor(mel), "frames": len(mel)}
        return example | self.targets(clip.utterance)


class RecognitionData(UtteranceData):
    """The data module of recognizers and classifiers, whose examples are `MelExamples`.

    Args:
        recordings: The cached audio and the mel settings.
        split: The clips to use, which may be fewer than those of `recordings.split`.
        targets: Returns the target fields of an utterance.
        config: The `data` section of the config.
        seed: The seed for the order of the training examples.
    """

    def __init__(
        self, recordings: Recordings, split: Split, targets: Targets, config: DataConfig, seed: int
    ) -> None:
        self._mel = recordings.mel
        self._targets = targets
        self._split = split
        self._mels = cache_mels(recordings.audio, recordings.clips, recordings.mel)
        super().__init__(split, config, seed)
        if config.crop_seconds is not None:
            crop_frames = round(config.crop_seconds * self._mel.sample_rate / self._mel.hop_length)
            self.train = MelExamples(split.train, self._mels, targets, crop_frames)
            self._lengths = np.minimum(self.count_all_frames(split.train), crop_frames)
        if config.trim_db is not None or config.loudness is not None:
            log.warning(
                "data.trim_db and data.loudness change only the corpus. At inference, this model "
                "receives unprocessed recordings, and may do worse than its validation suggests."
            )

    def examples(self, lines: Sequence[Clip]) -> MelExamples:
        """Return a dataset of the uncropped spectrograms of some clips."""
        return MelExamples(lines, self._mels, self._targets)

    def count_frames(self, line: Clip) -> int:
        """Return the number of frames that cover every sample of a clip."""
        return self._count_covering_frames(line.length)

    def count_all_frames(self, lines: Clips) -> np.ndarray:
        return self._count_covering_frames(lines.lengths).astype(np.int32)

    def _count_covering_frames(self, samples: Any) -> Any:
        hop_length = self._mel.hop_length
        frames = (samples + hop_length - 1) // hop_length
        return frames + 1 if self._mel.centered else frames

    def sample_batch(self, count: int) -> dict[str, Any] | None:
        """Collate `count` examples, as chosen by `sample_examples`."""
        if not count:
            return None
        return collate(sample_examples(self._split, count, self.examples))

    def calibration_frames(self) -> torch.Tensor:
        """Return a sample of training frames, (frames, bins), for calibrating a network."""
        # The split is ordered by the hashes of the ids, so its first clips are a random sample.
        clips = self._split.train[:_CALIBRATION_CLIPS]
        return torch.cat([torch.tensor(self._mels[clip]) for clip in clips])


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    """Batch examples: pad tensors with zeros, stack numbers, and keep strings in a list."""
    batch: dict[str, Any] = {}
    for key, first in examples[0].items():
        values = [example[key] for example in examples]
        if torch.is_tensor(first):
            batch[key] = pad_sequence(values, batch_first=True)
        elif isinstance(first, str):
            batch[key] = values
        else:
            batch[key] = torch.tensor(values)
    return batch


def sample_examples(
    split: Any, count: int, build_dataset: Callable[[list[Any]], Any]
) -> list[dict[str, Any]]:
    """Return `count` validation examples to log samples for.

    If there are too few, training examples fill the rest, and their ids start with `train_`.
    """
    lines = [*split.validation[:count], *split.train[:count]][:count]
    examples = list(build_dataset(lines))
    for example in examples[len(split.validation) :]:
        example["id"] = f"train_{example['id']}"
    return examples


def _find_corpora(items: Any) -> np.ndarray | None:
    """Return the position in `data.path` of each item's corpus, or None if the items do not say.

    They are clips, lines, or dicts with the key `corpus`.
    """
    if hasattr(items, "corpora"):
        return items.corpora
    positions = np.zeros(len(items), np.int32)
    for index, item in enumerate(items):
        clip = getattr(item, "clip", item)
        if isinstance(clip, Clip):
            positions[index] = clip.utterance.corpus
        elif isinstance(item, dict) and "corpus" in item:
            positions[index] = item["corpus"]
        else:
            return None
    return positions


def _require_map_style(dataset: Any) -> Any:
    """Return a dataset after checking that it is map-style. None becomes an empty dataset."""
    if dataset is None:
        return ()
    if isinstance(dataset, IterableDataset | dict | str) or not hasattr(dataset, "__len__"):
        raise UserError("Each dataset needs a _target_ whose class has __len__ and __getitem__.")
    return dataset
