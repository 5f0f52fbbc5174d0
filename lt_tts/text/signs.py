"""Verbalizing the minus signs, exponents and digit groups that espeak-ng would misread."""

import re
from functools import cache

from lt_tts.text.espeak import raw_phonemes

_NEGATIVE = re.compile(r"(?:(?<![^\s(])(?<!\d )|(?<=\^))[-\u2013](?=\d)")
# An exponent follows a number, a bracket or a short symbol. After a word, a raised number is a
# footnote or a tone.
_EXPONENT = re.compile(r"([\d)]|\b[^\W\d_]{1,2})\^(?=[-\u2013]?\d)")
# This matches the true minus sign, except inside a word or between two years, where it is a
# mistyped dash.
_SUBTRACTION = re.compile(
    r"(?<=[\w)])(?: \u2212 ?(?=[\w(])|\u2212(?!(?<=\d{4}.)\d{4})(?=[\d(]|\w\b))"
)
_GROUPED = re.compile(r"(?<![\w.,+])(?<!\d )[1-9]\d{0,2}(?: \d{3})+(?! ?\d)")

_MINUS = {
    **dict.fromkeys(("es", "pt"), "menos"),
    **dict.fromkeys(("bg", "kk", "ky", "ru"), "минус"),
    **dict.fromkeys(("be", "uk"), "мінус"),
    **dict.fromkeys(("cmn", "zh"), "负"),
    "ar": "سالب",
    "ca": "menys",
    "fa": "منفی",
    "fr": "moins",
    "he": "מינוס",
    "hi": "माइनस",
    "it": "meno",
    "ja": "マイナス",
    "ka": "მინუს",
    "ko": "마이너스",
    "tr": "eksi",
    "yue": "負",
}
_TO_THE_POWER = {
    **dict.fromkeys(("cs", "hr", "sk", "sl"), "na"),
    **dict.fromkeys(("nb", "no"), "opphøyd i"),
    "ar": "أس",
    "bg": "на степен",
    "ca": "elevat a",
    "da": "opløftet i",
    "de": "hoch",
    "el": "στη δύναμη",
    "fa": "به توان",
    "fi": "potenssiin",
    "hi": "की घात",
    "id": "pangkat",
    "ro": "la puterea",
    "vi": "mũ",
    "es": "elevado a",
    "fr": "puissance",
    "it": "elevato a",
    "nl": "tot de macht",
    "pl": "do potęgi",
    "pt": "elevado a",
    "ru": "в степени",
    "sv": "upphöjt till",
    "tr": "üssü",
    "uk": "в степені",
}


def verbalize_subtraction(text: str, language: str) -> str:
    """Replace a minus sign between two terms, which would be read as a range or not at all."""
    if language.startswith("en"):
        return _SUBTRACTION.sub(" minus ", text)
    return _SUBTRACTION.sub(lambda _: f" {_minus_prefix(language)}", text)


def verbalize_signs(text: str, language: str) -> str:
    """Replace the signs of negative numbers and of exponents with words of `language`.

    Digits that are grouped by spaces are joined, since 10 000 may be read as "ten zero zero zero".
    """
    text = _GROUPED.sub(lambda number: number[0].replace(" ", ""), text)
    if power := _TO_THE_POWER.get(language.partition("-")[0]):
        text = _EXPONENT.sub(rf"\1 {power} ", text)
    return _NEGATIVE.sub(lambda _: _minus_prefix(language), text)


@cache
def _minus_prefix(language: str) -> str:
    """Return the text to put before a negative number.

    A language with no word in the table keeps the sign if espeak-ng reads it. Otherwise it gets
    "minus", which is better than a number with the wrong sign.
    """
    if word := _MINUS.get(language.partition("-")[0]):
        return f"{word} "
    is_dropped = raw_phonemes("-5", language) == raw_phonemes("5", language)
    return "minus " if is_dropped else "-"
