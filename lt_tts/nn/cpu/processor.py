"""Moved to switch.py and lt_tts.nn.shift_convolution."""

from lt_tts.nn.shift_convolution import is_compiled_training  # noqa: F401  # MOVED
