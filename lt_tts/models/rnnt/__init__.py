"""A streaming RNN-Transducer."""

from lt_tts.models.rnnt.network import Transducer

__all__ = ["Transducer"]
