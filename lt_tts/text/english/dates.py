"""Rules that read dates and times of day."""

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
    last_words,
    next_word,
    precedes_plural,
    sentence_period,
)
from lt_tts.text.english.units import is_in_seconds

rules = Rules(needs=r"\d")
#: These rules apply first, in the countries that write the day before the month.
day_first = Rules(needs=r"\d[-/.]\d")

_MONTH = rf"(?i:{any_of([*tables.MONTHS, 'Sept', *(month[:3] for month in tables.MONTHS)])})"
_DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_END = r"\b(?![.,:]\d{1,3}\b| ?%)"
_TO = rf"(?: ?{DASH} ?| (to|and|through|until) )"
_AM_PM = r" ?([AaPp])(?:\.[Mm]\b\.?|[Mm]\b)"
_CLOCK = r"(?:2[0-4]|[01]?\d)(?:[:.][0-5]\d)?"
_NUMERIC_DATE = (
    r"(?<![\w/.-])(3[01]|[12]\d|0?[1-9])([-/.])(3[01]|[12]\d|0?[1-9])\2([12]\d{3}|\d\d)"
    r"(?![\w/]|[.-]\d)"
)
_AMBIGUOUS_MONTHS = ("may", "march", "mar", "august", "dec", "sep", "jan")


def _month_name(name: str) -> str:
    """Return the full name of a month from its abbreviation, in any case."""
    return next(month for month in tables.MONTHS if month.startswith(name.title()))


def _read_date(month: str, day: str, year_digits: str) -> str:
    """Read a date with the month first, from its three numbers."""
    return f"{tables.MONTHS[int(month) - 1]} {ordinal(day)}, {year(year_digits)}"


def _is_another_word(match: Match, name: str) -> bool:
    """Return whether a month's name is probably an ordinary word, as in "12 may ride"."""
    return name in _AMBIGUOUS_MONTHS and bool(next_word(match))


@rules(rf"\b({YEAR})([-/])(0?[1-9]|1[0-2])\2(3[01]|[12]\d|0?[1-9])\b")
def _iso_date(match: Match) -> str:
    """Read a date such as "2024-03-05"."""
    return _read_date(match[3], match[4], match[1])


@day_first(_NUMERIC_DATE)
def _date_with_day_first(match: Match) -> str | None:
    """Read "3/5/2024" with the day first, unless the second number cannot be a month."""
    return _read_numeric_date(match, is_day_first=int(match[3]) <= 12)


@rules(_NUMERIC_DATE)
def _date_with_month_first(match: Match) -> str | None:
    """Read "3/5/2024" with the month first, unless the first number cannot be a month."""
    return _read_numeric_date(match, is_day_first=int(match[1]) > 12)


def _read_numeric_date(match: Match, is_day_first: bool) -> str | None:
    """Read a match of `_NUMERIC_DATE`, or return None if it is not a date."""
    first = match[1]
    second = match[3]
    if min(int(first), int(second)) > 12 or (match[2] != "/" and len(match[4]) < 4):
        return None
    if is_day_first:
        return f"the {ordinal(first)} of {tables.MONTHS[int(second) - 1]} {year(match[4])}"
    return _read_date(first, second, match[4])


@rules(r"\b(?:([1-4])Q|Q([1-4])(?: (?='|20\d\d))?)'?(\d\d|20\d\d)\b")
def _quarter(match: Match) -> str:
    """Read a financial quarter, such as "Q4 2024" or "4Q24"."""
    article = "" if last_words(match) == ["the"] else "the "
    return f"{article}{ordinal(match[1] or match[2])} quarter of {year(match[3])}"


@rules(rf"(?<=\d) ?{DASH} ?(?=(?=[A-Z]){_MONTH}\.? \d\d?\b)")
def _range_of_dates(match: Match) -> str:
    """Read the dash in "May 5 - June 2"."""
    return " to "


@rules(rf"(?<![\w.,$£€])([Tt]he )?{_DAY}(?:{_TO}{_DAY})?[ -](?:of )?{_MONTH}\b(?:\.(?= [a-z\d]))?")
def _day_and_month(match: Match) -> str | None:
    """Read a date with the day first, such as "22 May" or "3rd-5th of June"."""
    is_plain = match[0].startswith(f"{match[2]} ") and not match[4]
    is_a_count = last_words(match)[0] in tables.BEFORE_AMOUNTS and match[5] in ("May", "March")
    is_a_verb = match[5] == "May" and next_word(match).istitle() and last_words(match) != ["on"]
    is_ambiguous = _is_another_word(match, match[5]) or (is_a_count and next_word(match))
    if is_plain and (is_ambiguous or is_a_verb):
        return None
    last = f" {match[3] or 'to'} the {ordinal(match[4])}" if match[4] else ""
    return f"{match[1] or 'the '}{ordinal(match[2])}{last} of {_month_name(match[5])}"


