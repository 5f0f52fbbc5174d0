"""Using a trained model. Nothing here imports Lightning, Hydra or wandb."""

from lt_tts.inference.loading import load
from lt_tts.inference.vocoder import Vocoder

__all__ = ["Vocoder", "load"]
