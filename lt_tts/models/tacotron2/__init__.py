"""Tacotron 2."""

from lt_tts.models.tacotron2.network import Tacotron2

__all__ = ["Tacotron2"]
