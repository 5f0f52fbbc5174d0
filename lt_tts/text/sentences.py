"""Moved to lt_tts.text.prose."""

from lt_tts.text.prose import sentences  # noqa: F401  # MOVED
