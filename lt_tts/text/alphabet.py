"""Transcripts as a recogniser writes them: words in lower case, with no punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lt_tts.text.tokenizer import Tokenizer

BLANK = "<blank>"

_LONE_APOSTROPHE = re.compile(r"(?<!\S)'+|'+(?!\S)")


def plain_words(text: str) -> str:
    """Marks stay, since they are the vowels of many scripts, and so do joiners within a word."""
    kept = (
        c if unicodedata.category(c)[0] in "LMN" or c in "'\u200c\u200d" else " "
        for c in unicodedata.normalize("NFC", text.lower())
    )
    return " ".join(_LONE_APOSTROPHE.sub("", "".join(kept)).split())


@dataclass(frozen=True)
class Alphabet:
    tokenizer: Tokenizer
    symbols: Sequence[str]  # the blank comes first

    @classmethod
    def of(cls, tokenizer: Tokenizer, transcripts: Iterable[str]) -> "Alphabet":
        used = set[str]().union(*map(tokenizer.tokenize, transcripts))
        return cls(tokenizer, [BLANK, *sorted(used)])

    @classmethod
    def from_header(cls, entry: Mapping[str, Any]) -> "Alphabet":
        return cls(Tokenizer(language=entry["language"]), entry["symbols"])

    def to_header(self) -> dict[str, Any]:
        return {"language": self.tokenizer.language, "symbols": list(self.symbols)}

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    def transcript(self, text: str) -> str:
        """What a recogniser without fault would write for `text`."""
        return plain_words(self.tokenizer.normalize(text))

    def encode(self, transcript: str) -> list[int]:
        """Without the symbols that it lacks."""
        return [self._ids[c] for c in self.tokenizer.tokenize(transcript) if c in self._ids]

    def decode(self, ids: Iterable[int]) -> str:
        text = unicodedata.normalize("NFC", "".join(self.symbols[index] for index in ids))
        return " ".join(text.split())
