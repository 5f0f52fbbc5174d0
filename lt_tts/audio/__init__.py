"""Reading and writing audio, and computing features such as mel spectrograms and pitch."""

from typing import TYPE_CHECKING, Any

from lt_tts.audio.mel_config import MelConfig

if TYPE_CHECKING:
    from lt_tts.audio.mel import MelTransform

__all__ = ["MelConfig", "MelTransform"]


def __getattr__(name: str) -> Any:
    """Import `MelTransform` on first use, so that `lt-tts check` does not import torch."""
    if name != "MelTransform":
        raise AttributeError(f"module 'lt_tts.audio' has no attribute {name!r}")
    from lt_tts.audio.mel import MelTransform

    return MelTransform
