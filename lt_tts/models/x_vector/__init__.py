"""An x-vector classifier."""

from lt_tts.models.x_vector.network import XVector

__all__ = ["XVector"]
