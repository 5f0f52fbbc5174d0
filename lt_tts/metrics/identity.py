"""Identity: how much a voice sounds like a speaker, judged from that speaker's recordings alone.

An utterance's signature says how much each cepstral coefficient varies, and how each pair varies
together. That reflects where the speaker's resonances lie and how they move. Signatures are taken
relative to a neutral one, which is the mean of the speaker's recordings with all frequencies
lowered and raised, as if by larger and smaller speakers.

Identity is the cosine between the voice's mean signature and the speaker's. A mean over a few
sentences still depends on their words, so its length is estimated only from the products of
utterances with different texts. This has two effects: the speaker's own recordings score about 1
however few are scored, and a voice gains nothing from being more regular than the speaker.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from lt_tts.audio.files import Sound
from lt_tts.metrics.cepstra import RATE, build_mel_config, compute_cepstra
from lt_tts.text.alphabet import plain_words

T = TypeVar("T")

#: With fewer texts to compare with, the speaker's own recordings can score below a good clone.
MIN_REFERENCE_TEXTS = 8
#: The number of texts that it takes to tell a voice's traits from the effect of its words.
MIN_SCORED_TEXTS = 2
#: What the score needs, for messages about its absence.
REQUIREMENTS = (
    f"For each speaker, it needs recordings of {MIN_REFERENCE_TEXTS} different texts to compare "
    f"with, and {MIN_SCORED_TEXTS} different texts to score."
)

_REFERENCE_SECONDS = 120
_REFERENCE_CLIPS = 16
_MAX_CLIP_SECONDS = 30
_NEUTRAL_FREQUENCY_SCALES = (0.8, 0.89, 1.12, 1.25)
_MIN_SPEECH_FRAMES = 10
_MIN_CEPSTRAL_DEVIATION = 1e-3


@dataclass(frozen=True)
class Reference:
    """A recording of a speaker.

    Args:
        text: Its transcript.
        sound: Its audio.
    """

    text: str
    sound: Sound


@dataclass(frozen=True)
class Comparison:
    """One utterance, compared with a speaker.

    Args:
        words: Its text, without case and punctuation.
        signature: Its signature, in units of the length of the speaker's, of shape (features,).
        match: How much of the speaker's signature it has. Traits that the speaker lacks do not
            lower this, since one utterance cannot tell them from the effect of its words.
    """

    words: str
    signature: np.ndarray
    match: float


def sample_references(
    items: Sequence[T], read: Callable[[T], Reference | None]
) -> Iterator[Reference]:
    """Read a random sample of a speaker's recordings, which is the same on every call.

    It has two minutes of audio, or more if that takes only a few recordings.

    Args:
        items: One item for each recording that may be used.
        read: Returns an item's recording, or None if it is unusable.
    """
    seconds = 0.0
    count = 0
    for index in np.random.default_rng(0).permutation(len(items)):
        reference = read(items[index])
        if reference is None:
            continue
        yield reference
        seconds += reference.sound.seconds
        count += 1
        if seconds >= _REFERENCE_SECONDS and count >= _REFERENCE_CLIPS:
            return


@dataclass(frozen=True)
class _SpeakerStatistics:
    """The signatures of a speaker's recordings, and the map that gives `Comparison.signature`."""

    texts: list[str]
    signatures: np.ndarray  # (recordings, features), after the map
    neutral: np.ndarray  # (features,)
    scale: np.ndarray  # (features,)


