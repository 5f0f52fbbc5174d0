"""Deleted: padding to a few lengths saved neither time nor memory. Remove the callers."""

from torch import Tensor


def at_usual_length(x: Tensor) -> Tensor:  # MOVED
    """Return `x` unchanged."""
    return x
