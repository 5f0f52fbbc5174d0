"""BigVGAN."""

from lt_tts.models.bigvgan.generator import BigVGANGenerator

__all__ = ["BigVGANGenerator"]
