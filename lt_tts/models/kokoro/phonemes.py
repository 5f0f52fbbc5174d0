"""Kokoro's languages, and the conversion of espeak-ng's phonemes to those it was trained on."""

# ruff: noqa: RUF001

import re

from lt_tts.errors import UserError
from lt_tts.models.kokoro.english import english_phonemes
from lt_tts.text.espeak import word_phonemes

LANGUAGES = ("en-us", "en-gb", "es", "fr-fr", "hi", "it", "pt-br")

_ALIASES = {"en": "en-us", "es-es": "es", "fr": "fr-fr", "pt": "pt-br"}
# A mark inside a word or a number does not match, and neither does the last dot of "U.S.".
_PUNCTUATION = re.compile(
    r"""(\s*(?:(?:[,;:!?](?!\w)|(?<!\.[^\W\d_])\.(?!\w)|\.+$|["()—…¡¿।॥]"""
    r"""|(?<!\w)'|'(?!\w)|(?<!\w)-(?!\w))\s*)+)"""
)
_MARKS = str.maketrans({"।": ".", "॥": ".", "-": "—", "¡": "", "¿": "", "'": ""})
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


def resolve_language(language: str) -> str:
    """Return the code in `LANGUAGES` that `language` stands for, or raise a `UserError`."""
    code = language.lower().replace("_", "-")
    code = _ALIASES.get(code, code)
    if code not in LANGUAGES:
        raise UserError(
            f"Kokoro cannot read the language {language!r}. Use one of {', '.join(LANGUAGES)}."
        )
    return code


def kokoro_phonemes(text: str, language: str) -> str:
    """Convert normalized text in one of `LANGUAGES` to Kokoro's phonemes and punctuation."""
    pieces = []
    # The parts alternate between phrases and runs of punctuation.
    for index, part in enumerate(_PUNCTUATION.split(text)):
        if index % 2 == 1:
            pieces.append(part.translate(_MARKS).replace("...", "…"))
        elif language.startswith("en-"):
            pieces.append(english_phonemes(part, language))
        else:
            pieces.append(_read_phrase(part, language))
    phonemes = " ".join("".join(pieces).split())
    return re.sub(r'(?<![^\s(—])"(?=\S)', "“", phonemes).replace('"', "”")


def _read_phrase(phrase: str, language: str) -> str:
    """Read a phrase as espeak-ng does, which is how Kokoro learned these languages."""
    words = []
    for phonemes in word_phonemes(phrase, language):
        joined = (_LIGATURE.sub(lambda match: _LIGATURES[match[0]], each) for each in phonemes)
        # A hyphen marks a French vowel that may be elided.
        words.append("".join(joined).replace("-", ""))
    return " ".join(words)
