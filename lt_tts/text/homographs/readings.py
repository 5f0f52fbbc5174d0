"""The table of English homographs, and the marks that carry a chosen reading to espeak-ng.

A marked word ends in a subscript digit, as in "read₂". Normalized text never has one, and code that
splits text takes it as part of the word, so a mark survives until the word is phonemized.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

#: The marks of a word's first and second readings.
MARKS = "₁₂"

_MARKED_WORD = re.compile(f"([A-Za-z]+)([{MARKS}])")


class Homograph(NamedTuple):
    """A word with two readings.

    Args:
        stem: The word without an ending -s that it shares its readings with.
        kind: "noun", "adjective" or "plural" if the first reading is that part of speech and the
            second is a verb, "fixed" if there is only one reading, and otherwise "other".
        american: The two readings, in espeak-ng's names of phonemes.
        british: The same for British accents.
    """

    stem: str
    kind: str
    american: tuple[str, ...]
    british: tuple[str, ...]


@cache
def load_homographs() -> dict[str, Homograph]:
    """Return the homographs by their lowercase spelling."""
    homographs = {}
    for line in Path(__file__).with_name("readings.txt").read_text("utf-8").splitlines():
        if not line or line.startswith("#"):
            continue
        word, kind, *readings = line.split()
        stem = word.removesuffix("(s)")
        american = tuple(reading.split("|")[0] for reading in readings)
        british = tuple(reading.split("|")[-1] for reading in readings)
        homographs[stem] = Homograph(stem, kind, american, british)
        if stem != word:
            homographs[stem + ("es" if stem.endswith("s") else "s")] = Homograph(
                stem,
                "other" if kind == "other" else "plural",
                tuple(map(_add_s, american)),
                tuple(map(_add_s, british)),
            )
    return homographs


def has_marks(text: str) -> bool:
    """Return whether a word in `text` is marked with a reading."""
    return bool(_MARKED_WORD.search(text))


def expand_marks(text: str, is_american: bool, to_ipa: Callable[[str], str]) -> str:
    """Replace each marked word with its phonemes, in the double brackets that espeak-ng reads.

    A word that espeak-ng already reads as marked only loses its mark. That keeps the stress and
    the joins of set phrases, which voices were trained with.

    Args:
        text: Text with marked words.
        is_american: Whether the accent is American.
        to_ipa: A function that phonemizes espeak-ng's input in that accent.
    """
    unaided = to_ipa(_MARKED_WORD.sub(r"\1", text))

    def expand(match: re.Match[str]) -> str:
        word, mark = match.groups()
        homograph = load_homographs().get(word.lower())
        if homograph is None:
            return match[0]
        readings = homograph.american if is_american else homograph.british
        # Without the space, espeak-ng drops phonemes that follow a quote or a bracket.
        inputs = [f" [[{reading}]]" for reading in readings]
        chosen = dict(zip(MARKS, inputs, strict=False)).get(mark, word)
        heard = [each for each in inputs if to_ipa(each).strip() in unaided]
        return word if heard == [chosen] else chosen

    return _MARKED_WORD.sub(expand, text)


def _add_s(phonemes: str) -> str:
    """Return a reading with the ending of a plural or of a verb's third person."""
    if phonemes[-1] in "szSZ":
        return phonemes + "I#z"
    return phonemes + ("s" if phonemes[-1] in "ptkfT" else "z")
