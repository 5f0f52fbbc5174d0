"""Fine-tuning Whisper, with LoRA or in full."""

from lt_tts.artifacts.registry import register_task
from lt_tts.models.whisper.network import WhisperNetwork

__all__ = ["WhisperNetwork"]

register_task("whisper", "lt_tts.models.whisper.setup.set_up")
