"""The interface that every source of durations implements."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from lt_tts.data.cache.audio import CachedAudio, Clip


class Texts(Protocol):
    """The normalized text and the tokens of each utterance, by id."""

    normalized: dict[str, str]
    tokens: dict[str, str]


#: For each clip, a source returns the number of frames of the start symbol, each token and the end
#: symbol, (tokens + 2,). For a clip that it cannot align, it returns a message instead.
DurationSource = Callable[[Sequence[Clip], CachedAudio, Texts], list[np.ndarray | str]]
