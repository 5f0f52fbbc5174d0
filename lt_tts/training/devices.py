"""This module only forwards to `lt_tts.training.trainer`."""  # MOVED

from lt_tts.training.trainer import allow_tf32  # noqa: F401  # MOVED
