"""What is read sign by sign or digit by digit: addresses of all kinds, telephones and codes."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import cardinal, one_by_one, year
from lt_tts.text.english.rules import (
    Match,
    Rules,
    any_of,
    before,
    counts_things,
    full_stop,
    last_words,
    next_word,
)

rules = Rules()

_NAME = r"[A-Za-z0-9][\w-]{0,62}"
_PATH = r"(?:/(?:[\w./~%?=&#+-]{0,300}[\w/])?)?"
_CALLING = re.compile(
    r"\b(call|calls|called|calling|dial\w*|ring|rang|phone\w*|telephone|tel|text|fax|hotline|helpline"
    r"|extension|ext)\b[^,;!?\d]{0,30}$",
    re.I,
)
_CODE_WORDS = r"(?i:code|pin|zip|passcode|otp|ssn|ending in|ending with)"


@rules(
    rf"(?<![\w.@&+-])(?:(?:https?|ftp)://{_NAME}(?:\.{_NAME}){{0,8}}(?::\d+)?|file:/(?=/)"
    rf"|(?:[\w.&+-]{{1,64}}@|www\.){_NAME}(?:\.{_NAME}){{1,8}}"
    rf"|(?:{_NAME}\.){{1,8}}{any_of(tables.DOMAINS)}\b(?:\.[a-z]{{2}}\b)?){_PATH}"
)
def _web_address(match: Match) -> str:
    def said(piece: str) -> str:
        if piece.isdecimal():
            return cardinal(piece) if re.fullmatch("[1-9]000?", piece) else one_by_one(piece)
        if piece == "jpg":
            return "jpeg"
        is_letters = piece.isalpha() and len(piece) <= 5 and not re.search("(?i)[aeiouy]", piece)
        return "-".join(piece.upper()) if is_letters else tables.ADDRESS_SIGNS.get(piece, piece)

    return " ".join(map(said, re.findall(r"[^\W\d_]+|\d+|.", match[0])))


@rules(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
def _internet_address(match: Match) -> str:
    return " dot ".join(map(one_by_one, match[0].split(".")))


def follows_a_call(match: Match) -> bool:
    """Whether the words before a number say that it is dialled or typed, as in "call us on"."""
    word = last_words(match)[0]
    is_indirect = word in ("on", "at", "to", "is") and _CALLING.search(before(match))
    is_code = re.search(rf"\b{_CODE_WORDS}(?: is|:)? $", before(match))
    return bool(_CALLING.search(word) or is_indirect or is_code)


def _in_groups(number: str) -> str:
    groups = re.findall(r"\d+", number)
    said = ("eight hundred" if group == "800" else one_by_one(group) for group in groups)
    return "plus " * number.startswith("+") + ", ".join(said)


@rules(
    r"(?<![\w.,-])(?:(?:\+\d{1,3}[ -]?|1[ -])?(?:\(\d{3}\)[ -]?|\d{3}[.-])\d{3}[.-]\d{4}"
    r"(?:-\d{1,4})?"
    r"|\d{3}-\d\d-\d{4}|\+\d{1,3}(?:[ -]\(?\d{1,6}\)?){2,5}|\(?0\d{2,4}\)?(?:[ -]\d{3,7}){1,3}"
    r"|1-800(?=-[A-Z]))(?![\w,]\d|\d)"
)
def _telephone(match: Match) -> str:
    return _in_groups(match[0])


@rules(r"(?<![\w.,$£€-])(\d{3})-(\d{4})(?![\w-])")
def _short_telephone(match: Match) -> str | None:
    """Unless it can be a range, and nothing says that it is a telephone's."""
    is_called = _CALLING.search(before(match)) or "number" in last_words(match, 2)
    is_telephone = is_called or match[1] == "555" or match[2].startswith("0")
    return (
        _in_groups(match[0])
        if is_telephone or (int(match[2]) > 2100 and not match[2].endswith("0"))
        else None
    )


@rules(r"(?<![\w.,$£€-])\d{3,11}(?: \d{3,4}){0,3}(?![\w%]|[.,:-]\d)")
def _number_to_call(match: Match) -> str | None:
    is_emergency = match[0] == "911" and next_word(match).startswith(("call", "operator", "disp"))
    if is_emergency or (follows_a_call(match) and not counts_things(match)):
        return ", ".join(map(one_by_one, match[0].split()))
    return None


@rules(r"\b40([13])\(?([kb])\b\)?")
def _pension_plan(match: Match) -> str:
    return f"four oh {one_by_one(match[1])} {match[2].upper()}"


@rules(
    r"(?<![\w.,$£€])(\d{1,4}) (?:([NESW])\.? )?((?:(?:[A-Z][a-z]+|\d+(?:st|nd|rd|th)) ){1,3})"
    rf"(?i:{any_of([*tables.STREETS, *tables.STREETS.values()])})\b\.?"
)
def _street_address(match: Match) -> str | None:
    if match[3].split()[0] in tables.MONTHS or last_words(match) in (["in"], ["since"], ["by"]):
        return None
    street, side = match[4].title(), tables.COMPASS.get(match[2], "")
    number = year(match[1]) if len(match[1]) > 2 else match[1]
    words = [number, side, match[3].strip(), tables.STREETS.get(street, street)]
    return " ".join(filter(None, words)) + full_stop(match)


@rules(rf"(?<=[a-z]), {any_of(tables.STATES)}\b(?:(,? )(\d{{5}})\b)?")
def _state(match: Match) -> str | None:
    """Some of them are words too, or degrees after a name."""
    is_place = (
        re.search(r"\b[A-Z][a-z]+$", before(match)) and match[1] not in tables.NOT_ONLY_STATES
    )
    code = f"{match[2]}{one_by_one(match[3])}" if match[3] else ""
    return f", {tables.STATES[match[1]]}{code}" if code or is_place else None
