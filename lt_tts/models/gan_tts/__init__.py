"""GAN-TTS."""

from lt_tts.models.gan_tts.discriminator import RandomWindowDiscriminator
from lt_tts.models.gan_tts.generator import GANTTSGenerator

__all__ = ["GANTTSGenerator", "RandomWindowDiscriminator"]
