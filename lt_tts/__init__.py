"""Speech training on PyTorch Lightning. docs/formats.md says which names are public."""

from typing import TYPE_CHECKING

from lt_tts.errors import UserError
from lt_tts.runtime import import_on_use, limit_spinning

if TYPE_CHECKING:
    from lt_tts.engine import GANModule, Seq2SeqModule
    from lt_tts.inference import load
    from lt_tts.tasks import ClassifierTask
    from lt_tts.training.api import build, train

__all__ = ["ClassifierTask", "GANModule", "Seq2SeqModule", "UserError", "build", "load", "train"]

# Imported on first use, so that inference never pays for Lightning.
__getattr__ = import_on_use(
    __name__,
    ClassifierTask="tasks",
    GANModule="engine",
    Seq2SeqModule="engine",
    build="training.api",
    load="inference",
    train="training.api",
)

limit_spinning()
