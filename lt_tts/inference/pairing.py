"""Moved."""

from lt_tts.inference.vocoder import mel_mismatches  # noqa: F401  # MOVED
