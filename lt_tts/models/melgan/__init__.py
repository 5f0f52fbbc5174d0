"""MelGAN and Multi-band MelGAN."""

from lt_tts.models.melgan.discriminator import MelGANDiscriminator
from lt_tts.models.melgan.generator import MelGANGenerator, MultiBandMelGANGenerator

__all__ = ["MelGANDiscriminator", "MelGANGenerator", "MultiBandMelGANGenerator"]
