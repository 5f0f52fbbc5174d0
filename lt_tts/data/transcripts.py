"""Choosing a tokenizer for a corpus, and finding the transcripts that a voice cannot learn from."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lt_tts.audio import MelConfig
from lt_tts.data.cache.audio import Clip
from lt_tts.data.cache.tokens import cache_tokens
from lt_tts.data.clips import Clips, CorpusAudio
from lt_tts.data.config import DataConfig
from lt_tts.data.durations import DurationSource, open_durations
from lt_tts.data.language_choice import LanguageChoice, choose_languages
from lt_tts.data.languages import find_language_problem, find_wrong_language, is_another_language
from lt_tts.data.lines import count_frames
from lt_tts.data.utterance import Corpus, sample_texts
from lt_tts.errors import UserError, construct, format_list
from lt_tts.text.english import is_english
from lt_tts.text.lexicon import merge_lexicons, read_lexicon
from lt_tts.text.locales import UNDETERMINED, normalize_code
from lt_tts.text.phonemes import LOSSY_TONES, is_unreadable, reads_latin_as_english
from lt_tts.text.symbols import describe_symbol, is_sound
from lt_tts.text.tokenizer import Tokenizer

_MAX_HOP_SECONDS = 0.025
_IPA_STRESS_MARK = "\u02c8"
_DOTLESS_I = "\u0131"

log = logging.getLogger(__name__)


class Transcripts:
    """The `UtteranceFilter` of voices. It tokenizes the transcripts and loads their durations.

    Args:
        config: The `data` section of the config.
        inherited: The tokenizer whose class and settings are the defaults.
        inherited_text: The `text` entry of the model that `inherited` comes from, if any.

    Attributes:
        tokenizer: The tokenizer that `begin` chose. With several languages, it has the first.
        languages: The language of each utterance.
        tokens: The normalized text and the tokens of each clip, once `find_errors` has run.
        durations: If `data.durations` is set, the frame counts of each utterance, by id. Their
            shape is (tokens + 2,), because they include the start and end symbols.
    """

    needs_text = True

    def __init__(
        self, config: DataConfig, inherited: Tokenizer | None, inherited_text: Mapping[str, Any]
    ) -> None:
        self._inherited_text = inherited_text
        self._config = config
        self._inherited = inherited
        self._duration_source: DurationSource | None = None
        self.durations: dict[str, np.ndarray] = {}

    def begin(self, corpus: Corpus, mel: MelConfig) -> None:
        """Choose the tokenizer, and check that it and the mel settings suit the corpus."""
        require_texts(corpus, "a voice")
        self._mel = mel
        config = self._config
        self.tokenizer, self.languages = choose_reading(
            config, corpus, self._inherited, self._inherited_text
        )
        if self.tokenizer.phonemes:
            for language, part in self.languages.divide(corpus, config.corpus_names).items():
                texts = _list_texts(part)
                self._check_unreadable_letters(self.tokenizer.in_language(language), texts)
                self._warn_about_phonemizer(self.tokenizer.in_language(language), texts)

        hop_seconds = mel.hop_length / mel.sample_rate
        if hop_seconds > _MAX_HOP_SECONDS:
            log.warning(
                "Mel frames are %.0f ms apart, which blurs short sounds. A voice is clearer with "
                "data.mel.n_fft=%d data.mel.hop_length=%d, which its vocoder then needs too.",
                1000 * hop_seconds,
                mel.n_fft // 2,
                mel.hop_length // 2,
            )

        path = self._config.durations_path
        if path:
            is_trimmed = self._config.trim_db is not None
            self._duration_source = open_durations(path, mel, self.tokenizer, is_trimmed)

    def find_errors(self, corpus: Corpus, clips: Clips, audio: CorpusAudio) -> dict[Clip, str]:
        """Compute every clip's tokens and durations, and return a message for each unusable one."""
        self.tokens = cache_tokens(clips, self.tokenizer, self.languages.codes)
        is_too_short = self.tokens.column(clips, "min_frames") > count_frames(clips, self._mel)
        unusable = clips.take(is_too_short | ~self.tokens.column(clips, "has_sound"))
        errors = {clip: self._explain_token_error(clip) for clip in unusable}

        if self._duration_source:
            usable = [clip for clip in clips if clip not in errors]
            results = self._duration_source(usable, audio, self.tokens)
            for clip, result in zip(usable, results, strict=True):
                if isinstance(result, str):
                    errors[clip] = result
                else:
                    self.durations[clip.utterance.id] = result
        return {clip: f"{clip.utterance.id} {error}" for clip, error in errors.items()}

    def _check_unreadable_letters(self, tokenizer: Tokenizer, texts: Sequence[str]) -> None:
        """Report letters that espeak-ng cannot pronounce. Too many are an error in a new run."""
        language = str(tokenizer.language)
        counts: Counter[str] = Counter()
        affected_count = 0
        for text in texts:
            unreadable = [letter for letter in text if is_unreadable(letter, language)]
            if unreadable:
                # Normalization or the lexicon may replace them.
                normalized = tokenizer.normalize(text)
                unreadable = [letter for letter in normalized if letter in unreadable]
            if unreadable:
                counts.update(unreadable)
                affected_count += 1
        if not affected_count:
            return

        names = format_list(
            f"{describe_symbol(letter)} {count} times" for letter, count in counts.most_common()
        )
        message = (
            f"In {affected_count} of the {len(texts)} transcripts, espeak-ng's {language} would "
            f"say a letter's name or nothing for: {names}. Write them as they are pronounced "
            "(Japanese in kana), check data.text.language, or give phonemes and set "
            "data.text.as_written=true."
        )
        too_many = affected_count > self._config.max_left_out * len(texts)
        if too_many and not self._config._resumed_text:
            raise UserError(f"{message} To train anyway, set data.max_left_out=1.")
        log.warning("%s", message)

    def _warn_about_phonemizer(self, tokenizer: Tokenizer, texts: Sequence[str]) -> None:
        """Warn about words that espeak-ng reads as English, and about tones that it loses."""
        language = str(tokenizer.language)
        latin_words = re.findall("[A-Za-z]+", " ".join(texts))
        if latin_words and not tokenizer.is_english and reads_latin_as_english(language):
            log.warning(
                "espeak-ng reads %d words as English: %s. If they were not pronounced that way, "
                "write them in the language's own script.",
                len(latin_words),
                format_list(dict.fromkeys(latin_words)),
            )
        if language.partition("-")[0] in LOSSY_TONES:
            log.warning(
                "espeak-ng's phonemes do not distinguish all of this language's tones. Write the "
                "transcripts with tone numbers, such as ma1 ma4, and set data.text.as_written=true."
            )

    def _explain_token_error(self, clip: Clip) -> str:
        tokens = self.tokens[clip].tokens
        if not any(map(is_sound, tokens)):
            return "has no words in its transcript. Write them, or remove it."
        return (
            f"has {self.tokenizer.min_frames(tokens)} sounds in its transcript and only "
            f"{self._mel.frames_in(clip.length)} frames of audio. Check that they belong together, "
            "or lower data.mel.hop_length."
        )


