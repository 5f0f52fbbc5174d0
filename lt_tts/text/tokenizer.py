"""The tokenizer, which converts written text to the characters or phonemes of a voice."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from lt_tts.errors import UserError
from lt_tts.text.english import verbalize
from lt_tts.text.homographs.choice import mark_homographs
from lt_tts.text.lexicon import Lexicon
from lt_tts.text.phonemes import load_backend, to_phonemes
from lt_tts.text.signs import verbalize_signs, verbalize_subtraction
from lt_tts.text.superscripts import rewrite_superscripts
from lt_tts.text.symbols import is_sound

# Typographic quotes, hyphens and brackets become plain ones, and invisible characters are removed.
_PLAIN_FORMS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc`\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f«»「」『』", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")
    | {"[": "(", "]": ")", "{": "(", "}": ")", "\u2015": "\u2014", "™": ""}
)
_FRACTIONS = re.compile("[¼½¾\u2150-\u215e]")
_HANGUL_SYLLABLES = re.compile("[\uac00-\ud7a3]+")


@dataclass(frozen=True, kw_only=True)
class Tokenizer:
    """Normalize text, and convert it to a string in which each character is one token.

    Args:
        language: An espeak-ng code, such as en-us. None means a language other than English,
            which is read as characters.
        phonemes: Whether the tokens are phonemes from espeak-ng, and not characters.
        as_written: Whether the text is already phonemes, so that nothing in it is changed.
        lexicon: The respelling of each word, or its phonemes between slashes.
        homographs: Whether the phonemes of an English word such as "read" are chosen by its
            context. It is false only to continue training that began without this.
    """

    language: str | None = None
    phonemes: bool = False
    as_written: bool = False
    lexicon: Mapping[str, str] = field(default_factory=dict)
    homographs: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.phonemes, bool) or not isinstance(self.as_written, bool):
            raise UserError("phonemes and as_written must be true or false.")
        if not isinstance(self.language, str | None):
            raise UserError("language must be a code such as en-us or de.")
        if self.phonemes and self.language is None:
            raise UserError(
                "phonemes need a language, and the transcripts do not look like English. Set "
                "data.text.language to an espeak-ng code such as de, fr or en-us."
            )
        if self.phonemes:
            self._require_language()
            return
        for word, spoken in self.lexicon.items():
            if spoken.startswith("/"):
                raise UserError(
                    f"The lexicon gives phonemes for {word!r}, and this voice reads characters. "
                    "Give a respelling."
                )

    @cached_property
    def lexicon_matcher(self) -> Lexicon:
        """Return the `Lexicon` that applies the entries of `lexicon`."""
        return Lexicon(self.lexicon)

    def in_language(self, language: str | None) -> Self:
        """Return a tokenizer with the same settings for another language. None keeps this one."""
        if language in (None, self.language):
            return self
        return replace(self, language=language)

    def _require_language(self) -> None:
        """Raise a `UserError` unless the language can be phonemized."""
        load_backend(str(self.language))

    @property
    def is_english(self) -> bool:
        """Return whether the English normalization rules apply."""
        return self._family in ("en", "english")

    @property
    def _family(self) -> str:
        return str(self.language).partition("-")[0]

    def normalize(self, text: str, locale: str | None = None) -> str:
        """Convert text to its spoken form, with the lexicon applied and numbers as words.

        Args:
            text: The written text.
            locale: A locale, such as en_GB, that overrides the language in how dates are read.
        """
        if self.as_written:
            return " ".join(text.split())
        text = self.lexicon_matcher.apply(" ".join(unicodedata.normalize("NFC", text).split()))
        if self.is_english:
            text = re.sub(r"(?<=\d)º", "°", text).replace("№", "No.")
        if self.is_english or self.phonemes:
            text = verbalize_subtraction(text, str(self.language))
        # NFKC alone would turn five squared into 52, and one and a half into 11/2.
        text = rewrite_superscripts(text, self.is_english).translate(_PLAIN_FORMS)
        text = _FRACTIONS.sub(r" \g<0>", text)
        text = unicodedata.normalize("NFKC", text).replace("\u2044", "/").replace("\u2212", "-")
        text = " ".join(text.split())
        if self.is_english:
            text = verbalize(text, locale or str(self.language))
        elif self.phonemes:
            text = verbalize_signs(text, str(self.language))
        return " ".join(re.sub(r"\u2013|--+", "\u2014", text).split())

    def _to_phonemes(self, text: str) -> str:
        """Phonemize text that has no lexicon placeholders."""
        return " ".join(to_phonemes(text, str(self.language)).split())

    def _mark_homographs(self, normalized: str) -> str:
        """Mark each English homograph with its reading, for the functions that call espeak-ng."""
        return mark_homographs(normalized) if self.homographs and self.is_english else normalized

    def min_frames(self, tokens: str) -> int:
        """Return the minimum number of frames that `tokens` can be aligned to."""
        return sum(map(is_sound, tokens))

    def tokenize(self, normalized: str) -> str:
        """Convert normalized text to a string in which each character is one token."""
        if self.phonemes:
            marked = self._mark_homographs(normalized)
            return self.lexicon_matcher.phonemize(marked, self._to_phonemes)
        if self.as_written:
            return normalized
        if self._family in ("tr", "az"):  # Their capital I has a dotless lowercase form.
            normalized = normalized.replace("I", "\u0131").replace("\u0130", "i")
        # Few corpora contain all 11,172 Korean syllables, so they are split into their 67 jamo.
        return _HANGUL_SYLLABLES.sub(
            lambda match: unicodedata.normalize("NFD", match[0]), normalized.lower()
        )
