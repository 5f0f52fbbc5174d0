"""What espeak-ng would describe by name, read in another language, or drop."""

import unicodedata
from functools import lru_cache

from lt_tts.text.espeak import raw_phonemes

_IPA = range(0x250, 0x2FF)
# Its phonemes give the first level of a tone alone, so that two tones can look the same.
LOSSY_TONES = ("cmn", "zh", "yue", "hak")


def script_of(symbol: str) -> str:
    category = unicodedata.category(symbol)
    if category in ("So", "Co", "Cn", "Cs", "Cc"):
        return f"U+{ord(symbol):04X}"
    return unicodedata.name(symbol, "?").split()[0] if category[0] == "L" else ""


@lru_cache(maxsize=1 << 16)
def is_unreadable(symbol: str, language: str) -> bool:
    """Latin letters in another language are not: espeak-ng reads their words as English."""
    category = unicodedata.category(symbol)
    if symbol.isascii() or category[0] not in "LS":
        return False
    if ord(symbol) in _IPA:
        return symbol not in "\u02bb\u02bc" and (symbol, language) != ("\u0259", "az")
    if category[0] == "S":
        return not raw_phonemes(symbol, language).strip()
    # A modifier, such as the sign of a long vowel, has a name of its own and is read in a word.
    is_switched = category != "Lm" and "(" in raw_phonemes(symbol, language)
    return is_switched and script_of(symbol) != "LATIN"


def reads_latin_as_english(language: str) -> bool:
    return "(" in raw_phonemes("table", language)
