"""Plain `nn.Module`s. A file placed under this package is found and registered by itself."""

import pkgutil
from importlib import import_module

from lt_tts.networks.discriminators.melgan import MelGANDiscriminator
from lt_tts.networks.vocoders.melgan import MelGANGenerator

__all__ = ["MelGANDiscriminator", "MelGANGenerator"]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
