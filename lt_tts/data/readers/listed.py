"""Moved to `lt_tts.data.readers.lists`."""

from lt_tts.data.readers.lists import read_listing  # noqa: F401  # MOVED
