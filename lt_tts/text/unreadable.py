"""Moved to lt_tts.text.phonemes."""

from lt_tts.text.phonemes import (  # noqa: F401  # MOVED
    LOSSY_TONES,
    is_unreadable,
    reads_latin_as_english,
    script_of,
)
