"""Running out of memory, explained: how large the batch was, and what to lower."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from lt_tts.errors import UserError

# Only CUDA's allocator has an exception of its own.
_SYMPTOMS = re.compile(
    r"out of memory|can't allocate memory|Cannot allocate memory|not enough memory|bad_alloc"
    r"|_ALLOC_FAILED|DataLoader worker .* killed by signal: (Killed|Bus error)|shared memory"
)
_AMOUNT = re.compile(r"[Tt]ried to allocate ([\d.]+ \w+)")


class OutOfMemory(UserError):
    """Unlike most errors, it may strike one rank alone."""


class MemoryWatch(Callback):
    """Knows which batch the networks are working on."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self._batch: Any = None
        self._when, self._is_training = "before the first step", True

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, *_: Any
    ) -> None:
        self._batch = batch
        self._when, self._is_training = f"in step {trainer.global_step + 1}", True

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, *_: Any
    ) -> None:
        self._batch, self._is_training = batch, False
        self._when = f"while scoring step {trainer.global_step}"

    def on_test_batch_start(self, *arguments: Any) -> None:
        self.on_validation_batch_start(*arguments)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._batch, self._is_training = None, True
        self._when = f"after step {trainer.global_step}"

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            is_named = isinstance(error, MemoryError | torch.OutOfMemoryError)
            if not is_named and not _SYMPTOMS.search(str(error)):
                raise
            asked = f" (asking for {found[1]})" if (found := _AMOUNT.search(str(error))) else ""
            raise OutOfMemory(
                f"Out of memory {self._when}{asked}, with {self._size()}.\n{self._advice(error)} "
                "Saved checkpoints are intact, and the command resumes from them."
            ) from error

    def _size(self) -> str:
        if not isinstance(self._batch, Mapping):
            return f"data.batch_size={self._data.get('batch_size')}"
        tensors = {name: value for name, value in self._batch.items() if torch.is_tensor(value)}
        name = max(tensors, key=lambda name: tensors[name].numel())
        shape = " x ".join(map(str, tensors[name].shape))
        return f"a batch of {len(tensors[name])} on each device ({name}: {shape})"

    def _advice(self, error: Exception) -> str:
        def setting(*keys: str) -> str:
            given = (key for key in keys if self._data.get(key) is not None)
            return " or ".join(f"data.{key} (now {self._data[key]})" for key in given)

        if re.search("worker|shared memory", str(error)):
            return f"Set data.num_workers=0, enlarge /dev/shm, or lower {setting('batch_size')}."
        whole_utterances = "batch_frames" in self._data
        if not self._is_training:
            longest = "max_seconds" if whole_utterances else "max_evaluation_seconds"
            return f"Lower {setting('validation_batch_size', longest)}."
        advice = f"Lower {setting('batch_frames', 'batch_size', 'segment_length', 'crop_seconds')}"
        if whole_utterances and not self._data["batch_frames"]:
            advice += ", or bound long batches with data.batch_frames"
        return (
            f"{advice}. Half the batch with twice trainer.accumulate_grad_batches takes the same "
            "step; on a GPU, trainer.precision=bf16-mixed saves memory too."
        )
