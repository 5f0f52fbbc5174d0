"""Whole utterances of similar length, in padded batches."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import torch
from lightning.pytorch import LightningDataModule
from torch.nn.utils.rnn import pad_sequence

from lt_tts.data.config import DataConfig
from lt_tts.engine import EvaluationLoader, StepLoader

Line = TypeVar("Line")


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    """Tensors are padded with zeros, numbers become a tensor, and strings stay a list."""
    batch: dict[str, Any] = {key: [example[key] for example in examples] for key in examples[0]}
    for key, values in batch.items():
        if torch.is_tensor(values[0]):
            batch[key] = pad_sequence(values, batch_first=True)
        elif not isinstance(values[0], str):
            batch[key] = torch.tensor(values)
    return batch


class UtteranceData(LightningDataModule, Generic[Line]):
    def __init__(
        self,
        train: Sequence[Line],
        validation: Sequence[Line],
        test: Sequence[Line],
        config: DataConfig,
        seed: int,
    ) -> None:
        super().__init__()
        self.train, self.validation, self.test = train, validation, test
        self._config, self._seed = config, seed

    def examples(self, lines: Sequence[Line]) -> Any:
        raise NotImplementedError

    def frames_of(self, line: Line) -> int:
        raise NotImplementedError

    def train_dataloader(self) -> StepLoader:
        return self._step_loader(self.examples(self.train), list(map(self.frames_of, self.train)))

    def val_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader(self.validation)

    def test_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader(self.test)

    def _step_loader(self, examples: Any, lengths: Sequence[int] | None) -> StepLoader:
        assert self.trainer is not None
        return StepLoader(
            examples,
            self.trainer,
            batch_size=self._config.batch_size,
            seed=self._seed,
            num_workers=self._config.workers_on(self.trainer.strategy.root_device.type),
            collate_fn=collate,
            lengths=lengths,
            max_padded_length=self._config.batch_frames,
        )

    def _evaluation_loader(self, lines: Sequence[Line]) -> EvaluationLoader:
        assert self.trainer is not None
        size = self._config.validation_batch_size
        if lines and self._config.batch_frames:
            size = min(size, max(1, self._config.batch_frames // max(map(self.frames_of, lines))))
        examples = self.examples(sorted(lines, key=self.frames_of))
        return EvaluationLoader(examples, self.trainer, batch_size=size, collate_fn=collate)
