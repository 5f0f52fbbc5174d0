"""Moved to lt_tts.engine.module_state."""

from lt_tts.engine.module_state import modes_kept  # noqa: F401  # MOVED
