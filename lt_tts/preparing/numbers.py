"""Reducing numbers to their digits, so that different ways of saying one number compare equal."""

import re
import unicodedata
from collections.abc import Sequence

from lt_tts.text.english.number_words import cardinal, ordinal, plural

_SCALES = [100, 10**3, 10**6, 10**9, 10**12]
# The last word of each number's name gives the words for 0 to 19, the tens, and the scales.
_VALUES = {
    name.split()[-1]: value
    for value in (*range(20), *range(20, 100, 10), *_SCALES)
    for name in (cardinal(str(value)), ordinal(str(value)), plural(cardinal(str(value))))
}
_HOMOPHONES = {"won": "one", "to": "two", "too": "two", "for": "four", "ate": "eight"}
_ZEROS = ("oh", "o", "nought")


def split_numbers(spoken: str, is_english: bool) -> tuple[str, str]:
    """Return the digits of all the numbers in a spoken form, and its other words.

    "eighteen eighty four" and "one thousand eight hundred and eighty four" both give 1884. Only
    English number words are known. In other languages, only digits count as numbers.
    """
    if not is_english:
        digits = "".join(str(unicodedata.decimal(digit)) for digit in re.findall(r"\d", spoken))
        return digits, re.sub(r"\d", "", spoken)

    words = spoken.split()
    numbers: list[str] = []
    others = []
    values: list[int] = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        next_value = _VALUES.get(following)
        if word in _VALUES:
            values.append(_VALUES[word])
        elif word in _ZEROS and (values or numbers[-1:] == ["."]) and next_value is not None:
            values.append(0)
        elif word == "a" and next_value in _SCALES:
            values.append(1)
        elif word == "point" and values and (next_value is not None or following in _ZEROS):
            numbers += [_join_values(values), "."]
            values = []
        elif not (word == "and" and values and values[-1] in _SCALES and next_value):
            numbers.append(_join_values(values))
            values = []
            others.append(word)
    return "".join([*numbers, _join_values(values)]), " ".join(others)


def sound_alike(first: str, second: str) -> bool:
    """Return whether two English phrases have the same numbers, if "for" may be "four"."""
    forms = (
        " ".join(_HOMOPHONES.get(word, word) for word in spoken.split())
        for spoken in (first, second)
    )
    return len({split_numbers(form, is_english=True)[0] for form in forms}) == 1


def _join_values(values: Sequence[int]) -> str:
    """Return the digits for the values of consecutive number words, such as 19, 80 and 4."""
    # The terms of one number have falling sizes. A value that cannot continue it starts another.
    numbers: list[list[int]] = []
    for value in values:
        terms = numbers[-1] if numbers else []
        if value in _SCALES and terms:
            count = 0
            while terms and terms[-1] < value:
                count += terms.pop()
            terms.append(max(count, 1) * value)
        elif terms and value and terms[-1] >= 20 and terms[-1] % 10 ** len(str(value)) == 0:
            terms.append(value)
        else:
            numbers.append([value])
    return "".join(str(sum(terms)) for terms in numbers)
