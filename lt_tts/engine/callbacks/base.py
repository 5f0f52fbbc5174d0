"""The engine's view of the module that Lightning hands to a callback."""

from lightning.pytorch import LightningModule

from lt_tts.engine.module import EngineModule
from lt_tts.errors import UserError


def as_engine(module: LightningModule) -> EngineModule:
    if not isinstance(module, EngineModule):
        raise UserError("lt_tts's callbacks need a GANModule or a Seq2SeqModule.")
    return module
