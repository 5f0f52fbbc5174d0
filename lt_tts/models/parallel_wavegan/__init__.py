"""Parallel WaveGAN."""

from lt_tts.artifacts.vocoder_importers import register_vocoder_importer
from lt_tts.models.parallel_wavegan.discriminator import DilatedDiscriminator
from lt_tts.models.parallel_wavegan.generator import ParallelWaveGANGenerator
from lt_tts.models.parallel_wavegan.importer import IMPORTER

__all__ = ["DilatedDiscriminator", "ParallelWaveGANGenerator"]

register_vocoder_importer(IMPORTER)
