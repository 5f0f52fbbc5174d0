"""Measuring recordings, and finding the faults that a voice would learn from them."""

from lt_tts.quality.accepted import ACCEPTED_FILE, read_accepted
from lt_tts.quality.faults import HARMFUL_KINDS, Fault, find_faults
from lt_tts.quality.measurements import Measurements
from lt_tts.quality.meter import Meter

__all__ = [
    "ACCEPTED_FILE",
    "HARMFUL_KINDS",
    "Fault",
    "Measurements",
    "Meter",
    "find_faults",
    "read_accepted",
]
