"""Moved to lt_tts.engine.module_state."""

from lt_tts.engine.module_state import Snapshot  # noqa: F401  # MOVED
