"""HiFi-GAN."""

from lt_tts.models.hifigan.discriminator import HiFiGANScaleDiscriminator
from lt_tts.models.hifigan.generator import HiFiGANGenerator

__all__ = ["HiFiGANGenerator", "HiFiGANScaleDiscriminator"]
