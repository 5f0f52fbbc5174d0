"""A recognizer's output alphabet. Its transcripts are lowercase words without punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lt_tts.text.locales import match_language
from lt_tts.text.tokenizer import Tokenizer

BLANK = "<blank>"

_LONE_APOSTROPHE = re.compile(r"(?<!\S)'+|'+(?!\S)")


def plain_words(text: str) -> str:
    """Lowercase a text and remove its punctuation.

    Combining marks are kept, because they are the vowels of many scripts. So are zero-width
    joiners, and apostrophes inside a word.
    """
    kept = []
    for character in unicodedata.normalize("NFC", text.lower()):
        is_in_word = unicodedata.category(character)[0] in "LMN" or character in "'\u200c\u200d"
        kept.append(character if is_in_word else " ")
    return " ".join(_LONE_APOSTROPHE.sub("", "".join(kept)).split())


@dataclass(frozen=True)
class Alphabet:
    """The characters that a recognizer can write, and their ids.

    Args:
        tokenizer: The tokenizer that normalizes transcripts and splits them into characters.
        symbols: The symbols in the order of their ids, with the blank first.
        languages: If the recognizer was trained on several languages, their codes.
    """

    tokenizer: Tokenizer
    symbols: Sequence[str]
    languages: Sequence[str] = ()

    @classmethod
    def from_transcripts(cls, tokenizer: Tokenizer, transcripts: Iterable[str]) -> "Alphabet":
        """Build the alphabet of every character in `transcripts`."""
        used = set[str]().union(*map(tokenizer.tokenize, transcripts))
        return cls(tokenizer, [BLANK, *sorted(used)])

    @classmethod
    def from_header(cls, entry: Mapping[str, Any]) -> "Alphabet":
        """Restore an alphabet from the result of `to_header`."""
        return cls(
            Tokenizer(language=entry["language"]), entry["symbols"], entry.get("languages", ())
        )

    def to_header(self) -> dict[str, Any]:
        """Return the entries that store this alphabet in a checkpoint."""
        header = {"language": self.tokenizer.language, "symbols": list(self.symbols)}
        if self.languages:
            header["languages"] = list(self.languages)
        return header

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    def transcript(self, text: str, language: str | None = None) -> str:
        """Return the transcript that a perfect recognizer would write for `text`.

        Args:
            text: The written text.
            language: Its language, which matters only if the recognizer has several.
        """
        code = match_language(language, self.languages) if language else None
        return plain_words(self.tokenizer.in_language(code).normalize(text))

    def encode(self, transcript: str) -> list[int]:
        """Convert a transcript to ids, dropping any character that the alphabet lacks."""
        tokens = self.tokenizer.tokenize(transcript)
        return [self._ids[token] for token in tokens if token in self._ids]

    def decode(self, ids: Iterable[int]) -> str:
        """Convert ids to a transcript."""
        text = unicodedata.normalize("NFC", "".join(self.symbols[index] for index in ids))
        return " ".join(text.split())