class SpeakerProfile:
    """A speaker's recordings, with which other speech is compared.

    Speech is never compared with a recording of the same text. A recording can therefore be scored
    even if it is one of the references, and a second take has no advantage.

    Args:
        references: Recordings of one speaker, such as those of `sample_references`.
    """

    def __init__(self, references: Iterable[Reference]) -> None:
        self._clips: list[tuple[str, np.ndarray]] = []
        self._lowest_rate = RATE
        for reference in references:
            self._clips.append((plain_words(reference.text), _prepare_samples(reference.sound)))
            self._lowest_rate = min(self._lowest_rate, reference.sound.rate)

    def find_longest_other(self, text: str) -> Sound | None:
        """Return the longest recording that does not say `text`, or None if there is none."""
        words = plain_words(text)
        clips = [samples for clip_words, samples in self._clips if clip_words != words]
        return Sound(max(clips, key=len), RATE) if clips else None

    def compare(self, sound: Sound, text: str) -> Comparison | None:
        """Compare `sound`, which says `text`. Return None if the speaker has too few recordings."""
        speaker = self._statistics
        if speaker is None:
            return None
        words = plain_words(text)
        nothing = np.zeros_like(speaker.neutral)
        if not np.isfinite(sound.samples).all():
            return Comparison(words, nothing, math.nan)
        signature = self._compute_signature(_prepare_samples(sound))
        if signature is None:
            return Comparison(words, nothing, 0.0)

        signature = (signature - speaker.neutral) / speaker.scale
        others = speaker.signatures[[clip_words != words for clip_words in speaker.texts]]
        return Comparison(words, signature, float(signature @ others.mean(axis=0)))

    @cached_property
    def _statistics(self) -> _SpeakerStatistics | None:
        texts = []
        own = []
        shifted = []
        for words, samples in self._clips:
            signature = self._compute_signature(samples)
            if signature is None:
                continue
            texts.append(words)
            own.append(signature)
            for frequency_scale in _NEUTRAL_FREQUENCY_SCALES:
                shifted.append(self._compute_signature(samples, frequency_scale))
        if len(set(texts)) < MIN_REFERENCE_TEXTS:
            return None

        neutral = np.mean([signature for signature in shifted if signature is not None], axis=0)
        # A feature counts for less if it varies with the words. A few recordings estimate that
        # poorly, so each variance is averaged with the mean of all.
        variances = np.var(own, axis=0)
        deviations = np.sqrt((variances + variances.mean()) / 2 + 1e-12)
        signatures = (np.array(own) - neutral) / deviations
        squared_length = _estimate_squared_length(signatures, texts)
        if squared_length <= 0:  # The recordings have nothing in common.
            return None
        length = math.sqrt(squared_length)
        return _SpeakerStatistics(texts, signatures / length, neutral, deviations * length)

    def _compute_signature(
        self, samples: np.ndarray, frequency_scale: float = 1.0
    ) -> np.ndarray | None:
        """Return the cepstra's correlations and log deviations, or None if there is no speech."""
        config = build_mel_config(self._lowest_rate, frequency_scale)
        cepstra, is_speech = compute_cepstra(samples, config)
        frames = cepstra[is_speech]
        deviations = frames.std(axis=0)
        if len(frames) < _MIN_SPEECH_FRAMES or deviations.min() < _MIN_CEPSTRAL_DEVIATION:
            return None
        correlations = np.corrcoef(frames.T)[np.triu_indices(len(deviations), 1)]
        return np.concatenate([correlations, np.log(deviations)])


class IdentityScores:
    """Collects the utterances of one voice, whose identity depends on all of them together."""

    def __init__(self) -> None:
        self._by_speaker: dict[Hashable, dict[str, Comparison]] = defaultdict(dict)

    def add(self, utterance_id: str, speaker: Hashable, comparison: Comparison) -> None:
        """Add an utterance that was compared with `speaker`."""
        self._by_speaker[speaker][utterance_id] = comparison

    def compute(self) -> dict[str, float]:
        """Return a score for each utterance, by id. Their mean is the voice's identity.

        The utterances of a speaker who has only one text are omitted.
        """
        scores = {}
        for comparisons in self._by_speaker.values():
            texts = [comparison.words for comparison in comparisons.values()]
            if len(set(texts)) < MIN_SCORED_TEXTS:
                continue
            signatures = np.array([comparison.signature for comparison in comparisons.values()])
            # A shorter signature than the speaker's is not scaled up: half of it scores a half.
            length = math.sqrt(max(1.0, _estimate_squared_length(signatures, texts)))
            for utterance_id, comparison in comparisons.items():
                scores[utterance_id] = comparison.match / length
        return scores


def _estimate_squared_length(signatures: np.ndarray, texts: Sequence[str]) -> float:
    """Return the mean product of two of `signatures`, (utterances, features), of different texts.

    Unlike the squared length of their mean, this does not grow with what differs between them.
    """
    sums_by_text: dict[str, np.ndarray] = {}
    for text, signature in zip(texts, signatures, strict=True):
        sums_by_text[text] = sums_by_text.get(text, 0) + signature
    all_products = np.square(signatures.sum(axis=0)).sum()
    same_text_products = np.square(list(sums_by_text.values())).sum()
    num_pairs = len(texts) ** 2 - sum(count**2 for count in Counter(texts).values())
    return float((all_products - same_text_products) / num_pairs)


def _prepare_samples(sound: Sound) -> np.ndarray:
    return Sound(sound.samples[: _MAX_CLIP_SECONDS * sound.rate], sound.rate).at_rate(RATE)
