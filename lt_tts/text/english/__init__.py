"""English numbers, money, dates, addresses and abbreviations, spelled out as they are said."""

import re
from collections.abc import Iterable

from lt_tts.text.english import abbreviations, amounts, codes, dates, numbers, powers, separators
from lt_tts.text.english.tables import TELLTALES

_LEAST_SHARE_OF_TELLTALES = 0.06
_DAY_FIRST = ("en-gb", "en-au", "en-ie", "en-in", "en-nz", "en-za", "en-029")
# The particular come before the general.
_RULES = (
    separators.rules,
    powers.notation,
    codes.rules,
    dates.rules,
    amounts.rules,
    powers.rules,
    abbreviations.labels,
    numbers.rules,
    abbreviations.rules,
)


def spell_out(text: str, language: str = "en-us") -> str:
    """`language`, such as en-us or en_GB, decides whether 3/5/2024 is in March or in May."""
    if language.lower().replace("_", "-").startswith(_DAY_FIRST):
        text = dates.day_first.apply(text)
    for rules in _RULES:
        text = rules.apply(text)
    return text


def is_english(texts: Iterable[str]) -> bool:
    found = [word for text in texts for word in re.findall(r"[^\W\d_]+", text.lower())]
    telltales = sum(word in TELLTALES for word in found)
    return telltales > _LEAST_SHARE_OF_TELLTALES * len(found)
