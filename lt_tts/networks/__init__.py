"""Plain `nn.Module`s. A file placed under this package is found and registered by itself."""

import pkgutil
from importlib import import_module

from lt_tts.artifacts.registry import register_network
from lt_tts.networks.acoustic.base import AcousticNetwork, Reconstruction
from lt_tts.networks.discriminators.melgan import MelGANDiscriminator
from lt_tts.networks.vocoders.base import Generator
from lt_tts.networks.vocoders.melgan import MelGANGenerator
from lt_tts.networks.voice import Speech, VoiceNetwork

__all__ = ["AcousticNetwork", "Generator", "MelGANDiscriminator", "MelGANGenerator"]
__all__ += ["Reconstruction", "Speech", "VoiceNetwork", "register_network"]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
