"""Distinguishing exponents from footnote marks, before NFKC turns both into plain digits."""

import re

from lt_tts.text.english.rules import PLACEHOLDERS

# Most text has no superscripts, so the patterns are compiled only when they are used.
_SUPERSCRIPT = "[⁰¹²³⁴⁵⁶⁷⁸⁹]"
# This matches one footnote mark, a list of them or a range.
_MARK = rf"{_SUPERSCRIPT}+(?:[,\u02d2\u2013\u207b-]{_SUPERSCRIPT}+)*"
_TO_SUPERSCRIPT = str.maketrans("-0123456789", "\u207b⁰¹²³⁴⁵⁶⁷⁸⁹")
_ABBREVIATED_LENGTH = r"(?<=[\d /])(ft|in|yd|mi|sec)\.(?=[²³])"
_AFTER_AREA = rf"(\d ?(?:[kcm]?m|ft)[²³])([.,]){_MARK}"
_DECIMAL_EXPONENT = rf"(?<={_SUPERSCRIPT})[.·](?={_SUPERSCRIPT})"
_AFTER_PUNCTUATION = (
    r"""(?:(?<=[^\s(\[][.,;:!?…"'\u2019”»%।。])|(?<=[.!?][)\]]))"""
    rf"(?:{_MARK}|(?:\[\d{{1,3}}(?:[,\u2013-] ?\d{{1,3}})*\])+|[†‡]+)|(?<=[^\W\d])[†‡]+"
)
_CHARGE = rf"(?<=[A-Za-z\u2080-\u2089)])({_SUPERSCRIPT}?)([\u207a\u207b])(?!{_SUPERSCRIPT}|[ⁿˣ])"
_AFTER_TERM = (
    rf"(?<=[\w){PLACEHOLDERS}])(?<!{_SUPERSCRIPT})"
    rf"(?:[\u207a\u207b]?(?:{_SUPERSCRIPT}+\.{_SUPERSCRIPT}+|{_MARK})"
    r"|(?<=[\d)a-z])\u207b?[ⁿˣ](?![^\W\d]))"
)
_NUMBER_BASE = r"(?<=\d)(?=[\u2080-\u2089])"

# In English, a superscript is a footnote if it follows a word, a year or a price, with or without a
# closing parenthesis.
_TAKES_A_FOOTNOTE = (
    r"(?:[^\W\d_]{3}|\b(?:it|is|so|us|me|we|he|be|do|go|no|of|on|to|up|or|US|UK|EU|UN)|'[a-z]"
    f"|[{PLACEHOLDERS}]"
    r"|(?<![\d.,])(?:1[5-9]\d\d|20[0-3]\d)|[$£€¥₹]\d[\d.,]*)\)?$"
)
# These words take an exponent, and so are exceptions.
_TAKES_A_POWER = (
    r"(?:\b(?:sin|cos|tan|log|chi|sigma)|(?:\d ?|/|per )(?:\w*met(?:er|re)|inch|inche|foot|feet"
    r"|yard|mile|sec|second|min)s?)$"
)


def rewrite_superscripts(text: str, is_english: bool) -> str:
    """Remove footnote marks, and write each exponent after a caret, as in `10^-3`.

    Outside English, a superscript after a word is kept, because it may mark a tone.
    """
    return _rewrite(text, is_english)[0]


def count_raised_marks(text: str, is_english: bool) -> int:
    """Count the footnote marks that `rewrite_superscripts` removes."""
    return _rewrite(text, is_english)[1]


def raise_sup_elements(text: str) -> str:
    """Write each number in an HTML `sup` element with raised digits."""
    return re.sub(r"<sup>(-?\d+)</sup>", lambda sup: sup[1].translate(_TO_SUPERSCRIPT), text)


def _rewrite(text: str, is_english: bool) -> tuple[str, int]:
    """Return the text with its superscripts rewritten, and the number of marks removed."""
    count = 0

    def remove_mark(mark: re.Match[str]) -> str:
        nonlocal count
        count += 1
        return " " if mark.string[mark.end() : mark.end() + 1].isalnum() else ""

    def replace_after_term(raised: re.Match[str]) -> str:
        before = raised.string[max(0, raised.start() - 24) : raised.start()]
        is_equation = raised.string.startswith(("=", " ="), raised.end())
        if is_english and _is_footnote(raised[0], before) and not is_equation:
            return remove_mark(raised)
        return "^" + raised[0].removeprefix("\u207a")

    def replace_charge(raised: re.Match[str]) -> str:
        sign = "plus" if raised[2] == "\u207a" else "minus"
        return f" {raised[1]} {sign}"

    def replace_after_punctuation(mark: re.Match[str]) -> str:
        if re.fullmatch(
            f"{_SUPERSCRIPT}[.,]", mark.string[max(0, mark.start() - 2) : mark.start()]
        ):
            return mark[0]  # It is part of a decimal exponent or of a list of marks.
        return remove_mark(mark)

    if text.isascii() and "[" not in text:
        return text, 0
    if is_english:
        text = re.sub(_ABBREVIATED_LENGTH, r"\1", text)
        text = re.sub(_CHARGE, replace_charge, text)
    text, count = re.subn(_AFTER_AREA, r"\1\2", text)
    text = re.sub(_DECIMAL_EXPONENT, ".", text)
    text = re.sub(_AFTER_PUNCTUATION, replace_after_punctuation, text)
    text = re.sub(_AFTER_TERM, replace_after_term, text)
    return re.sub(_NUMBER_BASE, " ", text), count


def _is_footnote(raised: str, before: str) -> bool:
    """Return whether a superscript is a footnote mark, given the English text before it."""
    if not re.fullmatch(_MARK, raised):
        return False
    if not re.fullmatch(f"{_SUPERSCRIPT}+", raised):
        return True  # It is a list or a range.
    if raised == "¹" and not re.search(r"(?<![\d.,])(?:2|10)$", before):
        return True  # Only 2 and 10 are ever raised to the first power.
    if raised not in ("²", "³") and re.search(r"\d ?[A-Za-z]{2}$|\d [A-Za-z]$|°[CF]$", before):
        return True  # A unit can only be squared or cubed.
    return bool(re.search(_TAKES_A_FOOTNOTE, before)) and not re.search(_TAKES_A_POWER, before)
