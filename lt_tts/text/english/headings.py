"""Rules for the numbers of headings and list items, such as "IV. Winter" and "Chapter 07"."""

import re
import unicodedata

from lt_tts.text.english import tables
from lt_tts.text.english.number_words import cardinal, roman_to_digits
from lt_tts.text.english.rules import PLACEHOLDERS, Match, Rules, after, any_of

_rules = Rules()

_START = rf"^([{PLACEHOLDERS} ]*+)"
_NUMERAL = r"(?=[IVXLC])C{0,3}(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})"
_LABEL = any_of([*tables.NUMBERED, *tables.NUMBERED_IN_HEADINGS, "vol.", "ch.", "ep."])
# These are more often abbreviations or the letters of a list than numbers.
_LETTERS = ("C", "L", "CC", "CI", "CL", "CV", "CLI", "CX", "LV", "LX")
_VERB = re.compile(r"\b(?:[a-z]+ed|is|was|has|had|said|says|wrote|writes|won|made|drew|built)\b")


def read_heading_numbers(paragraph: str) -> str:
    """Rewrite the Roman numerals and the leading zeros that number the parts of a text."""
    return _rules.apply(paragraph)


def _read_numeral(numeral: str) -> str:
    return cardinal(roman_to_digits(numeral.upper()))


@_rules(rf"{_START}([\u2160-\u216b])(?!\w)", needs="[\u2160-\u216b]")
def _numeral_sign(match: Match) -> str:
    """Read one of Unicode's Roman numerals, which cannot be a letter."""
    return match[1] + _read_numeral(unicodedata.normalize("NFKC", match[2])).capitalize()


@_rules(
    rf"{_START}\(?((?i:{_NUMERAL}))(?:([.:])|(\))|(?= ?[\u2013\u2014]| - |[{PLACEHOLDERS}]*$))",
    needs=r"^\W*+(?i:[ivxlc]+)\b(?! \w|')",
)
def _leading_numeral(match: Match) -> str | None:
    """Read the numeral in "IV. Winter" or "(ii) the rest", but not the initial in "I. M. Pei"."""
    start, numeral, mark, bracket = match.groups()
    rest = re.sub(f"[{PLACEHOLDERS}]", "", after(match, 100))
    is_followed = bool(mark or bracket) and rest.startswith(" ")
    if not numeral or numeral.upper() in _LETTERS or ((mark or bracket) and rest[:1].strip()):
        return None
    if not numeral.isupper() and not (is_followed and re.fullmatch("[ivx]+", numeral)):
        return None
    if numeral == "XL" and not (is_followed and mark == "."):
        return None
    if len(numeral) == 1 and not (bracket or numeral.islower() or _is_title(rest)):
        return None
    if len(numeral) == 1 and mark == ":" and re.search(r" [a-z]{4}|[?!]", rest):
        return None  # It is the name of a speaker.
    return start + _read_numeral(numeral).capitalize() + ("," if bracket else mark or "")


def _is_title(text: str) -> bool:
    """Return whether the text after I, V or X is a title, and not a name or the rest of a line."""
    words = text.lstrip(" -\u2013\u2014\"'\u201c\u2018").split()
    if not words or not words[0][0].isupper() or re.match(r"[A-Z]\.|I\b", words[0]):
        return False
    if words[0].lower() in tables.FUNCTION_WORDS:
        return True
    return len(words) <= 8 and not _VERB.search(text) and not re.match(r" \w+, \w+ \d", text)


@_rules(
    rf"{_START}((?i:chapter|book|part|volume|act|canto|section) )([IVXLC])(?=[.:]? [A-Z]|\.?$)",
    needs=r"^\W*+\w+ [IVXLC]\b",
)
def _letter_after_label(match: Match) -> str | None:
    """Read the numeral in "Book I The Sea", which elsewhere could be the pronoun or an initial."""
    if match[3] in "LC" and match[2].lower() != "chapter ":
        return None
    return match[1] + match[2].capitalize() + _read_numeral(match[3])


@_rules(rf"\b(?i:{_LABEL}) ([ivx]{{2,6}}\b|[ivx](?=[,.:;)]|$))", needs=r" [ivx]+\b")
def _lowercase_numeral(match: Match) -> str | None:
    """Read the numeral in "scene iii"."""
    is_numeral = re.fullmatch(_NUMERAL, match[2].upper())
    is_word = match[2] in ("x", "vi") and match[1].islower()  # As in "type vi".
    return f"{match[1]} {_read_numeral(match[2])}" if is_numeral and not is_word else None


@_rules(rf"\b(?i:{_LABEL}) 0{{1,2}}([1-9]\d?)\b(?![.:/-]\d)", needs=" 0")
def _padded_number(match: Match) -> str:
    """Remove the leading zeros of "Chapter 07"."""
    return f"{match[1]} {match[2]}"


@_rules(rf"{_START}0([1-9])(?=[.,:)]? [^\W\d]| [-\u2013\u2014] \D|\.$)", needs=r"^\W*+0")
def _padded_leading_number(match: Match) -> str:
    """Remove the leading zero of "07. Winter"."""
    return match[1] + match[2]
