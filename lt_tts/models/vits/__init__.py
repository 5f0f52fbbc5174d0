"""VITS, with import from and export to Piper."""

from typing import TYPE_CHECKING

from lt_tts.artifacts.models import register_model_format
from lt_tts.artifacts.registry import register_task
from lt_tts.artifacts.runtimes import VoiceRuntime, register_runtime
from lt_tts.models.vits.constants import CONTROL_SPECS
from lt_tts.models.vits.piper.importer import PIPER_FORMAT
from lt_tts.runtime import import_on_use

if TYPE_CHECKING:
    from lt_tts.models.vits.discriminator import VitsScaleDiscriminator
    from lt_tts.models.vits.network import Vits

__all__ = ["Vits", "VitsScaleDiscriminator"]

# This family has a runtime, so importing it must not import torch.
__getattr__ = import_on_use(__name__, Vits="network", VitsScaleDiscriminator="discriminator")

register_task("vits", "lt_tts.models.vits.setup.set_up")
register_task("adaptation", "lt_tts.models.vits.adaptation.task.set_up")
register_model_format(PIPER_FORMAT)
register_runtime(
    "vits", VoiceRuntime("lt_tts.models.vits.runtime.synthesizer.VitsSynthesizer", CONTROL_SPECS)
)
