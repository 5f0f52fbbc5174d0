"""Reading and writing audio, and computing features such as mel spectrograms and pitch."""

from typing import TYPE_CHECKING

from lt_tts.audio.mel_config import MelConfig
from lt_tts.runtime import import_on_use

if TYPE_CHECKING:
    from lt_tts.audio.mel import MelTransform
    from lt_tts.audio.stft import STFT

__all__ = ["STFT", "MelConfig", "MelTransform"]

# Imported on first use, so that `lt-tts check` does not import torch.
__getattr__ = import_on_use(__name__, MelTransform="mel", STFT="stft")
