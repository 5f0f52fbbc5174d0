"""Choosing the reading of each English homograph in a text.

A rule decides where the context leaves little doubt. Otherwise a logistic regression does, which
benchmarks/homographs.py trains.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lt_tts.text.homographs.features import TOKEN, WINDOW, extract_features
from lt_tts.text.homographs.readings import MARKS, Homograph, load_homographs
from lt_tts.text.homographs.rules import apply_rules

WEIGHTS_PATH = Path(__file__).with_name("weights.txt")


class Occurrence(NamedTuple):
    """A homograph in a text, with the arguments of `extract_features` and the offset of its end."""

    before: list[str]
    word: str
    after: list[str]
    homograph: Homograph
    end: int


def mark_homographs(text: str) -> str:
    """Return normalized English text with the mark of its reading after each homograph."""
    pieces = []
    position = 0
    for occurrence in find_homographs(text):
        pieces += [text[position : occurrence.end], MARKS[choose_reading(occurrence)]]
        position = occurrence.end
    return "".join(pieces) + text[position:]


def find_homographs(text: str) -> Iterator[Occurrence]:
    """Yield each homograph in `text` with its context."""
    matches = list(TOKEN.finditer(text))
    padding = ["."] * WINDOW
    tokens = [*padding, *(match[0] for match in matches), *padding]
    for index, match in enumerate(matches, start=WINDOW):
        homograph = load_homographs().get(match[0].lower())
        if homograph:
            before = tokens[index - WINDOW : index][::-1]
            after = tokens[index + 1 : index + 1 + WINDOW]
            yield Occurrence(before, match[0], after, homograph, match.end())


def choose_reading(occurrence: Occurrence, weights: Mapping[str, float] | None = None) -> int:
    """Return 0 for a homograph's first reading, or 1 for its second.

    Args:
        occurrence: The homograph and its context.
        weights: The weight of each feature, in place of those that come with lt_tts.
    """
    before, word, after, homograph, _ = occurrence
    if len(homograph.american) == 1:
        return 0
    reading = apply_rules(before, word, after, homograph)
    if reading is not None:
        return reading
    weights = weights or _load_weights()
    features = extract_features(before, word, after, homograph)
    return int(sum(weights.get(feature, 0) for feature in features) > 0)


@cache
def _load_weights() -> dict[str, int]:
    """Read the weights. They are integers, so that their sum is the same in any order."""
    lines = WEIGHTS_PATH.read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {feature: int(weight) for feature, weight in rows}
