"""Turning a corpus's transcripts into symbols, and finding those that a voice cannot learn."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lt_tts.audio import MelConfig
from lt_tts.data.cache.audio import CachedAudio, Clip
from lt_tts.data.cache.features import tokenize_all
from lt_tts.data.config import DataConfig
from lt_tts.data.durations import DurationSource, open_durations
from lt_tts.data.languages import is_another_language, language_problem
from lt_tts.data.utterance import Corpus, sample_of
from lt_tts.errors import UserError, abridged, construct
from lt_tts.text.english import is_english
from lt_tts.text.lexicon import read_lexicon
from lt_tts.text.lexicon_matching import overridden
from lt_tts.text.symbol_types import is_sound
from lt_tts.text.symbols import name_of
from lt_tts.text.tokenizer import Tokenizer
from lt_tts.text.unreadable import LOSSY_TONES, is_unreadable, reads_latin_as_english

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
        check_languages(self._config, corpus, self.tokenizer)
        if self.tokenizer.phonemes:
            self._check_letters(texts)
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

    def _check_letters(self, texts: Sequence[str]) -> None:
        language, counts, affected = str(self.tokenizer.language), Counter[str](), 0
        for text in texts:
            found = [symbol for symbol in text if is_unreadable(symbol, language)]
            found = found and [s for s in self.tokenizer.normalize(text) if s in found]
            counts.update(found)
            affected += bool(found)
        if affected:
            names = abridged(f"{name_of(symbol)} {n} times" for symbol, n in counts.most_common())
            message = (
                f"In {affected} of the {len(texts)} transcripts, espeak-ng's {language} would say "
                f"a letter's name or nothing for: {names}. Write them as they are said (Japanese "
                "in kana), check data.text.language, or give phonemes and data.text.as_written."
            )
            if affected > self._config.max_left_out * len(texts) and not self._config._resumed_text:
                raise UserError(f"{message} To train all the same, set data.max_left_out=1.")
            log.warning("%s", message)
        latin = [word for text in texts for word in re.findall("[A-Za-z]+", text)]
        if latin and not self.tokenizer.is_english and reads_latin_as_english(language):
            log.warning(
                "espeak-ng reads %d words as English: %s. If they were not, respell them.",
                *(len(latin), abridged(dict.fromkeys(latin))),
            )
        if language.partition("-")[0] in LOSSY_TONES:
            log.warning(
                "espeak-ng's phonemes do not tell all of this language's tones apart. Write the "
                "transcripts with tone numbers, such as ma1 ma4, and set data.text.as_written=true."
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


def check_languages(config: DataConfig, corpus: Corpus, tokenizer: Tokenizer) -> None:
    """Refuse a new run on transcripts in several languages. Any other run gets a warning."""
    if not (problem := language_problem(corpus, tokenizer)):
        return
    if not config._resumed_text and config.max_left_out < 1:
        raise UserError(f"{problem} If they are one language, set data.max_left_out=1.")
    log.warning("%s", problem)


def choose_tokenizer(
    config: DataConfig, texts: Sequence[str], earlier: Tokenizer | None
) -> Tokenizer:
    given: dict[str, Any] = {k: v for k, v in (config.text or {}).items() if v is not None}
    inherited, sample = earlier or Tokenizer(), sample_of(texts)
    if resumed := config._resumed_text:  # whatever would be made of its text today
        given.setdefault("as_written", resumed.get("as_written", False))
        given.setdefault("language", resumed["language"])
    if given.setdefault("as_written", 2 * sum("\u02c8" in text for text in sample) > len(sample)):
        given |= {"phonemes": False, "language": None}
    elif isinstance(given.get("language"), str):
        given["language"] = given["language"].lower().replace("_", "-")
    elif "language" not in given:
        english = is_english(sample)
        is_kept = (
            inherited.language is not None
            and inherited.is_english == english
            and not is_another_language(sample, inherited.language)
        )
        given["language"] = inherited.language if is_kept else "en-us" if english else None
        if not given["language"] and not given.get("phonemes") and "\u0131" in "".join(sample):
            log.info("The text has the dotless i, so its capitals are read as Turkish ones.")
            given["language"] = "tr"
    own = read_lexicon(given["lexicon"]) if "lexicon" in given else {}
    if own and given["as_written"] and not resumed:
        raise UserError(
            "The transcripts are taken as phonemes, as written, so data.text.lexicon would have no "
            "effect. Leave it out, or set data.text.as_written=false."
        )
    # What a resumed run inherits is its own stored lexicon, which must stay as it is.
    given["lexicon"] = (
        {**inherited.lexicon, **own} if resumed else overridden(inherited.lexicon, own)
    )
    tokenizer = construct("data.text", type(inherited), {"phonemes": inherited.phonemes} | given)
    if tokenizer.as_written:
        log.info(
            "The text is taken as phonemes, as written; data.text.as_written=false undoes that."
        )
    elif tokenizer.phonemes or tokenizer.is_english:
        kind = "phonemes" if tokenizer.phonemes else "characters"
        log.info("The text is read as %s, in %s.", tokenizer.language, kind)
    else:
        log.info(
            "The text is read in characters. Numbers and abbreviations stay as written, since "
            "it is not taken for English; data.text.language=en-us would spell them out."
        )
    return tokenizer
