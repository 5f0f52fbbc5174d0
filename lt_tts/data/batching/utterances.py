"""Moved to `lt_tts.data.datamodules`."""

# isort: skip_file
from lt_tts.data.datamodules import UtteranceData  # noqa: F401  # MOVED
from lt_tts.data.datamodules import collate  # noqa: F401  # MOVED
from lt_tts.data.datamodules import sample_examples  # noqa: F401  # MOVED
