"""A small convolutional text-to-mel model for CPUs."""

from lt_tts.models.conv_voice.network import ConvVoice

__all__ = ["ConvVoice"]
