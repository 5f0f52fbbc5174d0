"""Rules that read money, measurements, fractions, ranges and arithmetic."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import cardinal, decimal, ordinal
from lt_tts.text.english.powers import DIVISORS, read_divisors, unit_name
from lt_tts.text.english.rules import (
    DASH,
    NUMBER,
    START,
    WHOLE,
    Match,
    Rules,
    after,
    any_of,
    before,
    last_words,
    next_word,
    precedes_plural,
)
from lt_tts.text.english.units import is_unit

rules = Rules(needs=r"[\d=]")

_CURRENCY = any_of(tables.CURRENCIES)
_SCALE_WORD = r"(?i:thousand|million|billion|trillion)"
_SCALE = rf"(?:[ -]?({_SCALE_WORD}|(?i:bn|mn|tn|mln|bln|trn))\b|((?i:[kmbt]))\b| ([MBKb]|m)\b)"
_UPPERCASE_UNITS = ("KM", "KG", "CM", "ML", "MG", "LB", "LBS", "OZ", "FT", "MPH", "HRS", "MINS")
_UNIT = rf"(?:{any_of(tables.UNITS)}|{any_of(_UPPERCASE_UNITS)})"
_PER = rf"({DIVISORS})?"


def _describes_a_noun(match: Match) -> bool:
    """Return whether an amount modifies a noun, as in "a $20 bill", so its unit is singular."""
    second_last, last = last_words(match, 2)
    follows_determiner = last in tables.DETERMINERS or (
        second_last in ("a", "an") and last not in tables.FUNCTION_WORDS | tables.BEFORE_AMOUNTS
    )
    word = next_word(match).lower()
    is_noun = word and word not in tables.FUNCTION_WORDS and not word.endswith(("ed", "ly"))
    is_counted = last.isdecimal() or last in ("two", "three", "four", "five", "six", "several")
    return bool(is_noun and (follows_determiner or (is_counted and precedes_plural(match))))


@rules(r"(?<![\w=+-])(\w{1,9}) ?- ?(?=\w{1,9} ?=)")
def _subtraction(match: Match) -> str:
    """Read a hyphen on the left side of an equation as "minus"."""
    return f"{match[1]} minus "


@rules(rf"(?<![^\s(=\"'~:/,;])(?<!\d ){DASH}(?={_CURRENCY}?\.?\d)")
def _minus(match: Match) -> str:
    """Read the sign of a negative number."""
    return "minus "


@rules(rf"{any_of(tables.COMPARISONS)} ?(?=(?:minus )?{_CURRENCY}?\.?\d)")
def _comparison(match: Match) -> str:
    """Read a comparison before a number. A tilde between two numbers makes a range."""
    if match[1] == "~" and before(match, 1).isdecimal():
        return " to "
    return f"{tables.COMPARISONS[match[1]]} "


@rules(rf"(?<![\w.,])({NUMBER}) ?([$£€¥₹₩₽₴₪₺₱₦])(?!\.?\d)")
def _currency_sign_first(match: Match) -> str:
    """Move a currency sign before its number, where `_money` expects it."""
    return match[2] + match[1]


@rules(
    rf"(?<![A-Z]){_CURRENCY} ?(?:({NUMBER})(?: ?{DASH} ?| to )(?={NUMBER}(?! ?%)))?"
    rf"({NUMBER}){_SCALE}?{_PER}({DASH}(?={_CURRENCY}))?",
    needs=_CURRENCY,
)
def _money(match: Match) -> str:
    """Read an amount of money, such as "$3.50", "$2-3 million" or "$20/hr"."""
    sign, range_start, amount, *scales, divisors, dash, _ = match.groups()
    singular, plural, cent_singular, cent_plural = tables.CURRENCIES[sign]
    name = singular if _describes_a_noun(match) else plural
    scale = next(filter(None, scales), "").lower()
    suffix = read_divisors(divisors)
    if dash:
        suffix += " to "

    whole, _, fraction = amount.partition(".")
    is_whole_cents = not fraction or (fraction.isdecimal() and len(fraction.rstrip("0")) <= 2)
    if scale or range_start or not is_whole_cents:
        words = [decimal(range_start), "to"] if range_start else []
        words += [decimal(amount), tables.SCALES.get(scale, scale), name]
        return " ".join(filter(None, words)) + suffix

    whole = whole.lstrip("0")
    cents = fraction.ljust(2, "0")[:2].lstrip("0")
    parts = []
    if whole or not cents:
        parts.append(f"{cardinal(whole or '0')} {singular if whole == '1' else name}")
    if cents:
        cent_name = cent_singular if cents == "1" or name != plural else cent_plural
        parts.append(f"{cardinal(cents)} {cent_name}")
    return " and ".join(parts) + suffix


@rules(
    rf"(?<![\w/.,])(?:(\d{{1,3}})[ -])?(\d{{1,5}})/(\d{{1,5}})(?:(?i:st|nd|rd|th)s?)?"
    rf"(?![\w/]|[.,]\d)( ?{_UNIT}\b(?:\^([23]))?)?",
    needs=r"\d/\d",
)
def _fraction(match: Match) -> str | None:
    """Read a fraction, with any whole number and unit: "2 1/2 km"."""
    whole, numerator, denominator, _, unit, uppercase_unit, power = match.groups()
    if (numerator, denominator) in (
        ("24", "7"),
        ("9", "11"),
        ("50", "50"),
        ("20", "20"),
    ) and not whole:
        return f"{cardinal(numerator)} {cardinal(denominator)}"
    is_common = int(denominator) in (2, 3, 4, 8) and int(numerator) < 30
    if (
        numerator[0] == "0"
        or denominator[0] == "0"
        or not (int(numerator) < int(denominator) or is_common)
    ):
        return None
    if len(numerator) == 4 == len(denominator):  # These are two years.
        return None
    part = {"2": "half", "4": "quarter"}.get(denominator) or ordinal(denominator)
    if int(denominator) in (100, 1000):
        part = part.removeprefix("one ")
    if numerator != "1":
        part = "halves" if part == "half" else f"{part}s"
    words = f"{cardinal(numerator)} {part}"
    name = ""
    if unit or uppercase_unit:
        name = " " + unit_name(unit or uppercase_unit.lower(), power, is_plural=bool(whole))
    if whole:
        words = f"{cardinal(whole)} and {'a half' if words == 'one half' else words}"
    return words + name


@rules(
    rf"(?<![\w.,-])({NUMBER}(?:%|°[CF]?)?)(?:{DASH}|(?<=\d) {DASH} )((?:minus )?{NUMBER})(?![\d-])"
)
def _range(match: Match) -> str:
    """Replace the dash of a range with "to", and leave the numbers to later rules."""
    is_amount = (
        precedes_plural(match)
        or re.match(rf" ?{_UNIT}\b", after(match))
        or last_words(match)[0] in tables.BEFORE_PLAIN_NUMBERS
    )
    ends = []
    for end in match.groups():
        # A thousands separator keeps later rules from reading an amount as a year.
        looks_like_year = re.fullmatch(r"[12]\d{3}", end)
        ends.append(f"{int(end):,}" if is_amount and looks_like_year else end)
    return " to ".join(ends)


@rules(rf"(?<=\d) ?[x\u00d7] ?(?={WHOLE}(?!\^|\d| to the power))")
def _dimensions(match: Match) -> str | None:
    """Read an "x" between numbers as "times" in an equation, and otherwise as "by"."""
    if "=" in after(match, 12):
        return " times "
    if before(match, 2).strip() == "0":  # This starts a hexadecimal number.
        return None
    return " by "


@rules(r"(?<![\w.])([2-7])(?:'| ?ft) ?(\d|1[01])(?:\"|''| ?in\b)")
def _height(match: Match) -> str:
    """Read a height in feet and inches, such as "5 ft 11 in"."""
    return f"{cardinal(match[1])} foot {cardinal(match[2])}"


@rules(
    rf"{START}({NUMBER})( ?){any_of(tables.AMBIGUOUS_UNITS)}{_PER}"
    r"(?![\w^]|['-]\w)(?:\.(?= [a-z]|[,;]))?",
    needs=rf"\d ?{any_of(tables.AMBIGUOUS_UNITS)}\b",
)
def _ambiguous_measure(match: Match) -> str | None:
    """Read a unit that is also a letter or a word: "It draws 3 A", but not "seat 3 A"."""
    amount, space, unit, divisors = match.groups()
    if unit == "p" and "^" not in (divisors or ""):  # These are pence, as in "28p/kWh".
        return None
    if not divisors and (
        unit in ("S", "bit") or not is_unit(match, amount, unit, is_joined=not space)
    ):
        return None
    name = unit_name(unit, None, is_plural=amount != "1" and not _describes_a_noun(match))
    return f"{decimal(amount)} {name}{read_divisors(divisors)}"


@rules(
    rf"{START}({NUMBER})((?: {_SCALE_WORD})?)(?:[ -]?(sq|cu)\.?)?[ -]?{_UNIT}"
    rf"(?:\^([23])|(?<=m)([23]))?{_PER}(?![\w'-]\w|\w)(?:\.(?= [a-z]))?"
)
def _measure(match: Match) -> str | None:
    """Read a number with a unit, such as "5 km" or "60 sq ft"."""
    amount, scale, shape, unit, uppercase_unit, power, plain_power, divisors = match.groups()
    unit = unit or uppercase_unit.lower()
    is_joined = match[0][len(amount)] != " "
    if len(unit) == 1 and unit.isalpha():
        is_in_code = before(match, 1).isalpha()
        is_initial = unit.isupper() and not is_joined and next_word(match).istitle()
        if is_in_code or is_initial:
            return None
    is_length = next_word(match) in tables.MEASURED_IN_METERS or _describes_a_noun(match)
    if unit == "m" and is_joined and precedes_plural(match) and not is_length:
        return f"{decimal(amount)} million"
    is_one = (amount == "1" and not scale) or _describes_a_noun(match)
    name = unit_name(unit, power or plain_power or shape, is_plural=not is_one)
    return f"{decimal(amount)}{scale} {name}{read_divisors(divisors)}"


@rules(rf"(?<![\w.,])({NUMBER}) ?((?i:bn|mn|tn)|(?<=\d)k)\b")
def _scaled(match: Match) -> str:
    """Read a number with an abbreviated scale, such as "5k" or "2bn"."""
    return f"{decimal(match[1])} {tables.SCALES[match[2].lower()]}"
