"""English numbers, money, dates, addresses and abbreviations, spelled out as they are said."""

import re
from collections.abc import Iterable

from lt_tts.text.english import abbreviations, amounts, codes, dates, numbers
from lt_tts.text.english.tables import TELLTALES

_LEAST_SHARE_OF_TELLTALES = 0.06
# The particular come before the general.
_RULES = (codes.rules, dates.rules, amounts.rules, abbreviations.labels, numbers.rules)


def spell_out(text: str) -> str:
    for rules in (*_RULES, abbreviations.rules):
        text = rules.apply(text)
    return text


def is_english(texts: Iterable[str]) -> bool:
    found = [word for text in texts for word in re.findall(r"[^\W\d_]+", text.lower())]
    telltales = sum(word in TELLTALES for word in found)
    return telltales > _LEAST_SHARE_OF_TELLTALES * len(found)
