"""Moved to `lt_tts.data.datamodules`."""

from lt_tts.data.datamodules import RecognitionData  # noqa: F401  # MOVED
