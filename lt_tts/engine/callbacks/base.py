"""Moved to lt_tts.engine.module."""

from lt_tts.engine.module import as_engine  # noqa: F401  # MOVED
