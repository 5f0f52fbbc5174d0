"""Tell exponents from footnote marks, before Unicode normalization makes plain digits of both."""

import re

_RAISED = "[⁰¹²³⁴⁵⁶⁷⁸⁹]"
_MARK = rf"{_RAISED}+(?:[,\u02d2\u2013\u207b-]{_RAISED}+)*"  # one note, a list or a range
_LEXICON_WORD = "\U000f0000-\U000fffff"  # what stands for a word whose phonemes a lexicon gives
_ABBREVIATED_LENGTH = re.compile(r"(?<=[\d /])(ft|in|yd|mi|sec)\.(?=[²³])")
_AFTER_AREA = re.compile(rf"(\d ?(?:[kcm]?m|ft)[²³])([.,]){_MARK}")
_DECIMAL_EXPONENT = re.compile(rf"(?<={_RAISED})[.·](?={_RAISED})")
_AFTER_PUNCTUATION = re.compile(
    r"""(?:(?<=[^\s(\[][.,;:!?…"'\u2019”»%।。])|(?<=[.!?][)\]]))"""
    rf"(?:{_MARK}|(?:\[\d{{1,3}}(?:[,\u2013-] ?\d{{1,3}})*\])+|[†‡]+)|(?<=[^\W\d])[†‡]+"
)
_CHARGE = re.compile(rf"(?<=[A-Za-z\u2080-\u2089)])({_RAISED}?)([\u207a\u207b])(?!{_RAISED}|[ⁿˣ])")
_AFTER_TERM = re.compile(
    rf"(?<=[\w){_LEXICON_WORD}])(?<!{_RAISED})(?:[\u207a\u207b]?(?:{_RAISED}+\.{_RAISED}+|{_MARK})"
    r"|(?<=[\d)a-z])\u207b?[ⁿˣ](?![^\W\d]))"
)
_NUMBER_BASE = re.compile(r"(?<=\d)(?=[\u2080-\u2089])")

# What a raised number is a footnote after, in English: a word, a year, a price, or a remark.
_ANNOTATED = re.compile(
    r"(?:[^\W\d_]{3}|\b(?:it|is|so|us|me|we|he|be|do|go|no|of|on|to|up|or|US|UK|EU|UN)|'[a-z]"
    f"|[{_LEXICON_WORD}]"
    r"|(?<![\d.,])(?:1[5-9]\d\d|20[0-3]\d)|[$£€¥₹]\d[\d.,]*)\)?$"
)
_TAKES_A_POWER = re.compile(
    r"(?:\b(?:sin|cos|tan|log|chi|sigma)|(?:\d ?|/|per )(?:\w*met(?:er|re)|inch|inche|foot|feet"
    r"|yard|mile|sec|second|min)s?)$"
)


def rewrite_superscripts(text: str, is_english: bool) -> str:
    """Remove footnote marks, and write each exponent after a caret, as in `10^-3`.

    Outside English, a number that is raised after a word stays, since it may mark a tone.
    """

    def after_term(raised: re.Match[str]) -> str:
        before = raised.string[max(0, raised.start() - 24) : raised.start()]
        is_equation = raised.string.startswith(("=", " ="), raised.end())
        if is_english and _is_footnote(raised[0], before) and not is_equation:
            return _removed(raised)
        return "^" + raised[0].removeprefix("\u207a")

    def charge(raised: re.Match[str]) -> str:
        sign = "plus" if raised[2] == "\u207a" else "minus"
        return f" {raised[1]} {sign}"

    def after_punctuation(mark: re.Match[str]) -> str:
        if re.fullmatch(f"{_RAISED}[.,]", mark.string[max(0, mark.start() - 2) : mark.start()]):
            return mark[0]  # part of a decimal exponent or of a list of marks
        return _removed(mark)

    if text.isascii() and "[" not in text:
        return text
    if is_english:
        text = _CHARGE.sub(charge, _ABBREVIATED_LENGTH.sub(r"\1", text))
    text = _AFTER_AREA.sub(r"\1\2", text)
    text = _AFTER_PUNCTUATION.sub(after_punctuation, _DECIMAL_EXPONENT.sub(".", text))
    return _NUMBER_BASE.sub(" ", _AFTER_TERM.sub(after_term, text))


def _removed(mark: re.Match[str]) -> str:
    """Leave a space where the mark was all that separated two words."""
    return " " if mark.string[mark.end() : mark.end() + 1].isalnum() else ""


def _is_footnote(raised: str, before: str) -> bool:
    if not re.fullmatch(_MARK, raised):
        return False
    if not re.fullmatch(f"{_RAISED}+", raised):
        return True  # a list or a range
    if raised == "¹" and not re.search(r"(?<![\d.,])(?:2|10)$", before):
        return True  # nothing else is raised to the first power
    if raised not in ("²", "³") and re.search(r"\d ?[A-Za-z]{2}$|\d [A-Za-z]$|°[CF]$", before):
        return True  # after a measure
    return bool(_ANNOTATED.search(before)) and not _TAKES_A_POWER.search(before)
