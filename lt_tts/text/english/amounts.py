"""Money, measures, fractions, ranges and arithmetic."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import cardinal, decimal, ordinal
from lt_tts.text.english.powers import DIVISORS, per, unit_name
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
    counts_things,
    last_words,
    next_word,
)

rules = Rules()

_SIGN = any_of(tables.CURRENCIES)
_BIG = r"(?i:thousand|million|billion|trillion)"
_SCALE = rf"(?:[ -]?({_BIG}|(?i:bn|mn|tn|mln|bln|trn))\b|((?i:[kmbt]))\b| ([MBKb]|m)\b)"
_IN_CAPITALS = ("KM", "KG", "CM", "ML", "MG", "LB", "LBS", "OZ", "FT", "MPH", "HRS", "MINS")
_UNIT = rf"(?:{any_of(tables.UNITS)}|{any_of(_IN_CAPITALS)})"
_PER = rf"({DIVISORS})?"


def _describes_a_noun(match: Match) -> bool:
    """As in "a $20 bill" and "one hard 10 km walk", where the unit has no plural."""
    far, near = last_words(match, 2)
    follows_determiner = near in tables.DETERMINERS or (
        far in ("a", "an") and near not in tables.FUNCTION_WORDS | tables.BEFORE_AMOUNTS
    )
    word = next_word(match).lower()
    is_noun = word and word not in tables.FUNCTION_WORDS and not word.endswith(("ed", "ly"))
    is_counted = near.isdecimal() or near in ("two", "three", "four", "five", "six", "several")
    return bool(is_noun and (follows_determiner or (is_counted and counts_things(match))))


@rules(r"(?<![\w=+-])(\w{1,9}) ?- ?(?=\w{1,9} ?=)")
def _subtraction(match: Match) -> str:
    return f"{match[1]} minus "


@rules(rf"(?<![^\s(=\"'~:/,;])(?<!\d ){DASH}(?={_SIGN}?\.?\d)")
def _minus(match: Match) -> str:
    return "minus "


@rules(rf"{any_of(tables.COMPARISONS)} ?(?=(?:minus )?{_SIGN}?\.?\d)")
def _comparison(match: Match) -> str:
    return (
        " to "
        if match[1] == "~" and before(match, 1).isdecimal()
        else f"{tables.COMPARISONS[match[1]]} "
    )


@rules(rf"(?<![\w.,])({NUMBER}) ?([$£€¥₹₩₽₴₪₺₱₦])(?!\.?\d)")
def _currency_sign_first(match: Match) -> str:
    return match[2] + match[1]


@rules(
    rf"(?<![A-Z]){_SIGN} ?(?:({NUMBER})(?: ?{DASH} ?| to )(?={NUMBER}(?! ?%)))?"
    rf"({NUMBER}){_SCALE}?{_PER}({DASH}(?={_SIGN}))?"
)
def _money(match: Match) -> str:
    sign, least, amount, *scales, period, dash, _ = match.groups()
    one, several, small_one, small_several = tables.CURRENCIES[sign]
    scale = next((tables.SCALES.get(each.lower(), each.lower()) for each in scales if each), None)
    name, rest = one if _describes_a_noun(match) else several, per(period) + " to " * bool(dash)
    whole, _, fraction = amount.partition(".")
    if scale or least or len(fraction.rstrip("0")) > 2 or (not fraction.isdecimal() and fraction):
        words = [least and f"{decimal(least)} to", decimal(amount), scale, name]
        return " ".join(filter(None, words)) + rest
    whole, small = whole.lstrip("0"), fraction.ljust(2, "0")[:2].lstrip("0")
    parts = [f"{cardinal(whole or '0')} {one if whole == '1' else name}"]
    parts = parts if whole or not small else []
    if small:
        parts.append(
            f"{cardinal(small)} {small_one if small == '1' or name != several else small_several}"
        )
    return " and ".join(parts) + rest


@rules(
    rf"(?<![\w/.,])(?:(\d{{1,3}})[ -])?(\d{{1,5}})/(\d{{1,5}})(?:(?i:st|nd|rd|th)s?)?"
    rf"(?![\w/]|[.,]\d)( ?{_UNIT}\b(?:\^([23]))?)?"
)
def _fraction(match: Match) -> str | None:
    whole, top, bottom, _, unit, in_capitals, power = match.groups()
    if (top, bottom) in (("24", "7"), ("9", "11"), ("50", "50"), ("20", "20")) and not whole:
        return f"{cardinal(top)} {cardinal(bottom)}"
    is_usual = int(bottom) in (2, 3, 4, 8) and int(top) < 30
    if top[0] == "0" or bottom[0] == "0" or not (int(top) < int(bottom) or is_usual):
        return None
    if len(top) == 4 == len(bottom):  # two years
        return None
    part = {"2": "half", "4": "quarter"}.get(bottom) or ordinal(bottom)
    part = part.removeprefix("one ") if int(bottom) in (100, 1000) else part
    said = f"{cardinal(top)} {part if top == '1' else part.replace('half', 'halve') + 's'}"
    name = ""
    if unit or in_capitals:
        name = " " + unit_name(unit or in_capitals.lower(), power, is_plural=bool(whole))
    if whole:
        said = f"{cardinal(whole)} and {'a half' if said == 'one half' else said}"
    return said + name


@rules(
    rf"(?<![\w.,-])({NUMBER}(?:%|°[CF]?)?)(?:{DASH}|(?<=\d) {DASH} )((?:minus )?{NUMBER})(?![\d-])"
)
def _range(match: Match) -> str:
    """The two ends of a range of amounts are no years."""
    is_amount = (
        counts_things(match)
        or re.match(rf" ?{_UNIT}\b", after(match))
        or last_words(match)[0] in tables.BEFORE_PLAIN_NUMBERS
    )
    ends = (
        f"{int(end):,}" if is_amount and re.fullmatch(r"[12]\d{3}", end) else end
        for end in match.groups()
    )
    return " to ".join(ends)


@rules(rf"(?<=\d) ?[x\u00d7] ?(?={WHOLE}(?!\^|\d| to the power))")
def _dimensions(match: Match) -> str | None:
    return (
        " times "
        if "=" in after(match, 12)
        else None
        if before(match, 2).strip() == "0"
        else " by "
    )


@rules(r"(?<![\w.])([2-7])(?:'| ?ft) ?(\d|1[01])(?:\"|''| ?in\b)")
def _height(match: Match) -> str:
    return f"{cardinal(match[1])} foot {cardinal(match[2])}"


@rules(
    rf"{START}({NUMBER})((?: {_BIG})?)(?:[ -]?(sq|cu)\.?)?[ -]?{_UNIT}"
    rf"(?:\^([23])|(?<=m)([23]))?{_PER}(?![\w'-]\w|\w)(?:\.(?= [a-z]))?"
)
def _measure(match: Match) -> str | None:
    amount, scale, shape, unit, in_capitals, power, plain_power, period = match.groups()
    unit, is_joined = unit or in_capitals.lower(), match[0][len(amount)] != " "
    if (
        len(unit) == 1
        and unit.isalpha()
        and (
            before(match, 1).isalpha()
            or (unit.isupper() and not is_joined and next_word(match).istitle())
        )
    ):
        return None  # part of a code, or an initial
    is_length = next_word(match) in tables.MEASURED_IN_METERS or _describes_a_noun(match)
    if unit == "m" and is_joined and counts_things(match) and not is_length:
        return f"{decimal(amount)} million"
    is_one = (amount == "1" and not scale) or _describes_a_noun(match)
    name = unit_name(unit, power or plain_power or shape, is_plural=not is_one)
    return f"{decimal(amount)}{scale} {name}{per(period)}"


@rules(rf"(?<![\w.,])({NUMBER}) ?((?i:bn|mn|tn)|(?<=\d)k)\b")
def _scaled(match: Match) -> str:
    return f"{decimal(match[1])} {tables.SCALES[match[2].lower()]}"
