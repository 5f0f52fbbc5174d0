"""Rules for the numbers that remain: ordinals, years, amounts and Roman numerals."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import (
    cardinal,
    decimal,
    digit_by_digit,
    ordinal,
    roman_to_digits,
    year,
)
from lt_tts.text.english.rules import (
    NUMBER,
    ROMAN,
    WHOLE,
    YEAR,
    Match,
    Rules,
    after,
    before,
    last_words,
    next_word,
    precedes_plural,
)

rules = Rules()


@rules(rf"(?<!\d)({WHOLE})(?i:st|nd|rd|th)\b", needs=r"\d")
def _ordinal(match: Match) -> str:
    """Read an ordinal, such as "21st"."""
    return ordinal(match[1])


@rules(rf"(?<!\d){NUMBER}", needs=r"\d")
def _number(match: Match) -> str:
    """Read any other number as a code, an amount or a year, depending on its context."""
    number = match[0]
    word = last_words(match)[0]
    follows_letter = before(match, 1).isalpha()
    is_year_or_round = re.fullmatch(rf"{YEAR}|\d+00", number)
    if len(number) > 3 and number.isdecimal() and follows_letter and not is_year_or_round:
        return digit_by_digit(number)
    if not re.fullmatch(YEAR, number) or word in tables.BEFORE_PLAIN_NUMBERS:
        return decimal(number)

    follows_ordinal = (
        word.endswith(("st", "nd", "rd", "th"))
        and word not in tables.FUNCTION_WORDS | tables.BEFORE_AMOUNTS
    )
    is_recent_year = number >= "1900" and not number.endswith("00")
    is_in_date = (
        word in tables.BEFORE_YEARS
        or word.title() in tables.MONTHS
        or follows_ordinal
        or before(match, 5) == "A.D. "
        or (word in ("by", "for", "from") and is_recent_year)
    )
    if precedes_plural(match) and not is_in_date:
        return decimal(number)
    return year(number)


@rules(rf"\b([A-Za-z]{{1,20}}) ({ROMAN})\b(?!-\w|'[^s]|\.[A-Z])", needs=r" [IVXLCDM]+\b")
def _roman(match: Match) -> str | None:
    """Read a Roman numeral after a word, as in "Chapter IV" or "Henry VIII".

    A lone I is more often the pronoun, and any other lone letter is more often an initial.
    """
    word, numeral = match.groups()
    if not numeral:
        return None
    digits = roman_to_digits(numeral)
    is_large = int(digits) > 39
    as_cardinal = f"{word} {cardinal(digits)}"
    as_ordinal = f"{word} the {ordinal(digits)}"
    following = next_word(match)
    may_be_pronoun = numeral == "I" and following and following.lower() not in tables.NOT_AFTER_I
    may_be_initial = len(numeral) == 1 and re.match(r"\.? [A-Z][a-z]", after(match, 4))

    if word.lower() in tables.NUMBERED and numeral not in ("C", "D", "M", "L"):
        if is_large and word.lower() not in tables.NUMBERED_HIGH:
            return None  # These are letters, as in "type CD" and "class XL".
        is_title = word[0].isupper() and (
            before(match, 2).strip() or word not in ("Part", "Book", "Act", "Class")
        )
        return None if may_be_pronoun and not is_title else as_cardinal

    if not word.istitle() or word.lower() in tables.FUNCTION_WORDS or is_large:
        return None
    has_royal_title = not tables.RULER_TITLES.isdisjoint(last_words(match, 2))
    if word in tables.RULER_NAMES and (has_royal_title or not (may_be_pronoun or may_be_initial)):
        return as_ordinal
    starts_sentence = before(match, 2).strip(" .!?") == ""
    if len(numeral) == 1 or numeral in ("XX", "XXX") or (numeral == "IV" and starts_sentence):
        return None
    previous_words = before(match).split()
    is_heir = previous_words and previous_words[-1].istitle() and numeral in ("II", "III")
    return as_ordinal if is_heir or has_royal_title else as_cardinal


@rules(r"(?<![\w'.-])(?:[IVX]{2,7}|[ivx]{2,7})(?![\w'-]|\.\w)", needs=r"\b[IVXivx]{2,7}\b")
def _other_roman(match: Match) -> str | None:
    """Read a numeral that no word introduces, for which espeak-ng would say "roman" first."""
    numeral = match[0].upper()
    if match[0] in ("vi", "xi") or not re.fullmatch(ROMAN, numeral):
        return None
    is_in_list = last_words(match)[0] in ("and", "or", "to", "through") or (
        not last_words(match)[0] and not next_word(match).islower()
    )
    if numeral in ("IV", "XX", "XXX") and not is_in_list:
        return "-".join(numeral)  # As in "an IV drip".
    return cardinal(roman_to_digits(numeral))
