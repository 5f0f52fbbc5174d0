"""English numbers, money, dates, times and abbreviations, spelled out as they are said."""

import re
from collections.abc import Callable, Iterable

from lt_tts.text import english_words as words
from lt_tts.text.number_words import (
    cardinal,
    decimal,
    one_by_one,
    ordinal,
    plural,
    two_digits,
    year,
)

Rule = Callable[[re.Match[str]], str]

_LEAST_SHARE_OF_TELLTALES = 0.06

_WHOLE = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
_NUMBER = rf"(?:{_WHOLE}(?:\.\d+)*|(?<![\w.])\.\d+)"
_YEAR = r"(?:1[1-9]|20)\d\d"
_DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b(?![.,:]\d{1,3}\b)"
_MONTH_NAMES = [*words.MONTHS, "Sept", *(month[:3] for month in words.MONTHS)]
_ENDS_SENTENCE = re.compile(r"""["')]*(\s*$|\s+["'(]*[A-Z])""")

_RULES: list[tuple[re.Pattern[str], Rule]] = []


def spell_out(text: str) -> str:
    for pattern, rule in _RULES:
        text = pattern.sub(lambda match, rule=rule: _set_apart(match, rule(match)), text)  # type: ignore[misc]
    return text


def is_english(texts: Iterable[str]) -> bool:
    found = [word for text in texts for word in re.findall(r"[^\W\d_]+", text.lower())]
    telltales = sum(word in words.TELLTALES for word in found)
    return telltales > _LEAST_SHARE_OF_TELLTALES * len(found)


def _set_apart(match: re.Match[str], spoken: str) -> str:
    before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() :][:1]
    follows_stop = re.fullmatch(r"[.!?] ", match.string[max(0, match.start() - 2) : match.start()])
    if follows_stop and not match[0][0].islower():
        spoken = spoken[:1].upper() + spoken[1:]  # or it would not be seen to begin a sentence
    return " " * before.isalnum() + spoken + " " * after.isalnum()


def _rule(pattern: str) -> Callable[[Rule], Rule]:
    """Rules apply in the order they are written, so the particular come before the general."""

    def add(rule: Rule) -> Rule:
        _RULES.append((re.compile(pattern), rule))
        return rule

    return add


def _any_of(choices: Iterable[str]) -> str:
    return "(" + "|".join(map(re.escape, sorted(choices, key=len, reverse=True))) + ")"


def _full_stop(match: re.Match[str]) -> str:
    """An abbreviation's full stop stays if it ends the sentence too."""
    return "." * bool(match[0].endswith(".") and _ENDS_SENTENCE.match(match.string, match.end()))


def _month(name: str) -> str:
    return next(month for month in words.MONTHS if month.startswith(name))


def _date(month: str, day: str, in_year: str) -> str:
    return f"{words.MONTHS[int(month) - 1]} {ordinal(day)}, {year(in_year)}"


@_rule(rf"\b({_YEAR})([-/])(0[1-9]|1[0-2])\2(3[01]|[12]\d|0[1-9])\b")
def _iso_date(match: re.Match[str]) -> str:
    return _date(match[3], match[4], match[1])


@_rule(r"(?<![\w/])(3[01]|[12]\d|0?[1-9])/(3[01]|[12]\d|0?[1-9])/([12]\d{3}|\d\d)(?![\w/])")
def _slashed_date(match: re.Match[str]) -> str:
    month, day = (match[1], match[2]) if int(match[1]) <= 12 else (match[2], match[1])
    return _date(month, day, match[3]) if int(month) <= 12 else match[0]


@_rule(rf"(?<![\w.,$£€])([Tt]he )?{_DAY} (?:of )?{_any_of(_MONTH_NAMES)}\b(?:\.(?= \d))?")
def _day_and_month(match: re.Match[str]) -> str:
    return f"{match[1] or 'the '}{ordinal(match[2])} of {_month(match[3])}"


@_rule(rf"\b{_any_of(_MONTH_NAMES)}(\.?) (?:{_DAY}|(?={_YEAR}\b))")
def _month_and_day(match: re.Match[str]) -> str:
    if match[2] and match[1] in words.MONTHS:  # the number begins another sentence
        return match[0].rstrip()
    return _month(match[1]) + (f" {ordinal(match[3])}" if match[3] else "")


@_rule(r"(?<![\w.:])(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))? ?([AaPp])(?:\.[Mm]\b\.?|[Mm]\b)")
def _time_of_half_day(match: re.Match[str]) -> str:
    minutes = "" if match[2] in (None, "00") else f" {two_digits(match[2])}"
    half = "A-M" if match[3] in "Aa" else "P-M"
    return f"{cardinal(match[1].lstrip('0'))}{minutes} {half}{_full_stop(match)}"


@_rule(r"(?<![\w:])(2[0-4]|[01]?\d):([0-5]\d)(?!:?\d)")
def _time(match: re.Match[str]) -> str:
    on_the_hour = "o'clock" if 1 <= int(match[1]) <= 12 else "hundred"
    minutes = on_the_hour if match[2] == "00" else two_digits(match[2])
    return f"{cardinal(str(int(match[1])))} {minutes}"


