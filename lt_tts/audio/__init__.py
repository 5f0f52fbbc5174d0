"""Audio features."""

from lt_tts.audio.mel import MelTransform
from lt_tts.audio.mel_config import MelConfig

__all__ = ["MelConfig", "MelTransform"]
