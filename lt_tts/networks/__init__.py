"""The base classes through which lt_tts uses a network, whichever model it is."""

from lt_tts.artifacts.registry import register_network
from lt_tts.networks.acoustic import AcousticNetwork, Reconstruction
from lt_tts.networks.generator import Generator
from lt_tts.networks.voice import Speech, VoiceNetwork

__all__ = [
    "AcousticNetwork",
    "Generator",
    "Reconstruction",
    "Speech",
    "VoiceNetwork",
    "register_network",
]
