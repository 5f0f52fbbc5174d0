"""Moved to lt_tts.engine.module_state."""

from lt_tts.engine.module_state import frozen, named_parameters  # noqa: F401  # MOVED
