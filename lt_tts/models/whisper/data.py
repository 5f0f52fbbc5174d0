"""The examples on which Whisper is fine-tuned.

A corpus of short, plainly written clips would teach Whisper to stop after one sentence, and to give
up timestamps, case and punctuation. The examples are built to limit that.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lt_tts.audio.mel_config import MelConfig
from lt_tts.data.cache.audio import Clip
from lt_tts.data.clips import Clips, CorpusAudio
from lt_tts.data.config import DataConfig
from lt_tts.data.transcripts import require_texts
from lt_tts.data.utterance import Corpus, Utterance, sample_texts
from lt_tts.errors import BadSampleError, UserError
from lt_tts.metrics.pretrained import SAMPLE_RATE
from lt_tts.models.whisper.vocabulary import Vocabulary, is_punctuation
from lt_tts.text.english import is_english

#: The mel settings for `Recordings`. Only their rate is used, since Whisper computes its own mels.
MEL = MelConfig(sample_rate=SAMPLE_RATE, n_fft=400, hop_length=160, win_length=400)

_PAUSE_SECONDS = (0.1, 0.6)
# This many clips are drawn in search of others from the same corpus and language.
_MAX_DRAWS = 100


class Languages:
    """The language of each utterance. This is Whisper's `UtteranceFilter`.

    Args:
        config: The `data` section of the config.
        vocabulary: Says which languages the model knows.
    """

    needs_text = True

    def __init__(self, config: DataConfig, vocabulary: Vocabulary) -> None:
        self._config = config
        self._vocabulary = vocabulary
        #: Whisper's codes for the corpus's languages, once `begin` has been called.
        self.codes: list[str] = []

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Check that each utterance has a language, and that the model knows it."""
        require_texts(corpus, "Whisper")
        if mel != MEL:
            raise UserError("Whisper computes its own mels. Leave out data.mel.")
        unlabeled: dict[int, list[str]] = {}
        for utterance in corpus.utterances:
            if utterance.text and not self._config.language_of(utterance):
                unlabeled.setdefault(utterance.corpus, []).append(utterance.text)
        for position, texts in unlabeled.items():
            if self._vocabulary.language_tokens and not is_english(sample_texts(texts)):
                raise UserError(
                    f"Whisper must be told the language of {self._config.corpus_paths[position]}, "
                    "whose text does not look like English. Set data.text.language, such as en "
                    "or de."
                )
        self.codes = sorted({self.get_code(utterance) for utterance in corpus.utterances})

    def find_errors(self, corpus: Corpus, clips: Clips, audio: CorpusAudio) -> dict[Clip, str]:
        """Reject no clip. A transcript that is too long is found when it is tokenized."""
        return {}

    def get_code(self, utterance: Utterance) -> str:
        """Return Whisper's code for the language of an utterance."""
        return self._vocabulary.get_language_code(self._config.language_of(utterance) or "en")


