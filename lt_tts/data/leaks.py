"""Moved to `lt_tts.data.split`."""

from lt_tts.data.split import own_test_ids  # noqa: F401  # MOVED