@rules(rf"\b{_MONTH}(\.?)[ -](?:{_DAY}(?:{_TO}{_DAY})?{_END}(?:-(?={YEAR}))?|(?={YEAR}\b))")
def _month_and_day(match: Match) -> str | None:
    """Read a date with the month first, such as "Jan. 5" or "Sept. 1905"."""
    has_period = bool(match[2])
    if has_period and match[1] in tables.MONTHS:
        return None  # The period ends a sentence, and the number starts the next one.
    if not has_period and _is_another_word(match, match[1]):
        return None
    if not match[3]:
        return _month_name(match[1])
    word = last_words(match)[0]
    is_plain = match[0][-1].isdecimal()
    is_a_count = word in ("in", "last", "this", "next", "during", "every", "each") or (
        word not in ("on", "the", "of", "from", "by", "until", "") and precedes_plural(match)
    )
    if is_plain and is_a_count and next_word(match):
        return None
    last = f" {match[4] or 'to'} {ordinal(match[5])}" if match[5] else ""
    return f"{_month_name(match[1])} {ordinal(match[3])}{last}"


@rules(rf"(?<![\w.:,])({_CLOCK}(?:{_AM_PM})?) ?{DASH} ?(?={_CLOCK}{_AM_PM}|\d\d?:[0-5]\d\b)")
def _range_of_times(match: Match) -> str:
    """Read the dash in "9-5pm" or "9:00-10:30"."""
    return f"{match[1]} to "


@rules(rf"(?<![\w.:])(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))?(?::00)?{_AM_PM}")
def _twelve_hour_time(match: Match) -> str:
    """Read a time with a.m. or p.m."""
    minutes = "" if match[2] in (None, "00") else f" {two_digits(match[2])}"
    am_pm = "A-M" if match[3] in "Aa" else "P-M"
    # A name, such as that of a day or a time zone, continues the sentence.
    precedes_name = next_word(match) and next_word(match).lower() not in tables.FUNCTION_WORDS
    period = "" if precedes_name else sentence_period(match)
    return f"{cardinal(match[1].lstrip('0'))}{minutes} {am_pm}{period}"


@rules(r"(?<![\w:])(\d\d?):([0-5]\d):([0-5]\d)(?!:?\d)")
def _duration(match: Match) -> str:
    """Read hours, minutes and seconds, such as "1:02:03"."""
    parts = []
    for digits, unit in zip(match.groups(), ("hour", "minute", "second"), strict=True):
        count = int(digits)
        name = unit if count == 1 else f"{unit}s"
        parts.append(f"{cardinal(str(count))} {name}")
    hours, minutes, seconds = parts
    return f"{hours} {minutes} and {seconds}"


@rules(r"(?<![\w:])(2[0-4]|[01]?\d):([0-5]\d)(?!:?\d)")
def _time(match: Match) -> str:
    """Read a time such as "3:00" or "14:05"."""
    on_the_hour = "o'clock" if 1 <= int(match[1]) <= 12 else "hundred"
    minutes = on_the_hour if match[2] == "00" else two_digits(match[2])
    return f"{cardinal(str(int(match[1])))} {minutes}"


@rules(r"(?<![\w.,])(\d{3,4}) ?(A\.?D|B\.?C(?:\.?E)?|C\.?E)\b\.?")
def _year_of_an_era(match: Match) -> str:
    """Read a year with an era, such as "753 BC"."""
    return f"{year(match[1])} {'-'.join(match[2].replace('.', ''))}{sentence_period(match)}"


@rules(rf"(?:(?<!\w)')?\b({YEAR}|[1-9]0)'?s\b({DASH}(?='?\d+s))?")
def _decade(match: Match) -> str | None:
    """Read a decade, such as "1990s"."""
    if "'" not in match[0] and is_in_seconds(match):
        return None
    words = plural(year(match[1]))
    return f"{words} to " if match[2] else words


@rules(rf"(?<![\w.,$£€-])({YEAR}|[1-9]\d\d) ?{DASH} ?({YEAR}|\d\d)(?![\w%]|[.,-]\d)")
def _range_of_years(match: Match) -> str | None:
    """Read a range such as "1914-18" as years, unless the context shows that it is an amount."""
    word = last_words(match)[0]
    if len(match[1]) == 3 and (len(match[2]) == 2 or word not in tables.BEFORE_YEARS):
        return None
    is_amount = precedes_plural(match) and word not in tables.BEFORE_YEARS
    has_unit = re.match(rf" ?{any_of(tables.UNITS)}\b", after(match))
    if is_amount or has_unit or word in tables.BEFORE_PLAIN_NUMBERS:
        return None
    return f"{year(match[1])} to {year(match[2])}"
