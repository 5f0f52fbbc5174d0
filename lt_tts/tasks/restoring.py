"""This module only forwards to `lt_tts.tasks.base`."""  # MOVED

from lt_tts.tasks.base import RestorableTask  # noqa: F401  # MOVED
from lt_tts.tasks.base import build_saved_network as saved_network  # noqa: F401  # MOVED
