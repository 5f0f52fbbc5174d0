"""Vocos, and a small variant for CPUs."""

from lt_tts.artifacts.vocoder_importers import register_vocoder_importer
from lt_tts.models.vocos.generator import VocosGenerator
from lt_tts.models.vocos.importer import IMPORTER
from lt_tts.models.vocos.refined import RefinedVocosGenerator

__all__ = ["RefinedVocosGenerator", "VocosGenerator"]

register_vocoder_importer(IMPORTER)
