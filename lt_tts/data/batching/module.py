"""Moved to `lt_tts.data.datamodules`."""

from lt_tts.data.datamodules import DatasetsModule  # noqa: F401  # MOVED
