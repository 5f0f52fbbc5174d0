"""Making sure that every rank has read the same corpus."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from lt_tts.errors import UserError


class SameCorpus(Callback):
    """Each rank reads it alone. With a stale copy on one machine, the splits would overlap."""

    def __init__(self, identity: Mapping[str, Any]) -> None:
        self._identity = dict(identity)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        is_same = trainer.strategy.broadcast(self._identity) == self._identity
        if not trainer.strategy.reduce_boolean_decision(is_same, all=True):
            raise UserError(
                "The processes of this run have read different corpora. Give every machine the "
                "same files at data.path, and leave them alone while the run starts."
            )
