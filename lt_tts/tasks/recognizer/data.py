"""The corpus of a recognizer: its recordings, its transcripts and their alphabet."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import torch

from lt_tts.audio.mel_config import MelConfig, recognition_mel_config
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.tokens import cache_tokens
from lt_tts.data.clips import Clips, CorpusAudio
from lt_tts.data.config import DataConfig
from lt_tts.data.language_choice import LanguageChoice
from lt_tts.data.recordings import Recordings
from lt_tts.data.transcripts import choose_reading, require_texts
from lt_tts.data.utterance import Corpus, Utterance
from lt_tts.errors import UserError, format_list
from lt_tts.text.alphabet import BLANK, Alphabet, plain_words
from lt_tts.text.symbols import describe_symbol

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TranscriptTargets:
    """Returns an utterance's targets, which `RecognitionData` adds to its example.

    In a collated batch, `labels` has the shape (batch, labels), `label_lengths` has the shape
    (batch,), and `text` is a list.

    Args:
        alphabet: Converts text to labels.
        languages: The language by whose rules each transcript is normalized.
    """

    alphabet: Alphabet
    languages: LanguageChoice

    def __call__(self, utterance: Utterance) -> dict[str, Any]:
        text = self.alphabet.transcript(utterance.text or "", self.languages[utterance])
        labels = torch.tensor(self.alphabet.encode(text), dtype=torch.long)
        return {"text": text, "labels": labels, "label_lengths": len(labels)}


class RecognizerCorpus:
    """A corpus prepared for training a recognizer. The alphabet comes from the training split.

    It implements `UtteranceFilter`, through which `Recordings.prepare` hands it the transcripts.

    Args:
        config: The run's data settings.
        inherited_mel: The mel settings of the model that is fine-tuned, if there is one.
        base_alphabet: The alphabet of that model.
    """

    needs_text = True

    def __init__(
        self, config: DataConfig, inherited_mel: MelConfig | None, base_alphabet: Alphabet | None
    ) -> None:
        if config.text.phonemes:
            raise UserError("A recognizer writes characters. Leave out data.text.phonemes.")
        self._config = config
        self._base_alphabet = base_alphabet
        self.recordings = Recordings.prepare(config, inherited_mel, self, recognition_mel_config)
        self.alphabet = self._build_alphabet()
        if self._languages.is_multilingual:
            self.alphabet = replace(self.alphabet, languages=self._languages.languages)
        self.targets = TranscriptTargets(self.alphabet, self._languages)

        characters = self.alphabet.symbols[1:]  # The first symbol is the blank.
        log.info("%d symbols: %r.", len(characters), "".join(characters[:100]))
        self._warn_about_unknown_symbols()

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Choose the tokenizer for the corpus, before its audio is decoded."""
        require_texts(corpus, "a recognizer")
        base = self._base_alphabet
        self._tokenizer, self._languages = choose_reading(
            self._config, corpus, base.tokenizer if base else None, base.to_header() if base else {}
        )

    def find_errors(self, corpus: Corpus, clips: Clips, audio: CorpusAudio) -> dict[Clip, str]:
        """Normalize the transcripts. A recognizer rejects no clip, so the result is empty."""
        self._tokens = cache_tokens(clips, self._tokenizer, self._languages.codes, plain_words)
        return {}

    def identity(self) -> dict[str, dict[str, Any]]:
        """Return the fingerprints of each split's audio, texts and languages, for a checkpoint."""
        identity = self.recordings.identity(lambda utterance: utterance.text)
        self._languages.add_to_identity(identity, self.recordings.split)
        return identity

    def _build_alphabet(self) -> Alphabet:
        # Text normalization may have changed since a resumed run began, and that must not change
        # the rows of its trained tables.
        if self._config._resumed_text:
            return Alphabet(self._tokenizer, self._config._resumed_text["symbols"])
        symbols = set(self._tokens.find_characters(self.recordings.split.train).tokens)
        # A small corpus may lack symbols that the base model can already write.
        if self._base_alphabet:
            symbols.update(*map(self._tokenizer.tokenize, self._base_alphabet.symbols[1:]))
        return Alphabet(self._tokenizer, [BLANK, *sorted(symbols)])

    def _warn_about_unknown_symbols(self) -> None:
        split = self.recordings.split
        held_out_texts = (
            self._tokens[clip].normalized for clip in split.validation.join(split.test)
        )
        held_out_symbols = Alphabet.from_transcripts(self._tokenizer, held_out_texts).symbols
        unknown = sorted(set(held_out_symbols) - set(self.alphabet.symbols))
        if unknown:
            log.warning(
                "Training lacks these symbols, so they count as errors in validation and test: %s.",
                format_list(map(describe_symbol, unknown)),
            )
