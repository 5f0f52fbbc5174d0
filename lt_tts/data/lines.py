"""The utterances of one split of a voice's corpus, with their tokens and speakers."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lt_tts.audio import MelConfig
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.packed import Packed
from lt_tts.data.cache.tokens import Tokens
from lt_tts.data.clips import Clips
from lt_tts.data.parts.utterances import Selection


@dataclass(frozen=True, slots=True)
class Line:
    """An utterance that is ready for training a voice.

    Args:
        clip: The utterance and the location of its audio.
        tokens: Its tokens, one character each, without any that the symbol table lacks.
        speaker: The index of its speaker in `VoiceCorpus.speakers`.
        frames: The number of mel frames.
        durations: If `data.durations` is set, the number of frames for the start symbol, each token
            and the end symbol, (tokens + 2,).
    """

    clip: Clip
    tokens: str
    speaker: int
    frames: int
    durations: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Lines(Sequence[Line]):
    """A read-only sequence that builds a `Line` only on request.

    Args:
        clips: The clip of each line.
        speakers: The index of each line's speaker, (lines,).
        tokens: The tokens of the corpus.
        known_symbols: The symbols to keep.
        mel: The mel settings, which define the frames.
        durations: If `data.durations` is set, the durations of each line as int32 bytes.
    """

    clips: Clips
    speakers: np.ndarray
    tokens: Tokens
    known_symbols: Set[str]
    mel: MelConfig
    durations: Packed[bytes] | None

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self.take(index))
        clip = self.clips[index]
        tokens = "".join(filter(self.known_symbols.__contains__, self.tokens[clip].tokens))
        durations = np.frombuffer(self.durations[index], np.int32) if self.durations else None
        speaker = int(self.speakers[index])
        return Line(clip, tokens, speaker, self.mel.frames_in(clip.length), durations)

    def take(self, selection: Selection) -> "Lines":
        """Return some of the lines."""
        return replace(
            self,
            clips=self.clips.take(selection),
            speakers=self.speakers[selection],
            durations=self.durations.take(selection) if self.durations else None,
        )

    @property
    def lengths(self) -> np.ndarray:
        """The number of samples in each line, (lines,)."""
        return self.clips.lengths

    @property
    def frames(self) -> np.ndarray:
        """The number of mel frames in each line, (lines,)."""
        return count_frames(self.clips, self.mel)

    @property
    def corpora(self) -> np.ndarray:
        """The position in `data.path` of each line's corpus, (lines,)."""
        return self.clips.corpora


def count_frames(clips: Clips, mel: MelConfig) -> np.ndarray:
    """Return the number of mel frames in each clip, (clips,)."""
    lengths: Any = clips.lengths  # The arithmetic for one length holds for an array too.
    return np.asarray(mel.frames_in(lengths), np.int32)
