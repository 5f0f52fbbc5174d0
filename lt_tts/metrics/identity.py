"""Identity: how much speech sounds like a speaker, judged from that speaker's recordings alone.

Each moment of the speech is matched with the most similar moment in the speaker's recordings. Any
clear speech finds a fair match there, so the same is done with two decoys: those recordings with
every frequency lowered, and with every frequency raised, as if by a larger and a smaller speaker.
An unrelated voice matches the decoys as well as it matches the speaker. The speaker's lead over the
decoys is divided by the lead that the recordings themselves get, which gives a scale from 0 to 1.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from lt_tts.audio.files import Sound
from lt_tts.metrics.cepstra import RATE, build_mel_config, compute_cepstra
from lt_tts.text.alphabet import plain_words

T = TypeVar("T")

#: The number of different texts that a speaker's recordings must have.
MIN_TEXTS = 4

_REFERENCE_SECONDS = 120
_MAX_CLIP_SECONDS = 30
# The first is the speaker, and the others are the decoys.
_FREQUENCY_SCALES = (1.0, 0.87, 1.15)
# A moment is a frame with those 30 ms before and after it. Every second frame starts one.
_CONTEXT_FRAMES = (-3, 0, 3)
_FRAME_STEP = 2
# This share of the median variance is added before whitening, so that no direction is blown up.
_VARIANCE_FLOOR = 0.01
# Real speakers lead by 0.1 to 0.25. Dividing by much less would only amplify noise.
_MIN_LEAD = 0.02


@dataclass(frozen=True)
class Reference:
    """A recording of a speaker.

    Args:
        text: Its transcript.
        sound: Its audio.
    """

    text: str
    sound: Sound


def sample_references(
    items: Sequence[T], read: Callable[[T], Reference | None]
) -> Iterator[Reference]:
    """Read two minutes of a speaker's recordings, which are the same random ones on every call.

    Args:
        items: One item for each recording that may be used.
        read: Returns an item's recording, or None if it is unusable.
    """
    seconds = 0.0
    for index in np.random.default_rng(0).permutation(len(items)):
        reference = read(items[index])
        if reference is None:
            continue
        yield reference
        seconds += min(reference.sound.seconds, _MAX_CLIP_SECONDS)
        if seconds >= _REFERENCE_SECONDS:
            return


class SpeakerProfile:
    """A speaker's recordings, with which other speech is compared.

    Speech is never compared with a recording of the same text. A recording can therefore be scored
    even if it is one of the references, and a second take has no advantage.

    Args:
        references: Recordings of one speaker, such as those of `sample_references`.
    """

    def __init__(self, references: Iterable[Reference]) -> None:
        self._texts: list[str] = []
        self._clips: list[np.ndarray] = []
        self._lowest_rate = RATE
        for reference in references:
            self._texts.append(plain_words(reference.text))
            self._clips.append(_prepare_samples(reference.sound))
            self._lowest_rate = min(self._lowest_rate, reference.sound.rate)

    def find_longest_other(self, text: str) -> Sound | None:
        """Return the longest recording that does not say `text`, or None if there is none."""
        words = plain_words(text)
        pairs = zip(self._clips, self._texts, strict=True)
        clips = [clip for clip, clip_words in pairs if clip_words != words]
        return Sound(max(clips, key=len), RATE) if clips else None

    def measure_identity(self, sound: Sound, text: str) -> float | None:
        """Return about 0 for an unrelated voice, and about 1 for the speaker. It is not clipped.

        Args:
            sound: The speech to score. Its samples must be finite.
            text: What it says.

        Returns:
            The score, or None if the recordings are too few or too unlike each other to give one.
        """
        if len(set(self._texts)) < MIN_TEXTS or self._own_lead < _MIN_LEAD:
            return None
        moments = self._normalize(self._extract_moments(_prepare_samples(sound)))
        return self._measure_lead(moments, plain_words(text)) / self._own_lead

    @cached_property
    def _own_moments(self) -> list[np.ndarray]:
        return [self._extract_moments(clip) for clip in self._clips]

    @cached_property
    def _whitening(self) -> np.ndarray:
        """The matrix that gives the speaker's cepstra unit variance in every direction."""
        frames = np.concatenate(self._own_moments)[:, _CONTEXT_FRAMES.index(0)]
        variances, directions = np.linalg.eigh(np.cov(frames.T))
        floor = _VARIANCE_FLOOR * np.median(variances) + 1e-6
        return (directions / np.sqrt(variances + floor)).astype(np.float32)

    @cached_property
    def _banks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For the speaker and each decoy, all moments and the index of the clip of each."""
        banks = []
        for scale in _FREQUENCY_SCALES:
            by_clip = self._own_moments
            if scale != 1:
                by_clip = [self._extract_moments(clip, scale) for clip in self._clips]
            clip_indices = np.repeat(np.arange(len(by_clip)), [len(clip) for clip in by_clip])
            banks.append((self._normalize(np.concatenate(by_clip)), clip_indices))
        return banks

    @cached_property
    def _own_lead(self) -> float:
        """The mean lead of the recordings, each of which is matched with the others."""
        leads = [
            self._measure_lead(self._normalize(moments), words)
            for moments, words in zip(self._own_moments, self._texts, strict=True)
        ]
        return float(np.mean(leads))

    def _measure_lead(self, moments: np.ndarray, words: str) -> float:
        """Return the share of the decoys' distance from a perfect match that the speaker closes."""
        has_other_text = np.array([clip_words != words for clip_words in self._texts])
        similarities = []
        for bank, clip_indices in self._banks:
            cosines = moments @ bank[has_other_text[clip_indices]].T
            similarities.append(cosines.max(axis=1).mean())
        speaker = similarities[0]
        decoys = np.mean(similarities[1:])
        return float((speaker - decoys) / max(1 - decoys, 1e-6))

    def _extract_moments(self, samples: np.ndarray, frequency_scale: float = 1.0) -> np.ndarray:
        """Return the cepstra around frames of speech, of shape (moments, context, cepstra)."""
        config = build_mel_config(self._lowest_rate, frequency_scale)
        cepstra, is_speech = compute_cepstra(samples, config)
        centers = np.flatnonzero(is_speech)[::_FRAME_STEP]
        return cepstra[(centers[:, None] + _CONTEXT_FRAMES).clip(0, len(cepstra) - 1)]

    def _normalize(self, moments: np.ndarray) -> np.ndarray:
        """Return whitened unit vectors, of shape (moments, context * cepstra)."""
        vectors = (moments @ self._whitening).reshape(len(moments), -1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)


def _prepare_samples(sound: Sound) -> np.ndarray:
    return Sound(sound.samples[: _MAX_CLIP_SECONDS * sound.rate], sound.rate).at_rate(RATE)
