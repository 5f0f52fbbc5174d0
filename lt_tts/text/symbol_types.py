"""Moved to lt_tts.text.symbols."""

from lt_tts.text.symbols import MUTE, PAUSE, SOUND, is_sound, symbol_types_of  # noqa: F401  # MOVED
