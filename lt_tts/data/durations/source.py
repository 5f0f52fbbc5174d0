"""The interface that every source of durations implements."""

from collections.abc import Callable, Sequence

import numpy as np

from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.tokens import Tokens
from lt_tts.data.clips import CorpusAudio

#: For each clip, a source returns the number of frames of the start symbol, each token and the end
#: symbol, (tokens + 2,). For a clip that it cannot align, it returns a message instead.
DurationSource = Callable[[Sequence[Clip], CorpusAudio, Tokens], list[np.ndarray | str]]