@dataclass(frozen=True, kw_only=True)
class WhisperExamples:
    """A dataset with one window of audio for each clip.

    A collated batch has `features` (batch, bins, frames), `tokens` and `is_target` (batch, tokens),
    `seconds` (batch,), and the lists `id`, `text` and `language`. `capitalized` (batch, tokens) has
    a token that is as right as that of `tokens`, and `is_free` (batch, vocabulary) marks the tokens
    that are neither right nor wrong.

    Args:
        clips: The clips of one split.
        audio: Gives the samples of a clip.
        languages: Gives the language of an utterance.
        vocabulary: The tokenizer.
        feature_extractor: Computes the mels of a window.
        max_tokens: The number of the decoder's positions.
        vocabulary_size: The number of the decoder's logits.
        join_share: The share of the examples in which random other clips follow the clip.
        timestamp_share: The share of the examples that have timestamps around each clip.
    """

    clips: Sequence[Clip]
    audio: CorpusAudio
    languages: Languages
    vocabulary: Vocabulary
    feature_extractor: Any
    max_tokens: int
    vocabulary_size: int
    join_share: float = 0.0
    timestamp_share: float = 0.0

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> dict[str, Any]:
        # The loader seeds the global generator, so the random choices are reproducible.
        clip = self.clips[index]
        code = self.languages.get_code(clip.utterance)
        has_timestamps = random.random() < self.timestamp_share
        prefix = self.vocabulary.start_tokens(code, has_timestamps)
        samples = self.audio[clip]
        targets = self._tokenize(clip, 0, has_timestamps)
        room = self.max_tokens - len(prefix) - len(targets)
        if room < 0:
            raise BadSampleError(
                f"{clip.utterance.where}: the transcript of {clip.utterance.id} has "
                f"{len(targets)} tokens, and Whisper can write {len(targets) + room}. Split it."
            )

        texts = [self._get_text(clip)]
        if random.random() < self.join_share:
            max_length = random.randint(len(samples), self.feature_extractor.n_samples)
            for other in self._draw_similar_clips(clip):
                pause = np.zeros(round(random.uniform(*_PAUSE_SECONDS) * SAMPLE_RATE), np.float32)
                start = len(samples) + len(pause)
                more_targets = self._tokenize(other, start, has_timestamps)
                if start + other.length > max_length or len(more_targets) > room:
                    break
                with suppress(BadSampleError):  # It is counted when it is an example's own clip.
                    samples = np.concatenate([samples, pause, self.audio[other]])
                    targets += more_targets
                    room -= len(more_targets)
                    texts.append(self._get_text(other))

        features = self.feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        tokens = [*prefix, *targets, self.vocabulary.end]
        text = " ".join(texts)
        return {
            "id": clip.utterance.id,
            "text": text,
            "language": code,
            "features": features.input_features[0],
            "seconds": len(samples) / SAMPLE_RATE,
            "tokens": torch.tensor(tokens),
            # Learning the corpus's language token would spoil the detection of other languages.
            "is_target": torch.arange(len(tokens)) >= len(prefix),
            **self._find_alternatives(text, tokens),
        }

    def _get_text(self, clip: Clip) -> str:
        """Return a clip's transcript. Capitals throughout would be spelled in many rare tokens."""
        text = " ".join((clip.utterance.text or "").split())
        if not text.isupper():
            return text
        if self.languages.get_code(clip.utterance) in ("tr", "az"):
            text = text.replace("I", "\u0131").replace("\u0130", "i")
        return text.lower()

    def _tokenize(self, clip: Clip, start: int, has_timestamps: bool) -> list[int]:
        """Return the targets for a clip that begins at the sample `start` of the window."""
        tokens = self.vocabulary.encode(self._get_text(clip))
        if not has_timestamps:
            return tokens
        first = self.vocabulary.timestamp(start / SAMPLE_RATE)
        last = self.vocabulary.timestamp((start + clip.length) / SAMPLE_RATE)
        return [first, *tokens, last]

    def _find_alternatives(self, text: str, tokens: Sequence[int]) -> dict[str, torch.Tensor]:
        """Return the tokens that a transcript without case or punctuation does not rule out."""
        capitalized = self.vocabulary.capitalized_tokens if text.islower() else {}
        is_free = torch.zeros(self.vocabulary_size, dtype=torch.bool)
        if not any(map(is_punctuation, text)):
            is_free[self.vocabulary.punctuation_tokens] = True
        return {
            "capitalized": torch.tensor([capitalized.get(token, token) for token in tokens]),
            "is_free": is_free,
        }

    def _draw_similar_clips(self, clip: Clip) -> Iterator[Clip]:
        """Yield random clips of the same corpus and language."""
        kind = (clip.utterance.corpus, clip.utterance.language)
        for _ in range(_MAX_DRAWS):
            other = self.clips[random.randrange(len(self.clips))]
            if (other.utterance.corpus, other.utterance.language) == kind:
                yield other
