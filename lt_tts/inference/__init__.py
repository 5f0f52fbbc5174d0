"""Load, use, import and export trained models. Nothing here imports Lightning, Hydra or wandb."""

from typing import TYPE_CHECKING

from lt_tts.runtime import import_on_use

if TYPE_CHECKING:
    from lt_tts.inference.classifier import Classifier
    from lt_tts.inference.codec import Codec
    from lt_tts.inference.loading import load
    from lt_tts.inference.recognizer import Recognizer
    from lt_tts.inference.vocoder import Vocoder
    from lt_tts.inference.voice import Voice

__all__ = ["Classifier", "Codec", "Recognizer", "Vocoder", "Voice", "load"]

# A voice that has a runtime of its own speaks without importing torch.
__getattr__ = import_on_use(
    __name__,
    Classifier="classifier",
    Codec="codec",
    Recognizer="recognizer",
    Vocoder="vocoder",
    Voice="voice",
    load="loading",
)
