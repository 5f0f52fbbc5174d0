"""English text normalization: numbers, money, dates, addresses and abbreviations as words."""

import re
from collections.abc import Iterable

from lt_tts.text.english import (
    abbreviations,
    amounts,
    codes,
    dates,
    numbers,
    powers,
    separators,
    timestamps,
    units,
)
from lt_tts.text.english.capitals import lower_capitals
from lt_tts.text.english.tables import ENGLISH_MARKERS

_MIN_MARKER_FRACTION = 0.06
_DAY_FIRST_LOCALES = ("en-gb", "en-au", "en-ie", "en-in", "en-nz", "en-za", "en-029")
# Specific rules come before general ones.
_RULES = (
    separators.rules,
    units.rules,
    powers.notation,
    codes.rules,
    dates.rules,
    amounts.rules,
    powers.rules,
    abbreviations.labels,
    numbers.rules,
    abbreviations.rules,
)


def verbalize(text: str, language: str = "en-us") -> str:
    """Rewrite English text as the words that a reader would say.

    Args:
        text: The text, in Unicode NFKC and with single spaces.
        language: A code such as en-us or en_GB. It decides whether 3/5/2024 is in March or May.
    """
    text = timestamps.rules.apply(lower_capitals(text))
    if language.lower().replace("_", "-").startswith(_DAY_FIRST_LOCALES):
        text = dates.day_first.apply(text)
    for rules in _RULES:
        text = rules.apply(text)
    return text


def is_english(texts: Iterable[str]) -> bool:
    """Guess whether texts are in English, from the fraction of common English words in them."""
    words = []
    for text in texts:
        words.extend(re.findall(r"[^\W\d_]+", text.lower()))
    english_count = sum(word in ENGLISH_MARKERS for word in words)
    return english_count > _MIN_MARKER_FRACTION * len(words)
