"""Speech training on PyTorch Lightning.

The public names are those in `__all__` here and in `lt_tts.engine`, `lt_tts.audio`,
`lt_tts.inference`, `lt_tts.losses`, `lt_tts.metrics` and `lt_tts.networks`. Everything else is
internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lt_tts.errors import UserError

if TYPE_CHECKING:
    from lt_tts.engine import GANModule, Seq2SeqModule
    from lt_tts.inference import load
    from lt_tts.tasks.classifier import ClassifierTask

__all__ = ["ClassifierTask", "GANModule", "Seq2SeqModule", "UserError", "load"]

# Imported on first use, so that inference never pays for Lightning.
_HOMES = {
    "ClassifierTask": "tasks.classifier",
    "GANModule": "engine",
    "Seq2SeqModule": "engine",
    "load": "inference",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lt_tts' has no attribute {name!r}")
    return getattr(import_module(f"lt_tts.{_HOMES[name]}"), name)
