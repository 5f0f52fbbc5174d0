"""FastSpeech and FastSpeech 2."""

from lt_tts.models.fastspeech.network import FastSpeech

__all__ = ["FastSpeech"]