def require_texts(corpus: Corpus, model: str) -> list[str]:
    """Return the non-empty transcripts, or raise an error that says that `model` needs some."""
    texts = _list_texts(corpus)
    if not texts:
        raise UserError(
            f"{corpus.name} has no transcripts, and {model} needs them. Add a metadata.csv with "
            "rows of id|text, or a .txt file beside each recording. For long recordings, "
            "subtitles or no text at all, run `lt-tts prepare` first."
        )
    return texts


def _list_texts(corpus: Corpus) -> list[str]:
    return [utterance.text for utterance in corpus.utterances if utterance.text]


def choose_reading(
    config: DataConfig, corpus: Corpus, inherited: Tokenizer | None, base: Mapping[str, Any]
) -> tuple[Tokenizer, LanguageChoice]:
    """Choose the tokenizer and each utterance's language, and check that they suit the corpus.

    Args:
        config: The `data` section of the config.
        corpus: The utterances, or a sample of them that has every stated language.
        inherited: The tokenizer whose class and settings are the defaults.
        base: The `text` entry of the model that the run starts from or resumes, if any.
    """
    texts = _list_texts(corpus)
    choice = LanguageChoice()
    if not _is_as_written(config, sample_texts(texts)):
        choice = choose_languages(config, corpus, base)
    parts = choice.divide(corpus, config.corpus_names)
    uses_phonemes = config.text.phonemes
    if uses_phonemes is None:
        uses_phonemes = bool(inherited and inherited.phonemes)
    if uses_phonemes and UNDETERMINED in parts:
        name, sample = parts[UNDETERMINED].parts[0]
        raise UserError(
            f"Phonemes need a language, but {name} states no language for transcripts such as "
            f"{' '.join(sample[:1])[:70]!r}. Fill in its language column, or give each corpus an "
            "espeak-ng code, as in 'data.text.language=[en-us,de]'."
        )

    # With a list whose entries are all null, the language is detected as without one.
    if choice.languages or isinstance(config.text.language, list):
        config = config.with_text(language=next(iter(choice.languages), None))
    tokenizer = choose_tokenizer(config, texts, inherited)
    _log_tokenizer(tokenizer, choice.languages)
    for language, part in parts.items():
        own_tokenizer = construct("data.text", tokenizer.in_language, {"language": language})
        check_languages(config, part, own_tokenizer)
        if language:
            _report_language_problem(config, find_wrong_language(part, language))
    return tokenizer, choice


