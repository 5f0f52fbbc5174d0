"""Kokoro, with its published voices and export to kokoro-onnx."""

from lt_tts.artifacts.models import register_model_format
from lt_tts.artifacts.registry import register_task
from lt_tts.models.kokoro.importer import KOKORO_FORMAT
from lt_tts.models.kokoro.network import Kokoro

__all__ = ["Kokoro"]

register_task("kokoro_cloning", "lt_tts.models.kokoro.cloning.setup.set_up")
register_model_format(KOKORO_FORMAT)
