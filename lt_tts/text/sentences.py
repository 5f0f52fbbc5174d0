"""Cutting long text into pieces that a voice can say in one breath."""

import re
from collections.abc import Iterator

_SENTENCE_END = re.compile(r"""[.!?؟।॥۔։።]+["')]* |[。!?]+["')]*(?=[^\x00-\x7f])""")  # noqa: RUF001
_WEAKER_BREAKS = (re.compile(r"[,;:\u2014)](?!\d) ?|[、،؛] ?"), re.compile(" "))


def sentences(normalized: str, longest: int) -> Iterator[str]:
    """A sentence of over `longest` characters is cut again, at a clause's end or else a word's."""
    start = 0
    for end in _SENTENCE_END.finditer(normalized):
        if not normalized[end.end() :][:1].islower():
            yield from _shortened(normalized[start : end.end()].strip(), longest)
            start = end.end()
    yield from _shortened(normalized[start:].strip(), longest)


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
