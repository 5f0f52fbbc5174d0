"""HiFi-GAN."""

from lt_tts.artifacts.vocoder_importers import register_vocoder_importer
from lt_tts.models.hifigan.discriminator import HiFiGANScaleDiscriminator
from lt_tts.models.hifigan.generator import HiFiGANGenerator
from lt_tts.models.hifigan.importer import IMPORTER

__all__ = ["HiFiGANGenerator", "HiFiGANScaleDiscriminator"]

register_vocoder_importer(IMPORTER)
