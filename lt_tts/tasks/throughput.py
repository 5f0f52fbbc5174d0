"""This module only forwards to `lt_tts.tasks.base`."""  # MOVED

from lt_tts.tasks.base import count_frames_and_seconds as frames_and_seconds  # noqa: F401  # MOVED
