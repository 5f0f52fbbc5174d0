"""Moved to lt_tts.audio.writing."""

from lt_tts.audio.writing import as_pcm, encode  # noqa: F401  # MOVED
