"""Recognizing stereo with one channel inverted, as a miswired cable or adapter records it."""

from collections.abc import Iterable

import numpy as np

# The average is unusable below this ratio of its power to the mean power of the channels. The ratio
# is 1 for equal channels, 0.5 for unrelated ones, and 0 for opposite ones.
_MIN_POWER_RATIO = 0.2


def find_channel_to_keep(blocks: Iterable[np.ndarray]) -> int | None:
    """Return the louder of two channels that cancel each other, or None if they can be averaged.

    Args:
        blocks: The recording, in blocks of shape (frames, 2).
    """
    products = np.zeros((2, 2))
    for block in blocks:
        channels = np.ascontiguousarray(block.T, np.float64)
        channels -= channels.mean(axis=1, keepdims=True)  # An offset is not sound.
        products += channels @ channels.T
    power_of_average = products.sum() / 4
    if power_of_average >= _MIN_POWER_RATIO * products.trace() / 2:
        return None
    return int(products.diagonal().argmax())
