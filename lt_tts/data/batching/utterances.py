"""Whole utterances of similar length, in padded batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from lt_tts.data.batching.module import DatasetsModule
from lt_tts.data.config import DataConfig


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
