"""Joining the words that a hyphen breaks at the end of a line."""

import re
from collections.abc import Container, Sequence
from functools import cache

from lt_tts.text.english.tables import parse_words

_SOFT_HYPHEN = "\u00ad"
_HYPHENS = ("-", "\u2010", _SOFT_HYPHEN)
_MAX_WORD_LENGTH = 40
_MIN_ENGLISH_FRACTION = 0.6
# The word list has these as words, but after a hyphen they are the end of a longer one.
_SUFFIXES = parse_words(
    "able age al ally ance ant ate ed en er ers es est ful ing ion ions ish ism ist less ling man "
    "ment ness or our ours re ship son ted ter ting ton"
)
# Before these, a hyphen stands for a word that comes later: "first- and second-class".
_CONJUNCTIONS = parse_words("and or nor to und oder bzw och og eller")


def join_broken_words(lines: Sequence[str]) -> list[str]:
    """Join each line that ends inside a word to the next. A compound keeps its hyphen."""
    joined: list[list[str]] = []
    for line in lines:
        previous = joined[-1][-1].rstrip() if joined else ""
        hyphen = _find_joint(previous, line.lstrip())
        if hyphen is None:
            joined.append([line])
        else:
            joined[-1][-1:] = [previous[:-1], hyphen, line.lstrip()]
    return ["".join(pieces) for pieces in joined]


def _find_joint(line: str, next_line: str) -> str | None:
    """Return what joins two lines, which is "" or a hyphen, or None if no word is broken."""
    if not line.endswith(_HYPHENS):
        return None
    end = re.search(r"(-?)([^\W_]+)$", line[-_MAX_WORD_LENGTH:-1])
    start = re.match(r"([^\W_]+)(-?)", next_line)
    if not end or not start:
        return None
    if line.endswith(_SOFT_HYPHEN):
        return ""
    if not (end[2] + start[1]).isalpha():
        return None if start[0] in _CONJUNCTIONS else "-"

    words = _load_english_words()
    first = end[2].lower()
    second = start[1].lower()
    are_words = first in words and second in words
    if are_words and (end[1] or start[2] or (len(first) == 1 and end[2].isupper())):
        return "-"
    if first + second in words:
        return ""
    if start[0] in _CONJUNCTIONS:
        return None
    if start[1][0].isupper() and not end[2].isupper():
        return "-"
    is_compound = are_words and second not in _SUFFIXES and _is_english(f"{line} {next_line}")
    return "-" if is_compound else ""


def _is_english(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text.lower())
    known_count = sum(word in _load_english_words() for word in words)
    return known_count > _MIN_ENGLISH_FRACTION * len(words)


@cache
def _load_english_words() -> Container[str]:
    from spellchecker import SpellChecker

    return SpellChecker(language="en").word_frequency.dictionary
