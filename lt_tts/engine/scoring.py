"""Moved to lt_tts.engine.report."""

from lt_tts.engine.report import higher_is_better  # noqa: F401  # MOVED
