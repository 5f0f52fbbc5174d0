"""Rules that read web and street addresses, phone numbers and codes."""

import re

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import cardinal, digit_by_digit, year
from lt_tts.text.english.rules import (
    Match,
    Rules,
    any_of,
    before,
    last_words,
    next_word,
    precedes_plural,
    sentence_period,
)

rules = Rules(needs=r"\d|\w\.\w|:/|, [A-Z]{2}")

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
    """Read a URL, an email address or a file name, piece by piece."""

    def read_piece(piece: str) -> str:
        if piece.isdecimal():
            return cardinal(piece) if re.fullmatch("[1-9]000?", piece) else digit_by_digit(piece)
        if piece == "jpg":
            return "jpeg"
        is_letters = piece.isalpha() and len(piece) <= 5 and not re.search("(?i)[aeiouy]", piece)
        if is_letters:  # Without a vowel, it cannot be pronounced as a word.
            return "-".join(piece.upper())
        return tables.ADDRESS_SIGNS.get(piece, piece)

    return " ".join(map(read_piece, re.findall(r"[^\W\d_]+|\d+|.", match[0])))


@rules(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
def _ip_address(match: Match) -> str:
    """Read an IPv4 address digit by digit."""
    return " dot ".join(map(digit_by_digit, match[0].split(".")))


def follows_dialing_word(match: Match) -> bool:
    """Return whether the words before a number say that it is dialed or typed: "call us on"."""
    word = last_words(match)[0]
    is_indirect = word in ("on", "at", "to", "is") and _CALLING.search(before(match))
    is_code = re.search(rf"\b{_CODE_WORDS}(?: is|:)? $", before(match))
    return bool(_CALLING.search(word) or is_indirect or is_code)


def _read_digit_groups(number: str) -> str:
    """Read a phone number digit by digit, with a comma after each group."""
    groups = re.findall(r"\d+", number)
    words = ", ".join(
        "eight hundred" if group == "800" else digit_by_digit(group) for group in groups
    )
    return f"plus {words}" if number.startswith("+") else words


@rules(
    r"(?<![\w.,-])(?:(?:\+\d{1,3}[ -]?|1[ -])?(?:\(\d{3}\)[ -]?|\d{3}[.-])\d{3}[.-]\d{4}"
    r"(?:-\d{1,4})?"
    r"|\d{3}-\d\d-\d{4}|\+\d{1,3}(?:[ -]\(?\d{1,6}\)?){2,5}|\(?0\d{2,4}\)?(?:[ -]\d{3,7}){1,3}"
    r"|1-800(?=-[A-Z]))(?![\w,]\d|\d)"
)
def _telephone(match: Match) -> str:
    """Read a phone or Social Security number that its format identifies."""
    return _read_digit_groups(match[0])


@rules(r"(?<![\w.,$£€-])(\d{3})-(\d{4})(?![\w-])")
def _short_telephone(match: Match) -> str | None:
    """Read a number such as "555-0123" as a phone number, unless it may be a range."""
    is_called = _CALLING.search(before(match)) or "number" in last_words(match, 2)
    is_telephone = is_called or match[1] == "555" or match[2].startswith("0")
    is_unlikely_range = int(match[2]) > 2100 and not match[2].endswith("0")
    return _read_digit_groups(match[0]) if is_telephone or is_unlikely_range else None


@rules(r"(?<![\w.,$£€-])\d{3,11}(?: \d{3,4}){0,3}(?![\w%]|[.,:-]\d)")
def _number_to_call(match: Match) -> str | None:
    """Read a number digit by digit if its context shows that it is dialed or typed."""
    is_emergency = match[0] == "911" and next_word(match).startswith(("call", "operator", "disp"))
    if is_emergency or (follows_dialing_word(match) and not precedes_plural(match)):
        return ", ".join(map(digit_by_digit, match[0].split()))
    return None


@rules(r"\b40([13])\(?([kb])\b\)?")
def _pension_plan(match: Match) -> str:
    """Read the name of a pension plan, such as "401(k)"."""
    return f"four oh {digit_by_digit(match[1])} {match[2].upper()}"


@rules(
    r"(?<![\w.,$£€])(\d{1,4}) (?:([NESW])\.? )?((?:(?:[A-Z][a-z]+|\d+(?:st|nd|rd|th)) ){1,3})"
    rf"(?i:{any_of([*tables.STREETS, *tables.STREETS.values()])})\b\.?"
)
def _street_address(match: Match) -> str | None:
    """Read a street address, such as "1600 N. Main Street"."""
    if match[3].split()[0] in tables.MONTHS or last_words(match) in (["in"], ["since"], ["by"]):
        return None
    street = match[4].title()
    direction = tables.COMPASS.get(match[2], "")
    number = year(match[1]) if len(match[1]) > 2 else match[1]
    words = [number, direction, match[3].strip(), tables.STREETS.get(street, street)]
    return " ".join(filter(None, words)) + sentence_period(match)


@rules(rf"(?<=[a-z]), {any_of(tables.STATES)}\b(?:(,? )(\d{{5}})\b)?")
def _state(match: Match) -> str | None:
    """Expand a US state after a town or before a ZIP code. Some are also words or degrees."""
    is_place = (
        re.search(r"\b[A-Z][a-z]+$", before(match)) and match[1] not in tables.AMBIGUOUS_STATES
    )
    code = f"{match[2]}{digit_by_digit(match[3])}" if match[3] else ""
    return f", {tables.STATES[match[1]]}{code}" if code or is_place else None
