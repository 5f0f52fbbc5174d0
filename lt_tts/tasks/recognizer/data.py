"""A corpus made ready to train a recogniser: its transcripts and their alphabet."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch

from lt_tts.audio.mel_config import MelConfig, for_recognition
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.cache.tokens import tokenize_all
from lt_tts.data.config import DataConfig
from lt_tts.data.recordings import Recordings
from lt_tts.data.transcripts import check_languages, choose_tokenizer, required_texts
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.errors import UserError, abridged
from lt_tts.text.alphabet import Alphabet, plain_words
from lt_tts.text.symbols import name_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TranscriptTargets:
    """Collated, `labels` is (batch, labels), `label_lengths` is (batch,) and `text` is a list."""

    alphabet: Alphabet
    transcripts: dict[str, str]

    def __call__(self, utterance: Utterance) -> dict[str, Any]:
        text = self.transcripts[utterance.id]
        labels = torch.tensor(self.alphabet.encode(text), dtype=torch.long)
        return {"text": text, "labels": labels, "label_lengths": len(labels)}


class RecognizerCorpus:
    """The alphabet comes from the training split. It is also an `UtteranceFilter`."""

    needs_text = True

    def __init__(
        self, config: DataConfig, inherited_mel: MelConfig | None, earlier: Alphabet | None
    ) -> None:
        if (config.text or {}).get("phonemes"):
            raise UserError("A recogniser writes characters. Leave out data.text.phonemes.")
        self._config, self._earlier = config, earlier
        self._transcripts: dict[str, str] = {}
        self.recordings = Recordings.prepare(config, inherited_mel, self, for_recognition)
        split = self.recordings.split
        # A short corpus may lack symbols that the model being fine-tuned can already write.
        known = earlier.symbols[1:] if earlier else []
        self.alphabet = Alphabet.of(self._tokenizer, chain(self._said(split.train), known))
        if config._resumed_text:  # a corrected reading must not change the rows of a trained table
            self.alphabet = Alphabet(self._tokenizer, config._resumed_text["symbols"])
        self.targets = TranscriptTargets(self.alphabet, self._transcripts)
        symbols = self.alphabet.symbols[1:]
        log.info("%d symbols: %r.", len(symbols), "".join(symbols[:100]))
        held_out = Alphabet.of(self._tokenizer, self._said([*split.validation, *split.test]))
        if unknown := sorted(set(held_out.symbols) - set(self.alphabet.symbols)):
            log.warning(
                "Training lacks these symbols, so they count as errors in validation and test: %s.",
                abridged(map(name_of, unknown)),
            )

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        texts = required_texts(corpus, "a recogniser")
        self._tokenizer = choose_tokenizer(
            self._config, texts, self._earlier.tokenizer if self._earlier else None
        )
        check_languages(self._config, corpus, self._tokenizer)

    def faults(self, corpus: Corpus, clips: Sequence[Clip], audio: CachedAudio) -> dict[Clip, str]:
        texts = [utterance.text or "" for utterance in corpus.utterances]
        tokenized = tokenize_all(texts, self._tokenizer, audio.path.parent)
        for each, (normalized, _) in zip(corpus.utterances, tokenized, strict=True):
            self._transcripts[each.id] = plain_words(normalized)
        return {}

    def _said(self, clips: Sequence[Clip]) -> list[str]:
        return [self._transcripts[clip.utterance.id] for clip in clips]
