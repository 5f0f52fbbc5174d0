"""The data module of a task whose datasets can only be iterated."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from lt_tts.data.datamodules import DatasetsModule
from lt_tts.errors import UserError

#: A validation or test stream is kept in memory, and may have this many examples.
MAX_HELD_OUT_EXAMPLES = 10_000


class StreamsModule(DatasetsModule):
    """A `DatasetsModule` in which any of the datasets may be an `IterableDataset`.

    Args:
        train: The training dataset. A stream must do its own shuffling.
        validation: The validation dataset, if there is one. A stream is read into memory.
        test: The test dataset, if there is one. A stream is read into memory.
        settings: The other arguments of `DatasetsModule`.
    """

    def __init__(
        self, train: Any, validation: Any = None, test: Any = None, **settings: Any
    ) -> None:
        self._stream = train if isinstance(train, IterableDataset) else None
        super().__init__(
            train if self._stream is None else None,
            _read_held_out("validation", validation),
            _read_held_out("test", test),
            **settings,
        )

    def train_dataloader(self) -> Any:
        """Return a loader of the training examples, in the order of their stream."""
        if self._stream is None:
            return super().train_dataloader()
        assert self.trainer is not None
        if self.trainer.world_size > 1:
            raise UserError(
                "data.train is an IterableDataset, so every device could get the same examples. "
                "Use a dataset with __len__ and __getitem__, or a LightningDataModule that gives "
                "each rank its own, equally long stream."
            )
        device_type = self.trainer.strategy.root_device.type
        num_workers = self._num_workers
        if num_workers is None:
            # A second worker would repeat the examples of a stream that does not split itself.
            num_workers = 0 if device_type == "cpu" else 1
        loader = DataLoader(
            self._stream,
            batch_size=self.batch_size,
            num_workers=num_workers,
            collate_fn=self._collate,
            pin_memory=device_type == "cuda",
        )
        if hasattr(self._stream, "set_epoch"):
            return _EpochSettingLoader(loader)
        return loader

    def sample_batch(self, count: int) -> Any:
        """Collate the first `count` validation examples, or training examples if there are none."""
        if count and self._stream is not None and not len(self.validation):
            return self._collate(list(islice(self._stream, count)))
        return super().sample_batch(count)


class _EpochSettingLoader:
    """Lets Lightning tell a stream the epoch, which it otherwise tells only a loader's sampler.

    Hugging Face's streams need this to shuffle each epoch differently.
    """

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self.dataset = loader.dataset
        self.sampler = loader.dataset

    def __iter__(self) -> Iterator[Any]:
        return iter(self._loader)


def _read_held_out(split: str, dataset: Any) -> Any:
    if not isinstance(dataset, IterableDataset):
        return dataset
    examples = list(islice(dataset, MAX_HELD_OUT_EXAMPLES + 1))
    if len(examples) > MAX_HELD_OUT_EXAMPLES:
        raise UserError(
            f"data.{split} is a stream of more than {MAX_HELD_OUT_EXAMPLES:,} examples. Shorten "
            "it, or use a dataset with __len__ and __getitem__."
        )
    return examples
