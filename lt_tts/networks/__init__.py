"""The base classes through which lt_tts uses a network, whichever model it is."""

from lt_tts.artifacts.registry import register_network, register_task
from lt_tts.controls import Control
from lt_tts.networks.acoustic import AcousticNetwork, Reconstruction
from lt_tts.networks.codec import CodecNetwork
from lt_tts.networks.export import Exporter, OnnxGraph
from lt_tts.networks.generator import Generator
from lt_tts.networks.lora import with_lora
from lt_tts.networks.recognition import (
    EncoderDecoderNetwork,
    RecognitionNetwork,
    TransducerNetwork,
)
from lt_tts.networks.voice import Speech, VoiceNetwork
from lt_tts.text.frontend import TextFrontend
from lt_tts.text.tokenizer import Tokenizer

__all__ = [
    "AcousticNetwork",
    "CodecNetwork",
    "Control",
    "EncoderDecoderNetwork",
    "Exporter",
    "Generator",
    "OnnxGraph",
    "RecognitionNetwork",
    "Reconstruction",
    "Speech",
    "TextFrontend",
    "Tokenizer",
    "TransducerNetwork",
    "VoiceNetwork",
    "register_network",
    "register_task",
    "with_lora",
]
