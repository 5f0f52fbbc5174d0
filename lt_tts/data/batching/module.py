"""Datasets as loaders that resume exactly and divide evenly among devices."""

from collections.abc import Sequence
from typing import Any

from lightning.pytorch import LightningDataModule
from torch.utils.data import IterableDataset, default_collate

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
