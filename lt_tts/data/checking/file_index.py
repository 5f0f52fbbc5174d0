"""Moved to `lt_tts.data.cache.file_index`."""

from lt_tts.data.cache.file_index import index_files  # noqa: F401  # MOVED
