"""From text as it is written to the string of characters or phonemes that a voice reads."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lt_tts.errors import UserError
from lt_tts.text.english import spell_out
from lt_tts.text.lexicon_matching import Lexicon
from lt_tts.text.phonemes import espeak_for, to_phonemes
from lt_tts.text.signs import spell_out_signs, spell_out_subtraction
from lt_tts.text.superscripts import rewrite_superscripts
from lt_tts.text.symbol_types import is_sound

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
    language: str | None = None  # None is any language but English, in characters
    phonemes: bool = False
    as_written: bool = False  # the text is already phonemes, and nothing in it is changed
    lexicon: Mapping[str, str] = field(default_factory=dict)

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
        elif given := [word for word, spoken in self.lexicon.items() if spoken.startswith("/")]:
            raise UserError(
                f"The lexicon gives phonemes for {given[0]!r}, and this voice reads characters. "
                "Give a respelling."
            )

    @cached_property
    def words(self) -> Lexicon:
        return Lexicon(self.lexicon)

    def _require_language(self) -> None:
        espeak_for(str(self.language))

    @property
    def is_english(self) -> bool:
        return self._family in ("en", "english")

    @property
    def _family(self) -> str:
        return str(self.language).partition("-")[0]

    def normalize(self, text: str, locale: str | None = None) -> str:
        """Return `text` as it is said. A `locale` such as en_GB decides how a date is read."""
        if self.as_written:
            return " ".join(text.split())
        text = self.words.apply(" ".join(unicodedata.normalize("NFC", text).split()))
        if self.is_english:
            text = re.sub(r"(?<=\d)º", "°", text).replace("№", "No.")
        if self.is_english or self.phonemes:
            text = spell_out_subtraction(text, str(self.language))
        # NFKC alone would make 52 of five squared, and 11/2 of one and a half.
        text = rewrite_superscripts(text, self.is_english).translate(_PLAIN_FORMS)
        text = _FRACTIONS.sub(r" \g<0>", text)
        text = unicodedata.normalize("NFKC", text).replace("\u2044", "/").replace("\u2212", "-")
        text = " ".join(text.split())
        if self.is_english:
            text = spell_out(text, locale or str(self.language))
        elif self.phonemes:
            text = spell_out_signs(text, str(self.language))
        return " ".join(re.sub(r"\u2013|--+", "\u2014", text).split())

    def _to_phonemes(self, text: str) -> str:
        return " ".join(to_phonemes(text, str(self.language)).split())

    def least_frames(self, tokens: str) -> int:
        """The shortest audio that these tokens can be aligned to."""
        return sum(map(is_sound, tokens))

    def tokenize(self, normalized: str) -> str:
        """Each character of the result is one symbol."""
        if self.phonemes:
            return self.words.phonemize(normalized, self._to_phonemes)
        if self.as_written:
            return normalized
        if self._family in ("tr", "az"):  # their I has a dotless small form
            normalized = normalized.replace("I", "\u0131").replace("\u0130", "i")
        # Korean has 11,172 syllables, and few corpora hold them all; their 67 parts recur.
        return _HANGUL_SYLLABLES.sub(
            lambda match: unicodedata.normalize("NFD", match[0]), normalized.lower()
        )
