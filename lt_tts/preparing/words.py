"""Splitting a text into words, in a form in which a transcript and Whisper's output compare."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

from lt_tts.errors import import_extra
from lt_tts.text.alphabet import plain_words
from lt_tts.text.tokenizer import Tokenizer

# A word with its punctuation. East Asian text has no spaces, so each character counts as a word.
_WORD = re.compile(
    r"[^\w\s]*(?:[\u3040-\u9fff][\u3001\u3002\u300d\u201d\uff01\uff0c\uff1a\uff1b\uff1f.,!?]*"
    r"|\w[^\s\u2014\u3040-\u9fff]*(?:\u2014+)?)"
)
_SENTENCE_END = re.compile(r"[.!?\u0964\u061f\u3002\uff01\uff1f]\W*$")
# A shorter phrase is often repeated on purpose.
_MIN_REPEATED_WORDS = 3
_MIN_REPEATED_LETTERS = 8


class Words:
    """A text as a sequence of words. Positions in it are the indices of words.

    Args:
        text: The text as it is written.
        language: The text's language, which decides how numbers and abbreviations are expanded.
    """

    def __init__(self, text: str, language: str | None) -> None:
        self.text = text
        self.language = language
        matches = list(_WORD.finditer(text))
        self._offsets = [*(match.start() for match in matches), len(text)]
        #: Each word as it is written, with its punctuation.
        self.written = [match[0] for match in matches]
        #: The letters of each word as it is spoken.
        self.spoken = [letters(spoken_form(word, language)) for word in self.written]

    def __len__(self) -> int:
        return len(self.written)

    @property
    def is_english(self) -> bool:
        """Return whether the rules for English numbers apply."""
        return Tokenizer(language=self.language).is_english

    @property
    def is_unspaced(self) -> bool:
        """Return whether the words are written without spaces, as in Chinese."""
        return 2 * self.text.count(" ") < len(self) - 1

    @cached_property
    def sentence_breaks(self) -> set[int]:
        """Return the positions at which a sentence or a line starts, and the end of the text."""
        breaks = {0, len(self)}
        for index, word in enumerate(self.written):
            if _SENTENCE_END.search(word) or "\n" in self.with_space(index):
                breaks.add(index + 1)
        return breaks

    @cached_property
    def phrase_breaks(self) -> set[int]:
        """Return the positions that follow other punctuation, such as a comma."""
        breaks = {end for end, word in enumerate(self.written, start=1) if not word[-1].isalnum()}
        return breaks - self.sentence_breaks

    def ends_sentence(self, position: int) -> bool:
        """Return whether a sentence ends at `position`, rather than only a wrapped line."""
        if position == len(self) or _SENTENCE_END.search(self.written[position - 1]):
            return True
        return position in self.sentence_breaks and not self.written[position][0].islower()

    def find_repetition(self) -> range:
        """Return the first attempt at a phrase that is said again at once, or an empty range.

        The attempt may end in one more word, if that starts like the word that was meant.
        """
        for start in range(len(self)):
            for end in reversed(range(start + _MIN_REPEATED_WORDS, len(self))):
                phrase = self.spoken[start:end]
                if sum(map(len, phrase)) < _MIN_REPEATED_LETTERS:
                    break
                for restart in (end, end + 1):
                    second_end = restart + len(phrase)
                    if self.spoken[restart:second_end] != phrase:
                        continue
                    onset = "".join(self.spoken[end:restart])[:1]
                    if "".join(self.spoken[second_end:]).startswith(onset):
                        return range(start, restart)
        return range(0)

    def with_space(self, index: int) -> str:
        """Return the text from the start of a word to the start of the next one."""
        return self.text[self._offsets[index] : self._offsets[index + 1]]

    def quote(self, indices: Iterable[int]) -> str:
        """Return some of the words as they are written, on one line."""
        text = "".join(map(self.with_space, indices))
        # A | would be taken for a separator in metadata.csv.
        return " ".join(text.replace("|", " ").split())


@lru_cache(maxsize=1 << 16)
def spoken_form(text: str, language: str | None) -> str:
    """Return a text in lowercase, without punctuation, and with English numbers as words."""
    return plain_words(Tokenizer(language=language).normalize(text))


def letters(spoken: str) -> str:
    """Remove the spaces and apostrophes from a spoken form, because they cannot be heard."""
    return spoken.replace(" ", "").replace("'", "")


@lru_cache(maxsize=1)
def levenshtein() -> Any:
    """Return RapidFuzz's module for edit distances."""
    return import_extra("rapidfuzz.distance", "prepare", "Aligning text").Levenshtein