def _is_as_written(config: DataConfig, sample: Sequence[str]) -> bool:
    """Return whether the transcripts are phonemes already."""
    if config.text.as_written is not None:
        return config.text.as_written
    if config._resumed_text:
        return config._resumed_text.get("as_written", False)
    return 2 * sum(_IPA_STRESS_MARK in text for text in sample) > len(sample)


def check_languages(config: DataConfig, corpus: Corpus, tokenizer: Tokenizer) -> None:
    """Reject transcripts in several languages. A resumed or permissive run only gets a warning."""
    _report_language_problem(config, find_language_problem(corpus, tokenizer))


def _report_language_problem(config: DataConfig, problem: str | None) -> None:
    if not problem:
        return
    if not config._resumed_text and config.max_left_out < 1:
        raise UserError(f"{problem} If they are read correctly, set data.max_left_out=1.")
    log.warning("%s", problem)


def choose_tokenizer(
    config: DataConfig, texts: Sequence[str], inherited: Tokenizer | None
) -> Tokenizer:
    """Build the tokenizer for a corpus.

    The settings in `data.text` come first. The others come from the resumed run, from the
    `inherited` tokenizer, or from the transcripts themselves.
    """
    settings: dict[str, Any] = config.text.non_null()
    base = inherited or Tokenizer()
    sample = sample_texts(texts)
    resumed = config._resumed_text
    if resumed:
        # A resumed run keeps these settings, even if they would now be detected differently.
        settings.setdefault("language", resumed["language"])
        settings["homographs"] = resumed.get("homographs", False)

    settings["as_written"] = _is_as_written(config, sample)
    if settings["as_written"]:
        settings["phonemes"] = False
        settings["language"] = None
    elif "language" not in settings:
        settings["language"] = _detect_language(sample, base, bool(settings.get("phonemes")))
    elif isinstance(settings["language"], str):
        settings["language"] = normalize_code(settings["language"])

    lexicon = read_lexicon(settings["lexicon"]) if "lexicon" in settings else {}
    if resumed:
        # The inherited lexicon is the run's own stored one, whose entries must not be removed.
        settings["lexicon"] = {**base.lexicon, **lexicon}
    elif lexicon and settings["as_written"]:
        raise UserError(
            "The transcripts are used as phonemes, exactly as written, so data.text.lexicon would "
            "have no effect. Leave it out, or set data.text.as_written=false."
        )
    else:
        settings["lexicon"] = merge_lexicons(base.lexicon, lexicon)

    defaults = {"phonemes": base.phonemes, "homographs": base.homographs}
    return construct("data.text", type(base), defaults | settings)


def _detect_language(sample: Sequence[str], base: Tokenizer, uses_phonemes: bool) -> str | None:
    """Return the base tokenizer's language if it fits the text, or else a guess, or else None."""
    english = is_english(sample)
    language = "en-us" if english else None
    if (
        base.language is not None
        and base.is_english == english
        and not is_another_language(sample, base.language)
    ):
        language = base.language
    if not language and not uses_phonemes and _DOTLESS_I in "".join(sample):
        log.info("The text contains the dotless i, so it is lowercased by the Turkish rules.")
        return "tr"
    return language


def _log_tokenizer(tokenizer: Tokenizer, languages: Sequence[str]) -> None:
    if tokenizer.as_written:
        log.info(
            "The text is taken as phonemes, as written. To undo that, set "
            "data.text.as_written=false."
        )
    elif tokenizer.phonemes or tokenizer.is_english or languages:
        units = "phonemes" if tokenizer.phonemes else "characters"
        names = format_list(languages or [tokenizer.language], 20)
        log.info("The text is read as %s, in %s.", names, units)
    else:
        log.info(
            "The text is read in characters. It does not look like English, so numbers and "
            "abbreviations stay as written. Set data.text.language=en-us to expand them."
        )
