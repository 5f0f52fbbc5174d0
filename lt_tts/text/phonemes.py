"""Phonemization with the optional phonemizer package, and checks of what espeak-ng can read."""

import logging
import re
import threading
import unicodedata
from functools import cache, lru_cache
from typing import Any

from lt_tts.errors import UserError, suggest_choice
from lt_tts.text.espeak import find_data_path, raw_phonemes, word_phonemes
from lt_tts.text.homographs.readings import has_marks

# In these languages, espeak-ng's IPA keeps only the first level of a tone, so two tones can look
# the same.
LOSSY_TONES = ("cmn", "zh", "yue", "hak")

_LANGUAGE_ALIASES = {"en": "en-us", "fr": "fr-fr", "zh": "cmn", "no": "nb"}
_IPA_CODE_POINTS = range(0x250, 0x2FF)
# espeak-ng drops punctuation, so it is given only the phrases between these matches. A mark inside
# a word or a number does not match.
_PUNCTUATION = re.compile(
    r"((?:\s|[,.;:!?](?!\w)|(?<=[^\x00-\u2e7f])[,.;:!?]"  # East Asian text has no spaces.
    r"""|["()\u2014¡¿、。،؛؟।॥]|(?<!\w)'|'(?!\w)|(?<!\w)-(?!\w))+)"""
)
# phonemizer replaces the marks that remain inside a phrase with spaces.
_INNER_MARKS = re.compile("[,.;:!?]+")
# espeak-ng keeps its state in global variables.
_LOCK = threading.Lock()


def to_phonemes(text: str, language: str) -> str:
    """Convert text to IPA with stress marks, keeping its punctuation."""
    backend = load_backend(language)

    def phonemize(phrase: str) -> list[str]:
        if not phrase.strip():
            return []
        if has_marks(phrase):
            # phonemizer cannot pass a reading to espeak-ng, so its steps are taken here.
            words = word_phonemes(_INNER_MARKS.sub(" ", phrase), backend.language)
            return [" ".join(map("".join, words))]
        with _LOCK:
            return backend.phonemize([phrase], strip=True)

    pieces = []
    phrase = ""
    # The parts alternate between words and separators. A separator that is only spaces does not
    # end a phrase.
    for index, part in enumerate(_PUNCTUATION.split(text)):
        if index % 2 == 0 or part.isspace():
            phrase += part
        else:
            pieces.extend(phonemize(phrase))
            pieces.append(part)
            phrase = ""
    pieces.extend(phonemize(phrase))
    return "".join(pieces)


@cache
def load_backend(language: str) -> Any:
    """Load phonemizer's espeak-ng backend for a language, once per process."""
    try:
        import espeakng_loader
        from phonemizer.backend import EspeakBackend
        from phonemizer.backend.espeak.wrapper import EspeakWrapper
    except ImportError as error:
        raise UserError(
            'Phonemes need espeak-ng. In a clone of lt_tts, run: pip install ".[phonemes]". '
            "A new voice can learn from characters instead, with data.text.phonemes=false."
        ) from error
    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(str(find_data_path()))
    known = EspeakBackend.supported_languages()
    language = _LANGUAGE_ALIASES.get(language, language)
    if language not in known:
        raise UserError(
            f"espeak-ng has no language {language!r}. {suggest_choice(language, known)}"
        )
    # phonemizer would warn whenever espeak-ng joins two words.
    silent = logging.Logger("phonemizer", logging.ERROR)
    return EspeakBackend(language, with_stress=True, language_switch="remove-flags", logger=silent)


def script_name(symbol: str) -> str:
    """Return a letter's script, such as LATIN, or "" for a digit or a punctuation mark.

    An emoji, a control or an unassigned character is its own script, named by its code point.
    """
    category = unicodedata.category(symbol)
    if category in ("So", "Co", "Cn", "Cs", "Cc"):
        return f"U+{ord(symbol):04X}"
    if category[0] == "L":
        return unicodedata.name(symbol, "?").split()[0]
    return ""


@lru_cache(maxsize=1 << 16)
def is_unreadable(symbol: str, language: str) -> bool:
    """Return whether espeak-ng would say a symbol's name, switch language for it, or drop it.

    Latin letters are always readable, because espeak-ng can read their words as English.
    """
    category = unicodedata.category(symbol)
    if symbol.isascii() or category[0] not in "LS":
        return False
    if ord(symbol) in _IPA_CODE_POINTS:
        # Two apostrophes, and the schwa in Azerbaijani, are ordinary letters.
        return symbol not in "\u02bb\u02bc" and (symbol, language) != ("\u0259", "az")
    if category[0] == "S":
        return not raw_phonemes(symbol, language).strip()
    # A modifier, such as the sign of a long vowel, is named on its own but is read inside a word.
    switches_language = category != "Lm" and "(" in raw_phonemes(symbol, language)
    return switches_language and script_name(symbol) != "LATIN"


def reads_latin_as_english(language: str) -> bool:
    """Return whether espeak-ng switches from `language` to English for Latin letters."""
    return "(" in raw_phonemes("table", language)
