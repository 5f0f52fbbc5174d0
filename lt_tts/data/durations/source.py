"""What the sources of durations have in common."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from lt_tts.data.cache.audio import CachedAudio, Clip


class Texts(Protocol):
    normalized: dict[str, str]
    tokens: dict[str, str]


# For each clip: frames for its start, each spelled symbol and its end; or why there are none.
DurationSource = Callable[[Sequence[Clip], CachedAudio, Texts], list[np.ndarray | str]]
