"""Speech training on PyTorch Lightning. docs/formats.md says which names are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lt_tts.errors import UserError
from lt_tts.runtime import limit_spinning

if TYPE_CHECKING:
    from lt_tts.engine import GANModule, Seq2SeqModule
    from lt_tts.inference import load
    from lt_tts.tasks import ClassifierTask
    from lt_tts.training.api import build, train

__all__ = ["ClassifierTask", "GANModule", "Seq2SeqModule", "UserError", "build", "load", "train"]

# Imported on first use, so that inference never pays for Lightning.
_HOMES = dict.fromkeys(("GANModule", "Seq2SeqModule"), "engine") | {"ClassifierTask": "tasks"}
_HOMES |= dict.fromkeys(("build", "train"), "training.api") | {"load": "inference"}

limit_spinning()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lt_tts' has no attribute {name!r}")
    return getattr(import_module(f"lt_tts.{_HOMES[name]}"), name)
