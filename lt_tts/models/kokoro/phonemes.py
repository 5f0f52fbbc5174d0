"""Kokoro's languages, and the conversion of espeak-ng's phonemes to those it was trained on."""

# ruff: noqa: RUF001

import re
from collections.abc import Mapping
from itertools import groupby, pairwise

from lt_tts.errors import UserError
from lt_tts.models.kokoro.english import convert_ipa, english_phonemes
from lt_tts.models.kokoro.mandarin import mandarin_phonemes
from lt_tts.text.espeak import word_phonemes

LANGUAGES = ("en-us", "en-gb", "es", "fr-fr", "hi", "it", "pt-br", "cmn")

_ALIASES = {"en": "en-us", "es-es": "es", "fr": "fr-fr", "pt": "pt-br", "zh": "cmn", "zh-cn": "cmn"}
# A mark inside a word or a number does not match, and neither does the last dot of "U.S.".
_PUNCTUATION = re.compile(
    r"""(\s*(?:(?:[,;:!?](?!\w)|(?<!\.[^\W\d_])\.(?!\w)|\.+$|["()—…¡¿।॥]"""
    r"""|(?<!\w)'|'(?!\w)|(?<!\w)-(?!\w))\s*)+)"""
)
_MARKS = str.maketrans({"।": ".", "॥": ".", "-": "—", "¡": "", "¿": "", "'": ""})
_CHINESE_MARKS = str.maketrans("。、《》〈〉【】·", '.,""""() ')
_CHINESE_MARK = re.compile(r'(?:[;:!?]|(?<!\d)[.,]|[.,](?!\d))+(?![")])')
# Kokoro has one symbol for each of these phonemes, in every language.
_LIGATURES = {
    "aɪ": "I",
    "aʊ": "W",
    "eɪ": "A",
    "oʊ": "O",
    "əʊ": "Q",
    "ɔɪ": "Y",
    "dz": "ʣ",
    "dʒ": "ʤ",
    "ts": "ʦ",
    "tʃ": "ʧ",
    "ss": "S",
}
_LIGATURE = re.compile("|".join(_LIGATURES))
# Kokoro lacks the retroflex l, and the marks of an elided, a dental and a syllabic sound.
_NEAREST_SYMBOLS = str.maketrans("ɭ", "l", "-\u032a\u0329")


def resolve_language(language: str) -> str:
    """Return the code in `LANGUAGES` that `language` stands for, or raise a `UserError`."""
    code = language.lower().replace("_", "-")
    code = _ALIASES.get(code, code)
    if code in ("ja", "ja-jp"):
        raise UserError(
            "Kokoro cannot read Japanese here, because espeak-ng does not read kanji. To speak "
            "phonemes from misaki, add @phonemes, as in kokoro:jf_alpha@phonemes. To use the voice "
            "in another language, add that, as in kokoro:jf_alpha@en-us."
        )
    if code not in LANGUAGES:
        raise UserError(
            f"Kokoro cannot read the language {language!r}. Use one of {', '.join(LANGUAGES)}. "
            "Piper's voices and experiment=clone have more languages."
        )
    return code


def kokoro_phonemes(text: str, language: str, given: Mapping[str, str]) -> str:
    """Convert normalized text to Kokoro's phonemes and punctuation.

    Args:
        text: The text, in which a word that has its own phonemes is a placeholder character.
        language: One of `LANGUAGES`.
        given: The phonemes of each placeholder, in IPA or in Kokoro's own symbols.
    """
    if language == "cmn":
        text = _space_chinese_marks(text)
    is_english = language.startswith("en-")
    if is_english:
        given = {sign: convert_ipa(ipa, language) for sign, ipa in given.items()}
    phonemes = ""
    # The parts alternate between phrases and runs of punctuation. They are read from the end,
    # because an English word such as "the" depends on the next sound, even one inside quotes.
    for index, part in reversed(list(enumerate(_split_at_punctuation(text, given)))):
        if index % 2 == 1:
            spoken = part.translate(_MARKS).replace("...", "…")
        elif is_english:
            spaced = part.translate({ord(sign): f" {sign} " for sign in given})
            spoken = english_phonemes(spaced, language, given, _find_first_sound(phonemes))
        else:
            spoken = _read_phrase(part, language, given)
        phonemes = spoken + phonemes
    phonemes = " ".join(phonemes.split())
    return re.sub(r'(?<![^\s(—])"(?=\S)', "“", phonemes).replace('"', "”")


def _space_chinese_marks(text: str) -> str:
    """Write Chinese punctuation as in English, with the spaces that Kokoro expects around it."""
    text = re.sub('"[^"]*"', r" \g<0> ", text.translate(_CHINESE_MARKS))
    text = re.sub(" (?=[,.;:!?])", "", text)
    return _CHINESE_MARK.sub(r"\g<0> ", text)


def _find_first_sound(phonemes: str) -> str:
    """Return the first sound, or "" if a mark of a pause comes before it."""
    first = phonemes.lstrip(' "(ˈˌ')[:1]
    return first if first.isalpha() else ""


def _split_at_punctuation(text: str, given: Mapping[str, str]) -> list[str]:
    """Split text into phrases and the punctuation between them. A placeholder counts as a word."""
    with_letters = text.translate(dict.fromkeys(map(ord, given), "x"))
    cuts = [0]
    for match in _PUNCTUATION.finditer(with_letters):
        cuts += match.span()
    return [text[start:end] for start, end in pairwise([*cuts, len(text)])]


def _read_phrase(phrase: str, language: str, given: Mapping[str, str]) -> str:
    """Read a phrase as espeak-ng does, which is how Kokoro learned these languages."""
    words = []
    for is_given, characters in groupby(phrase, given.__contains__):
        if is_given:
            words += [_join_ligatures(given[sign]) for sign in characters]
        elif language == "cmn":
            words.append(mandarin_phonemes("".join(characters)))
        else:
            for phonemes in word_phonemes("".join(characters), language):
                words.append("".join(map(_join_ligatures, phonemes)).translate(_NEAREST_SYMBOLS))
    return " ".join(words)


def _join_ligatures(phonemes: str) -> str:
    return _LIGATURE.sub(lambda match: _LIGATURES[match[0]], phonemes)