@_rule(r"(?<![\w-])(?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4}\b|(?<![\w-])\d{3}-\d{3}[1-9]\b")
def _telephone(match: re.Match[str]) -> str:
    return ", ".join(one_by_one(group) for group in re.findall(r"\d+", match[0]))


@_rule(r"(?<![^\s(=])-(?=[$£€¥₹]?\.?\d)")
def _minus(match: re.Match[str]) -> str:
    return "minus "


@_rule(rf"(?<![\w.,-])({_NUMBER})[-\u2013](?=[$£€¥₹]?{_NUMBER}(?![\d-]))")
def _range(match: re.Match[str]) -> str:
    return f"{match[1]} to "


@_rule(rf"(?<![\w.,])({_NUMBER}) ?{_any_of(words.CURRENCIES)}(?!\.?\d)")
def _currency_sign_first(match: re.Match[str]) -> str:
    return match[2] + match[1]


@_rule(
    rf"{_any_of(words.CURRENCIES)} ?({_NUMBER})"
    r"(?: (thousand|million|billion|trillion)\b|(?i:(bn|[kmb]))\b)?"
)
def _money(match: re.Match[str]) -> str:
    one, several, small_one, small_several = words.CURRENCIES[match[1]]
    scale = match[3] or words.SCALES.get((match[4] or "").lower())
    whole, _, fraction = match[2].partition(".")
    if scale or len(fraction) > 2:
        return " ".join(filter(None, [decimal(match[2]), scale, several]))
    whole, small = whole.lstrip("0"), fraction.ljust(2, "0").lstrip("0")
    parts = [f"{cardinal(whole or '0')} {one if whole == '1' else several}"]
    parts = parts if whole or not small else []
    if small:
        parts.append(f"{cardinal(small)} {small_one if small == '1' else small_several}")
    return " and ".join(parts)


@_rule(r"(?<![\w/.,])(?:(\d+) )?([1-9])/([2-9]|10|16)(?![\w/])")
def _fraction(match: re.Match[str]) -> str:
    if int(match[2]) >= int(match[3]):
        return match[0]
    part = {"2": "half", "4": "quarter"}.get(match[3]) or ordinal(match[3])
    whole = f"{cardinal(match[1])} and " if match[1] else ""
    return f"{whole}{cardinal(match[2])} {part}{'s' * (match[2] != '1')}"


@_rule(rf"(?<!\d)({_NUMBER}) ?{_any_of(words.UNITS)}(?![^\W\d])(?:\.(?= [a-z]))?")
def _measure(match: re.Match[str]) -> str:
    return f"{decimal(match[1])} {words.UNITS[match[2]][match[1] != '1']}"


@_rule(rf"\b(?i:{_any_of(words.LABELS)})\. ?(?=\d)|#(?=\d)")
def _label(match: re.Match[str]) -> str:
    return words.LABELS[(match[1] or "no").lower()]


@_rule(rf"(?<!\d)({_WHOLE})(?i:st|nd|rd|th)\b")
def _ordinal(match: re.Match[str]) -> str:
    return ordinal(match[1])


@_rule(rf"(?:(?<!\w)')?\b({_YEAR}|[1-9]0)'?s\b")
def _decade(match: re.Match[str]) -> str:
    return plural(year(match[1]))


@_rule(rf"(?<!\d){_NUMBER}")
def _number(match: re.Match[str]) -> str:
    return year(match[0]) if re.fullmatch(_YEAR, match[0]) else decimal(match[0])


@_rule(rf"\b(?i:{_any_of(words.CONNECTIVES)})\b\.?")
def _connective(match: re.Match[str]) -> str:
    return words.CONNECTIVES[match[1].lower()]


@_rule(rf"(\w+ )?\b{_any_of(words.STREETS)}\b\.?")
def _street(match: re.Match[str]) -> str:
    """As in "on Baker St. today", but not "Visit St. Paul" or "met Dr. Watson"."""
    name_follows = re.match(r" [A-Z]", match.string[match.end() :][:2])
    before = match.string[max(0, match.start() - 2) : match.start()]
    name_precedes = match[1] and match[1][0].isupper() and re.fullmatch(r"\w ", before)
    if not match[1] or (name_follows and not name_precedes):
        return match[0]
    if match[2] == "Dr" and (name_follows or not name_precedes):
        return match[0]
    return f"{match[1]}{words.STREETS[match[2]]}{_full_stop(match)}"


@_rule(rf"\b{_any_of(words.TITLES)}(?:\.(?= ?\w)|\b(?= [A-Z]))|\b(?i:(mrs?|dr))\b\.?")
def _title(match: re.Match[str]) -> str:
    return words.TITLES[match[1] or match[2].title()]


@_rule(rf"\b{_any_of(words.ABBREVIATIONS)}(?:\.|(?![\w'-]))")
def _abbreviation(match: re.Match[str]) -> str:
    return words.ABBREVIATIONS[match[1]] + _full_stop(match)


@_rule(r"\b(?:[A-Z]\.){2,}|\b[A-HJ-Z]\.(?= [A-Z])")
def _initials(match: re.Match[str]) -> str:
    ends_text = not match.string[match.end() :][:3].strip("\"') ")
    return match[0].rstrip(".").replace(".", "-") + "." * ends_text


@_rule(_any_of(words.SIGNS))
def _sign(match: re.Match[str]) -> str:
    return words.SIGNS[match[1]]
