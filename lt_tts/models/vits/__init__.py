"""VITS, with import from and export to Piper."""

from lt_tts.artifacts.models import register_model_format
from lt_tts.artifacts.registry import register_task
from lt_tts.models.vits.discriminator import VitsScaleDiscriminator
from lt_tts.models.vits.network import Vits
from lt_tts.models.vits.piper.importer import PIPER_FORMAT

__all__ = ["Vits", "VitsScaleDiscriminator"]

register_task("vits", "lt_tts.models.vits.setup.set_up")
register_task("adaptation", "lt_tts.models.vits.adaptation.task.set_up")
register_model_format(PIPER_FORMAT)
