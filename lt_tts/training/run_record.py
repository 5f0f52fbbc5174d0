"""Ties a run to its config and data."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from lt_tts.artifacts.checkpoint import HEADER
from lt_tts.errors import UserError


class RunRecord(Callback):
    """Adds `entries` to each checkpoint, and checks that all ranks have read the same corpus."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = entries

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        is_same = trainer.strategy.broadcast(self._entries["corpus"]) == self._entries["corpus"]
        if not trainer.strategy.reduce_boolean_decision(is_same, all=True):
            raise UserError(
                "The processes of this run have read different corpora. Give every machine the "
                "same files at data.path, and leave them alone while the run starts."
            )

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        checkpoint.setdefault(HEADER, {}).update(self._entries)
        for key in ("hyper_parameters", "datamodule_hyper_parameters"):
            if key in checkpoint:
                # `save_hyperparameters` also takes networks, which would make the file unreadable.
                checkpoint[key] = {k: v for k, v in checkpoint[key].items() if _is_plain(v)}


def _is_plain(value: object) -> bool:
    """Whether `torch.load(weights_only=True)` reads `value`."""
    if isinstance(value, dict) and type(value) is dict:
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str, Tensor)
