"""The clips of a prepared corpus, as arrays, and the reader of their audio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lt_tts.data.cache.audio import AudioPreprocessing, Clip
from lt_tts.data.cache.store import digest_arrays, digest_iterable
from lt_tts.data.parts.base import Part, hash_text
from lt_tts.data.parts.utterances import Selection, Utterances

#: In shards, a speaker's identity is drawn from this many clips: those whose ids hash lowest.
MAX_SHARDED_REFERENCES = 1000

_MAX_UNCUT_SECONDS = 40
_PIECE_SECONDS = 10
# The value of `Clips.pieces` for a whole recording.
_WHOLE = -1


@dataclass(frozen=True, eq=False)
class Clips(Sequence[Clip]):
    """A read-only sequence of clips that takes 20 bytes for each, and builds a `Clip` on request.

    Args:
        utterances: The utterance that each clip is, or is a piece of.
        lengths: The number of samples in each clip, (clips,).
        pieces: The number of each clip among the pieces of its recording, or -1, (clips,).
        rate: The sample rate.
    """

    utterances: Utterances
    lengths: np.ndarray
    pieces: np.ndarray
    rate: int

    @classmethod
    def from_utterances(cls, utterances: Utterances, rate: int) -> "Clips":
        """Return a clip for each utterance, whose audio its part must have loaded."""
        lengths = utterances.gather(lambda part: part.lengths).astype(np.int64, copy=False)
        return cls(utterances, lengths, np.full(len(utterances), _WHOLE, np.int32), rate)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self.take(index))
        part, row = self.utterances.locate(index)
        utterance = part[row]
        start = 0
        if self.pieces[index] != _WHOLE:
            second = int(self.pieces[index]) * _PIECE_SECONDS
            utterance = replace(utterance, id=f"{utterance.id}@{second}")
            start = second * self.rate
        return Clip(utterance, start, int(self.lengths[index]), int(part.checksums[row]), row)

    def take(self, selection: Selection) -> "Clips":
        """Return some of the clips."""
        utterances = self.utterances.take(selection)
        return Clips(utterances, self.lengths[selection], self.pieces[selection], self.rate)

    def join(self, other: "Clips") -> "Clips":
        """Return these clips, followed by others of the same corpus."""
        numbers = np.concatenate([self.utterances.numbers, other.utterances.numbers])
        return Clips(
            Utterances(self.utterances.parts, numbers),
            np.concatenate([self.lengths, other.lengths]),
            np.concatenate([self.pieces, other.pieces]),
            self.rate,
        )

    @property
    def corpora(self) -> np.ndarray:
        """The position in `data.path` of each clip's corpus, (clips,)."""
        return self.utterances.corpora

    @property
    def checksums(self) -> np.ndarray:
        """The checksum of each clip's source audio, (clips,)."""
        return self.utterances.gather(lambda part: part.checksums)

    @property
    def audio_keys(self) -> np.ndarray:
        """A number for each clip, (clips,), which only copies of the same audio share."""
        return self.checksums + np.maximum(self.pieces, 0).astype(np.uint64)

    @property
    def has_shards(self) -> bool:
        """Whether a part of the corpus is read in place."""
        return any(part.is_read_in_place for part in self.utterances.parts)

    def hash_ids(self) -> np.ndarray:
        """Return the hash of each clip's id, (clips,)."""
        hashes = self.utterances.hashes("id")
        for index in np.flatnonzero(self.pieces != _WHOLE):
            hashes[index] = hash_text(self[index].utterance.id)
        return hashes

    def cut_long(self) -> "Clips":
        """Cut the long clips into pieces.

        Without this, an hour of audio would be sampled as often as one sentence, and could end up
        in the validation split as a whole.
        """
        is_long = self.lengths > _MAX_UNCUT_SECONDS * self.rate
        if not is_long.any():
            return self
        # A remainder of up to half a piece joins the last piece.
        size = _PIECE_SECONDS * self.rate
        counts = np.where(is_long, (self.lengths - size // 2 + size - 1) // size, 1)
        sources = np.repeat(np.arange(len(self)), counts)
        pieces = np.arange(len(sources)) - (np.cumsum(counts) - counts)[sources]
        is_last = pieces == counts[sources] - 1
        lengths = np.where(is_last, self.lengths[sources] - pieces * size, size)
        pieces = np.where(is_long[sources], pieces, _WHOLE).astype(np.int32)
        return Clips(self.utterances.take(sources), lengths, pieces, self.rate)

    def fingerprint(self) -> str:
        """Return a digest of the clips' ids, audio and order. Checkpoints store it."""
        if self.has_shards:  # Building millions of clips would slow down every start.
            return digest_arrays(self.utterances.hashes("id"), self.checksums, self.pieces)
        return digest_iterable((clip.utterance.id, f"{clip.checksum:016x}") for clip in self)


@dataclass(frozen=True)
class CorpusAudio:
    """The audio of a corpus. `audio[clip]` is a float32 array, (samples,), which is read-only.

    Reading a clip of a shard raises `BadSampleError` if its audio turns out to be unusable.

    Args:
        parts: The entries of `data.path`.
        preprocessing: What is done to the audio.
        folder: The cache folder for what depends on the whole corpus.
    """

    parts: Sequence[Part]
    preprocessing: AudioPreprocessing
    folder: Path

    @property
    def settings(self) -> str:
        """A key for the preprocessing. It and a clip's checksum determine the samples."""
        return self.preprocessing.key

    def __getitem__(self, clip: Clip) -> np.ndarray:
        return self.parts[clip.utterance.corpus].read(clip)
