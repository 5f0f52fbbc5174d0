"""Moved to `lt_tts.data.durations.textgrids`."""

from lt_tts.data.durations.textgrids import read_textgrid  # noqa: F401  # MOVED
