"""Cutting long text into pieces that a voice can say in one breath."""

import re
from collections.abc import Iterator

_WEAKER_BREAKS = (re.compile(r"[,;:\u2014)](?!\d) ?|[、،؛] ?"), re.compile(" "))


def sentences(normalized: str, longest: int, language: str | None = None) -> Iterator[str]:
    """A sentence of over `longest` characters is cut again, at a clause's end or else a word's."""
    import sentencex

    family = (language or "").partition("-")[0]
    for sentence in sentencex.segment({"cmn": "zh"}.get(family, family or "und"), normalized):
        yield from _shortened(sentence.strip(), longest)


def _shortened(sentence: str, longest: int) -> Iterator[str]:
    while len(sentence) > longest:
        # Aiming at the middle of what is left keeps the last piece from being one word.
        aim = min(longest, len(sentence) // 2)
        cut = aim
        for pattern in _WEAKER_BREAKS:
            if ends := [found.end() for found in pattern.finditer(sentence, longest // 5, longest)]:
                cut = min(ends, key=lambda end: abs(end - aim))
                break
        yield sentence[:cut].strip()
        sentence = sentence[cut:].strip()
    if sentence:
        yield sentence
