"""The numbers that no other rule has read: ordinals, years, amounts and Roman numerals."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import cardinal, decimal, one_by_one, ordinal, year
from lt_tts.text.english.rules import (
    NUMBER,
    WHOLE,
    YEAR,
    Match,
    Rules,
    after,
    before,
    counts_things,
    last_words,
    next_word,
)

rules = Rules()

_ROMAN = r"(?=[IVXLCDM])M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})"
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}


@rules(rf"(?<!\d)({WHOLE})(?i:st|nd|rd|th)\b")
def _ordinal(match: Match) -> str:
    return ordinal(match[1])


@rules(rf"(?<!\d){NUMBER}")
def _number(match: Match) -> str:
    word = last_words(match)[0]
    if (
        len(match[0]) > 3
        and match[0].isdecimal()
        and before(match, 1).isalpha()
        and not re.fullmatch(rf"{YEAR}|\d+00", match[0])
    ):
        return one_by_one(match[0])
    if not re.fullmatch(YEAR, match[0]) or word in tables.BEFORE_PLAIN_NUMBERS:
        return decimal(match[0])
    is_dated = (
        word in tables.BEFORE_YEARS
        or word.title() in tables.MONTHS
        or (
            word.endswith(("st", "nd", "rd", "th"))
            and word not in tables.FUNCTION_WORDS | tables.BEFORE_AMOUNTS
        )
    )
    is_dated |= word in ("by", "for", "from") and match[0] >= "1900" and not match[0].endswith("00")
    return decimal(match[0]) if counts_things(match) and not is_dated else year(match[0])


def _value(numeral: str) -> str:
    values = [_ROMAN_VALUES[letter] for letter in numeral]
    pairs = zip(values, [*values[1:], 0], strict=True)
    return str(sum(-value if value < following else value for value, following in pairs))


@rules(rf"\b([A-Za-z]{{1,20}}) ({_ROMAN})\b(?!-\w|'[^s]|\.[A-Z])")
def _roman(match: Match) -> str | None:
    """A lone I is more often a person, and a lone letter an initial."""
    word, numeral, following = match[1], match[2], next_word(match)
    if not numeral:
        return None
    is_lone_i = numeral == "I" and following and following.lower() not in tables.NOT_AFTER_I
    is_initial = len(numeral) == 1 and re.match(r"\.? [A-Z][a-z]", after(match, 4))
    if word.lower() in tables.NUMBERED and numeral not in ("C", "D", "M", "L"):
        if int(_value(numeral)) > 39 and word.lower() not in tables.NUMBERED_HIGH:
            return None  # as in "type CD" and "class XL"
        is_title = word[0].isupper() and (
            before(match, 2).strip() or word not in ("Part", "Book", "Act", "Class")
        )
        return None if is_lone_i and not is_title else f"{word} {cardinal(_value(numeral))}"
    if not word.istitle() or word.lower() in tables.FUNCTION_WORDS or int(_value(numeral)) > 39:
        return None
    is_titled = not tables.RULERS.isdisjoint(last_words(match, 2))
    if word in tables.RULERS_NAMES and (is_titled or not (is_lone_i or is_initial)):
        return f"{word} the {ordinal(_value(numeral))}"
    if (
        len(numeral) == 1
        or numeral in ("XX", "XXX")
        or (numeral == "IV" and before(match, 2).strip(" .!?") == "")
    ):
        return None
    is_heir = (
        before(match).split()[-1:]
        and before(match).split()[-1].istitle()
        and numeral in ("II", "III")
    )
    return (
        f"{word} the {ordinal(_value(numeral))}"
        if is_heir or is_titled
        else f"{word} {cardinal(_value(numeral))}"
    )
