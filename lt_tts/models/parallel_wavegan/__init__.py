"""Parallel WaveGAN."""

from lt_tts.models.parallel_wavegan.discriminator import DilatedDiscriminator
from lt_tts.models.parallel_wavegan.generator import ParallelWaveGANGenerator

__all__ = ["DilatedDiscriminator", "ParallelWaveGANGenerator"]
