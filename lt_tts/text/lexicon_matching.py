"""Moved to lt_tts.text.lexicon."""

from lt_tts.text.lexicon import overridden  # noqa: F401  # MOVED
