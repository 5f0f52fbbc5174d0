"""Load, use, import and export trained models. Nothing here imports Lightning, Hydra or wandb."""

from lt_tts.inference.classifier import Classifier
from lt_tts.inference.loading import load
from lt_tts.inference.recognizer import Recognizer
from lt_tts.inference.vocoder import Vocoder
from lt_tts.inference.voice import Voice

__all__ = ["Classifier", "Recognizer", "Vocoder", "Voice", "load"]
