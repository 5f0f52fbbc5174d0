"""Moved to `lt_tts.data.cache.features`."""

from lt_tts.data.cache.features import tokenize_all  # noqa: F401  # MOVED
