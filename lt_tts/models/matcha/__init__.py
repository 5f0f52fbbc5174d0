"""Matcha-TTS."""

from lt_tts.models.matcha.network import Matcha

__all__ = ["Matcha"]
