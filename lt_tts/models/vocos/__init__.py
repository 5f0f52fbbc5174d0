"""Vocos, and a small variant for CPUs."""

from lt_tts.models.vocos.generator import VocosGenerator
from lt_tts.models.vocos.refined import RefinedVocosGenerator

__all__ = ["RefinedVocosGenerator", "VocosGenerator"]
