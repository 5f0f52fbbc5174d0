"""Turning a corpus's transcripts into symbols, and finding those that a voice cannot learn."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from lt_tts.audio import MelConfig
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.cache.tokens import tokenize_all
from lt_tts.data.config import DataConfig
from lt_tts.data.durations import DurationSource, open_durations
from lt_tts.data.utterance import Corpus
from lt_tts.errors import UserError, construct
from lt_tts.text.english import is_english
from lt_tts.text.lexicon import read_lexicon
from lt_tts.text.symbol_types import is_sound
from lt_tts.text.tokenizer import Tokenizer

_TEXTS_TO_TELL_THE_LANGUAGE = 2000
_COARSEST_HOP_SECONDS = 0.025

log = logging.getLogger(__name__)


class Transcripts:
    """An `UtteranceFilter`. It keeps what it works out about each usable clip, by id."""

    needs_text = True

    def __init__(self, config: DataConfig, inherited: Tokenizer | None) -> None:
        self._config, self._inherited = config, inherited
        self._source: DurationSource | None = None
        self.normalized: dict[str, str] = {}
        self.tokens: dict[str, str] = {}
        # One for each spelled symbol, and one more at either end.
        self.durations: dict[str, np.ndarray] = {}

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        texts = required_texts(corpus, "a voice")
        self._mel, self.tokenizer = mel, choose_tokenizer(self._config, texts, self._inherited)
        if (hop := mel.hop_length / mel.sample_rate) > _COARSEST_HOP_SECONDS:
            log.warning(
                "Mel frames are %.0f ms apart, which blurs short sounds. A voice is clearer with "
                "data.mel.n_fft=%d data.mel.hop_length=%d, which its vocoder then needs too.",
                *(1000 * hop, mel.n_fft // 2, mel.hop_length // 2),
            )
        if path := self._config.durations_path:
            self._source = open_durations(
                path, mel, self.tokenizer, self._config.trim_db is not None
            )

    def faults(self, corpus: Corpus, clips: Sequence[Clip], audio: CachedAudio) -> dict[Clip, str]:
        faults = {}
        texts = [utterance.text or "" for utterance in corpus.utterances]
        tokenized = tokenize_all(texts, self.tokenizer, audio.path.parent)
        for each, (normalized, tokens) in zip(corpus.utterances, tokenized, strict=True):
            self.normalized[each.id], self.tokens[each.id] = normalized, tokens
        for clip in clips:
            if fault := self._fault(clip):
                faults[clip] = fault
        if self._source:
            usable = [clip for clip in clips if clip not in faults]
            for clip, result in zip(usable, self._source(usable, audio, self), strict=True):
                if isinstance(result, str):
                    faults[clip] = result
                else:
                    self.durations[clip.utterance.id] = result
        return {clip: f"{clip.utterance.id} {fault}" for clip, fault in faults.items()}

    def _fault(self, clip: Clip) -> str | None:
        frames = self._mel.frames_in(clip.length)
        tokens = self.tokens[clip.utterance.id]
        if not any(map(is_sound, tokens)):
            return "has no words in its transcript. Write them, or remove it."
        if (sounds := self.tokenizer.least_frames(tokens)) > frames:
            return (
                f"has {sounds} sounds in its transcript and only {frames} frames of audio. Check "
                "that they belong together, or lower data.mel.hop_length."
            )
        return None


def required_texts(corpus: Corpus, model: str) -> list[str]:
    if not (texts := [utterance.text for utterance in corpus.utterances if utterance.text]):
        raise UserError(
            f"{corpus.name} has no transcripts, and {model} needs them. Add a metadata.csv with "
            "rows of id|text, or a .txt file beside each recording. For long recordings, "
            "subtitles or no text at all, run `lt-tts prepare` first."
        )
    return texts


def choose_tokenizer(
    config: DataConfig, texts: Sequence[str], earlier: Tokenizer | None
) -> Tokenizer:
    given: dict[str, Any] = {k: v for k, v in (config.text or {}).items() if v is not None}
    inherited = earlier or Tokenizer()
    if isinstance(given.get("language"), str):
        given["language"] = given["language"].lower().replace("_", "-")
    elif "language" not in given:
        english = is_english(texts[:: 1 + len(texts) // _TEXTS_TO_TELL_THE_LANGUAGE])
        detected = "en-us" if english else None
        given["language"] = inherited.language if inherited.is_english == english else detected
    own = read_lexicon(given["lexicon"]) if "lexicon" in given else {}
    given["lexicon"] = {**inherited.lexicon, **own}
    tokenizer = construct("data.text", type(inherited), {"phonemes": inherited.phonemes} | given)
    if tokenizer.phonemes or tokenizer.is_english:
        kind = "phonemes" if tokenizer.phonemes else "characters"
        log.info("The text is read as %s, in %s.", tokenizer.language, kind)
    else:
        log.info(
            "The text is read in characters. Numbers and abbreviations stay as written, since "
            "it is not taken for English; data.text.language=en-us would spell them out."
        )
    return tokenizer
