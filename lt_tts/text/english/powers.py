"""Rules that read exponents, and units that have them: `10^-3`, `60 m^2`, `kg/m^3` and `m s^-1`."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import decimal
from lt_tts.text.english.rules import START, Match, Rules, any_of, before, last_words

#: These rules apply before amounts are read, and leave digits and units for those rules.
notation = Rules(needs=r"\^|\d[eE]")
#: These rules read the powers that no amount has taken.
rules = Rules(needs=r"[/^]|\bper ")

_NAME = any_of([*tables.PERIODS, *tables.UNITS, *tables.LENGTHS], capture=False)
_LENGTH = any_of(tables.LENGTHS)
_SHAPES = {"2": "square", "3": "cubic", "sq": "square", "cu": "cubic"}
_POWERS = {"2": "squared", "3": "cubed"}

_DIVISOR = rf"(?:(sq|cu)\.? ?)?({_NAME})\^?([23])?"
_ONE_DIVISOR = rf"(?:(?:sq|cu)\.? ?)?{_NAME}(?:\^?[23])?\b(?!\^)"
#: This matches one or more units after slashes, as in `kWh/m^2/yr`. `read_divisors` reads a match.
DIVISORS = rf"(?:/{_ONE_DIVISOR})+"


def read_divisors(divisors: str | None) -> str:
    """Return the words for a match of `DIVISORS`, with a space in front."""
    words = ""
    for written in filter(None, (divisors or "").split("/")):
        if divisor := re.fullmatch(_DIVISOR, written):
            shape, unit, power = divisor.groups()
            words += f" per {unit_name(unit, power or shape, is_plural=False)}"
    return words


def unit_name(unit: str, power: str | None, is_plural: bool) -> str:
    """Return the name of a unit, such as "square meters" or "second squared".

    Args:
        unit: The abbreviation of the unit.
        power: One of "2", "3", "sq" and "cu", or None.
        is_plural: Whether to return the plural.
    """
    names = tables.LENGTHS.get(unit) or tables.UNITS.get(unit) or tables.AMBIGUOUS_UNITS.get(unit)
    if names:
        singular, plural = names
        name = plural if is_plural else singular
    else:
        name = tables.PERIODS[unit]
    if not power:
        return name
    if unit in tables.LENGTHS or power not in _POWERS:
        return f"{_SHAPES[power]} {name}"
    return f"{name} {_POWERS[power]}"


def _to_the_power(sign: str, exponent: str) -> str:
    if sign == "-":
        return f" to the power of minus {exponent}"
    return f" to the power of {exponent}"


@notation(r"(?<![\w.#-])(\d(?:\.\d+)?)[eE]([+-]?)0*(\d{1,3})(?![\w-]|\.\d)")
def _scientific(match: Match) -> str | None:
    """Rewrite `1.5e-3`. Without a point or a sign, a capital E is part of a code: seat 4E2."""
    if match[0].replace("E", "").isdecimal():
        return None
    return f"{match[1]} times 10{_to_the_power(match[2], match[3])}"


@notation(r"([\w)]{1,20}\^)\((-?\d+(?:\.\d+)?)\)")
def _bracketed_exponent(match: Match) -> str:
    """Rewrite `10^(-3)` as `10^-3`."""
    return match[1] + match[2]


@notation(rf"(?<!\S)(\S{{1,20}}) / (?={_LENGTH}\^[23](?!\d))({_ONE_DIVISOR})")
def _spaced_divisor(match: Match) -> str:
    """Rewrite `kg / m^3` as `kg/m^3`."""
    return f"{match[1]}/{match[3]}"


@notation(
    rf"{START}(\d[\d.,]*(?:\^-?\d+)?(?: ?{_NAME}(?:\^[23])?| [A-Za-zμ]{{1,4}})??)"
    rf"((?:[ ·⋅]{_NAME}\^-[123](?!\d))+)"
)
def _negative_powers(match: Match) -> str:
    """Rewrite `kg m^-3` as `kg/m^3`."""
    return match[1] + re.sub("[ ·⋅]", "/", match[2]).replace("^-1", "").replace("^-", "^")


@notation(rf"(?<=\d)\^(-?)(\d+)(?= ?{_NAME}\b)")
def _power_before_a_unit(match: Match) -> str:
    """Rewrite the exponent in `10^8 m/s`, so that the unit still follows a number."""
    return _to_the_power(match[1], match[2])


@rules(rf"(?<![\w/])({_NAME})(?=/{_LENGTH}\^[23])")
def _unit_with_no_amount(match: Match) -> str | None:
    """Read the unit in "measured in mg/m^3". One letter may be algebra, unless it follows "in"."""
    is_unit = len(match[1]) > 1 or last_words(match)[0] == "in"
    return tables.UNITS[match[1]][1] if is_unit and match[1] in tables.UNITS else None


@rules(rf"(?:(?<=[\w%)])| )({DIVISORS})|(?<=\bper )({_ONE_DIVISOR})(?:\.(?= [a-z]))?")
def _per_unit(match: Match) -> str | None:
    """Read divisors. After a word, they need a power: `people/km^2`, but not `and/or`."""
    if not re.search("[23]|sq|cu", match[0]) and not before(match, 1).isdecimal():
        return None
    return read_divisors(match[1]) if match[1] else read_divisors(match[2]).removeprefix(" per ")


@rules(rf"(?<![\w.,^])(?:(\d[\d.,]*) ?)?{_LENGTH}\^([23])(?!\d)({DIVISORS})?")
def _area_or_volume(match: Match) -> str | None:
    """Read a squared or cubed length. Without an amount before it, `m^2` may be algebra."""
    amount, unit, power, divisors = match.groups()
    if unit == "m" and not (amount or divisors or last_words(match)[0] in ("in", "many", "of")):
        return None
    name = unit_name(unit, power, is_plural=amount != "1") + read_divisors(divisors)
    return f"{decimal(amount)} {name}" if amount else name


@rules(r"(?<=[\w)])\^(-?)(\d+(?:\.\d+)?|[a-z]\b)")
def _power(match: Match) -> str:
    """Read any other exponent."""
    sign, exponent = match.groups()
    if not sign and exponent in _POWERS:
        return f" {_POWERS[exponent]}"
    words = exponent if exponent.isalpha() else decimal(exponent)
    return _to_the_power(sign, words)
