"""Moved to lt_tts.engine.media."""

from lt_tts.engine.media import publish_media  # noqa: F401  # MOVED
