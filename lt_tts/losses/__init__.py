"""Losses, as one value per example."""

from lt_tts.losses.transducer import transducer_loss

__all__ = ["transducer_loss"]
