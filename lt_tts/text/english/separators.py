"""Rules that give English separators to numbers such as `10 000` and `1.250,50`.

These rules apply first, because the others would read each group as a number of its own.
"""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.codes import follows_dialing_word
from lt_tts.text.english.rules import (
    Match,
    Rules,
    after,
    any_of,
    before,
    last_words,
    precedes_plural,
)

rules = Rules(needs=r"\d[ '.,]\d")

_CURRENCY = any_of(tables.CURRENCIES, capture=False)
_UNIT_OR_CURRENCY = rf" ?(?:{_CURRENCY}|{any_of(tables.UNITS)}(?!\w))"
_START = r"(?<![\w.,'+/:])(?<!\w-)"
_END = r"(?!\w|[,'/:-]\d)"


def _is_amount(match: Match) -> bool:
    """Return whether a number has a currency or a unit."""
    is_price = re.search(rf"{_CURRENCY} ?$", before(match, 5))
    return bool(is_price or re.match(_UNIT_OR_CURRENCY, after(match)))


def _group_with_commas(digits: str) -> str:
    return f"{int(re.sub('[^0-9]', '', digits)):,}"


@rules(rf"{_START}(?<!\d )[1-9][0-9]{{0,2}}(?: [0-9]{{3}}){{1,6}}(?!\w|[ '/:-]\d)")
def _grouped_by_spaces(match: Match) -> str | None:
    """Rewrite `10 000`, unless it may be a phone number or two numbers: "on May 5 300 men came"."""
    if follows_dialing_word(match):
        return None
    word = last_words(match)[0]
    is_labeled = word.title() in tables.MONTHS or word in tables.NUMBERED
    is_counted = precedes_plural(match) and not is_labeled
    is_one_number = " 0" in match[0] or is_counted or _is_amount(match)
    return _group_with_commas(match[0]) if is_one_number else None


@rules(
    rf"{_START}[1-9][0-9]{{0,2}}(?:(?:'[0-9]{{3}}){{1,6}}|(?:\.[0-9]{{3}}){{2}}"
    rf"|(?:\.[0-9]{{3}}){{2,5}}\.000){_END}(?!\.\d)"
)
def _grouped_by_marks(match: Match) -> str:
    """Rewrite `1'500` and `1.000.000`.

    Four dotted groups are an IP address unless they end in 000.
    """
    return _group_with_commas(match[0])


@rules(rf"{_START}[1-9][0-9]?(?:,[0-9]{{2}}){{1,6}},[0-9]{{3}}{_END}")
def _grouped_as_in_india(match: Match) -> str | None:
    """Rewrite `1,50,000`. Without a price or a plural, `12,34,567` may be a list."""
    is_one_number = ",0" in match[0] or precedes_plural(match) or _is_amount(match)
    return _group_with_commas(match[0]) if is_one_number else None


@rules(
    rf"{_START}([0-9]{{1,3}}(?:[.,][0-9]{{3}}){{1,6}}|[0-9]{{1,15}}),([0-9]{{1,2}})"
    r"(?!\d|[.,]\d)"
)
def _decimal_comma(match: Match) -> str | None:
    """Rewrite a decimal comma as a point. Without a unit or a currency, `1,5` may be a list."""
    if "." not in match[1] and not _is_amount(match):
        return None
    return f"{match[1].replace('.', ',')}.{match[2]}"
