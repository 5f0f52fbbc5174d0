"""Moved to lt_tts.audio.decoders."""

from lt_tts.audio.decoders import is_truncated  # noqa: F401  # MOVED
