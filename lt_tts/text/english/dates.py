"""Dates and times of day."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import cardinal, ordinal, plural, two_digits, year
from lt_tts.text.english.rules import (
    DASH,
    YEAR,
    Match,
    Rules,
    after,
    any_of,
    counts_things,
    full_stop,
    last_words,
    next_word,
)

rules = Rules()
#: These apply first, in the countries that write the day before the month.
day_first = Rules()

_MONTH = rf"(?i:{any_of([*tables.MONTHS, 'Sept', *(month[:3] for month in tables.MONTHS)])})"
_DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_END = r"\b(?![.,:]\d{1,3}\b| ?%)"
_TO = rf"(?: ?{DASH} ?| (to|and|through|until) )"
_HALF = r" ?([AaPp])(?:\.[Mm]\b\.?|[Mm]\b)"
_CLOCK = r"(?:2[0-4]|[01]?\d)(?:[:.][0-5]\d)?"
_IN_DIGITS = (
    r"(?<![\w/.-])(3[01]|[12]\d|0?[1-9])([-/.])(3[01]|[12]\d|0?[1-9])\2([12]\d{3}|\d\d)"
    r"(?![\w/]|[.-]\d)"
)
_WORDS_TOO = ("may", "march", "mar", "august", "dec", "sep", "jan")


def _month(name: str) -> str:
    return next(month for month in tables.MONTHS if month.startswith(name.title()))


def _date(month: str, day: str, in_year: str) -> str:
    return f"{tables.MONTHS[int(month) - 1]} {ordinal(day)}, {year(in_year)}"


def _is_another_word(match: Match, name: str) -> bool:
    """As in "12 may ride", unless a year or the end of the clause follows."""
    return name in _WORDS_TOO and bool(next_word(match))


@rules(rf"\b({YEAR})([-/])(0?[1-9]|1[0-2])\2(3[01]|[12]\d|0?[1-9])\b")
def _iso_date(match: Match) -> str:
    return _date(match[3], match[4], match[1])


@day_first(_IN_DIGITS)
def _date_with_day_first(match: Match) -> str | None:
    return _date_in_digits(match, is_day_first=int(match[3]) <= 12)


@rules(_IN_DIGITS)
def _date_with_month_first(match: Match) -> str | None:
    return _date_in_digits(match, is_day_first=int(match[1]) > 12)


def _date_in_digits(match: Match, is_day_first: bool) -> str | None:
    first, second = match[1], match[3]
    if min(int(first), int(second)) > 12 or (match[2] != "/" and len(match[4]) < 4):
        return None
    if is_day_first:
        return f"the {ordinal(first)} of {tables.MONTHS[int(second) - 1]} {year(match[4])}"
    return _date(first, second, match[4])


@rules(r"\b(?:([1-4])Q|Q([1-4])(?: (?='|20\d\d))?)'?(\d\d|20\d\d)\b")
def _quarter(match: Match) -> str:
    article = "" if last_words(match) == ["the"] else "the "
    return f"{article}{ordinal(match[1] or match[2])} quarter of {year(match[3])}"


@rules(rf"(?<=\d) ?{DASH} ?(?=(?=[A-Z]){_MONTH}\.? \d\d?\b)")
def _range_of_dates(match: Match) -> str:
    return " to "


@rules(rf"(?<![\w.,$£€])([Tt]he )?{_DAY}(?:{_TO}{_DAY})?[ -](?:of )?{_MONTH}\b(?:\.(?= [a-z\d]))?")
def _day_and_month(match: Match) -> str | None:
    is_plain = match[0].startswith(f"{match[2]} ") and not match[4]
    is_a_count = last_words(match)[0] in tables.BEFORE_AMOUNTS and match[5] in ("May", "March")
    is_a_verb = match[5] == "May" and next_word(match).istitle() and last_words(match) != ["on"]
    if is_plain and (
        _is_another_word(match, match[5]) or (is_a_count and next_word(match)) or is_a_verb
    ):
        return None
    last = f" {match[3] or 'to'} the {ordinal(match[4])}" if match[4] else ""
    return f"{match[1] or 'the '}{ordinal(match[2])}{last} of {_month(match[5])}"


@rules(rf"\b{_MONTH}(\.?)[ -](?:{_DAY}(?:{_TO}{_DAY})?{_END}(?:-(?={YEAR}))?|(?={YEAR}\b))")
def _month_and_day(match: Match) -> str | None:
    if (match[2] and match[1] in tables.MONTHS) or (
        not match[2] and _is_another_word(match, match[1])
    ):
        return None  # the number begins another sentence, or this is no month
    if not match[3]:
        return _month(match[1])
    word, is_plain = last_words(match)[0], match[0][-1].isdecimal()
    is_a_count = word in ("in", "last", "this", "next", "during", "every", "each") or (
        word not in ("on", "the", "of", "from", "by", "until", "") and counts_things(match)
    )
    if is_plain and is_a_count and next_word(match):
        return None
    last = f" {match[4] or 'to'} {ordinal(match[5])}" if match[5] else ""
    return f"{_month(match[1])} {ordinal(match[3])}{last}"


@rules(rf"(?<![\w.:,])({_CLOCK}(?:{_HALF})?) ?{DASH} ?(?={_CLOCK}{_HALF}|\d\d?:[0-5]\d\b)")
def _range_of_times(match: Match) -> str:
    return f"{match[1]} to "


@rules(rf"(?<![\w.:])(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))?(?::00)?{_HALF}")
def _time_of_half_day(match: Match) -> str:
    minutes = "" if match[2] in (None, "00") else f" {two_digits(match[2])}"
    half = "A-M" if match[3] in "Aa" else "P-M"
    stop = "" if next_word(match).isupper() and len(next_word(match)) > 2 else full_stop(match)
    return f"{cardinal(match[1].lstrip('0'))}{minutes} {half}{stop}"


@rules(r"(?<![\w:])(\d\d?):([0-5]\d):([0-5]\d)(?!:?\d)")
def _duration(match: Match) -> str:
    hours, minutes, seconds = (
        f"{cardinal(str(int(count)))} {unit}{'s' * (int(count) != 1)}"
        for count, unit in zip(match.groups(), ("hour", "minute", "second"), strict=True)
    )
    return f"{hours} {minutes} and {seconds}"


@rules(r"(?<![\w:])(2[0-4]|[01]?\d):([0-5]\d)(?!:?\d)")
def _time(match: Match) -> str:
    on_the_hour = "o'clock" if 1 <= int(match[1]) <= 12 else "hundred"
    minutes = on_the_hour if match[2] == "00" else two_digits(match[2])
    return f"{cardinal(str(int(match[1])))} {minutes}"


@rules(r"(?<![\w.,])(\d{3,4}) ?(A\.?D|B\.?C(?:\.?E)?|C\.?E)\b\.?")
def _year_of_an_era(match: Match) -> str:
    return f"{year(match[1])} {'-'.join(match[2].replace('.', ''))}{full_stop(match)}"


@rules(rf"(?:(?<!\w)')?\b({YEAR}|[1-9]0)'?s\b({DASH}(?='?\d+s))?")
def _decade(match: Match) -> str:
    return plural(year(match[1])) + " to " * bool(match[2])


@rules(rf"(?<![\w.,$£€-])({YEAR}|[1-9]\d\d) ?{DASH} ?({YEAR}|\d\d)(?![\w%]|[.,-]\d)")
def _range_of_years(match: Match) -> str | None:
    word = last_words(match)[0]
    if len(match[1]) == 3 and (len(match[2]) == 2 or word not in tables.BEFORE_YEARS):
        return None
    is_amount = counts_things(match) and word not in tables.BEFORE_YEARS
    has_unit = re.match(rf" ?{any_of(tables.UNITS)}\b", after(match))
    if is_amount or has_unit or word in tables.BEFORE_PLAIN_NUMBERS:
        return None
    return f"{year(match[1])} to {year(match[2])}"
