"""Moved to `lt_tts.data.checks`."""

# isort: skip_file
from lt_tts.data.checks import DEFAULT_MAX_SECONDS  # noqa: F401  # MOVED
from lt_tts.data.checks import drop_repeated_ids  # noqa: F401  # MOVED
from lt_tts.data.checks import list_problems  # noqa: F401  # MOVED
from lt_tts.data.checks import require_enough  # noqa: F401  # MOVED
