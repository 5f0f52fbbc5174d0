"""Laying a voice's symbols over an aligner's phones, which are of another alphabet.

Keeping our own symbols is what lets the voice read new text with no pronouncing dictionary.
"""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lt_tts.runtime import compiled

_VOWELS = "aeiouyæøœɐɒɔəɚɛɜɝɤɨɯɵɘʉʊʌʏᵻ\u0251\u026aаеиоуыэюяαεηιουω"  # noqa: RUF001
# Letters and IPA that ARPAbet begins with another letter.
_ALIKE = dict(zip("ɹɾŋθðʃʒcqx\u0261", "rtntdszkkkg", strict=True))
_SHARING_COST, _WORD_CROSSING_COST = 0.6, 6.0


class Unit(NamedTuple):
    label: str
    begins_word: bool


def spread_over(
    sounds: Sequence[Unit], phones: Sequence[Unit], times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each sound's start and end, given the phones' as (phones, 2). A shared phone is divided."""
    ours, theirs = _letters(sounds), _letters(phones)
    vowels = [np.isin(letters, list(_VOWELS)) for letters in (ours, theirs)]
    costs = 1.0 * (vowels[0][:, None] != vowels[1]) + 0.5 * (ours[:, None] != theirs)
    begins = [np.array([unit.begins_word for unit in units]) for units in (sounds, phones)]
    starts, ends = np.full(len(sounds), np.inf), np.zeros(len(sounds))
    for phone, pairs in groupby(_warp(costs, begins[0], begins[1]), key=lambda pair: pair[1]):
        sharing = [sound for sound, _ in pairs]
        edges = np.linspace(times[phone, 0], times[phone, 1], len(sharing) + 1)
        starts[sharing] = np.minimum(starts[sharing], edges[:-1])
        ends[sharing] = edges[1:]
    return starts, ends


def _letters(units: Sequence[Unit]) -> np.ndarray:
    first = (unicodedata.normalize("NFD", unit.label.lower())[0] for unit in units)
    return np.array([_ALIKE.get(letter, letter) for letter in first])


@compiled
def _warp(costs: np.ndarray, row_begins: np.ndarray, column_begins: np.ndarray) -> np.ndarray:
    """The cheapest monotonic (row, column) pairs that cover both, keeping words together."""
    rows, columns = costs.shape
    totals = np.full((rows + 1, columns + 1), np.inf)
    totals[0, 0] = 0.0
    moves = np.zeros((rows, columns), np.int8)
    options = np.zeros(3)
    for row in range(rows):
        for column in range(columns):
            ours, theirs = row_begins[row], column_begins[column]
            options[0] = totals[row, column] + _WORD_CROSSING_COST * (ours != theirs)
            options[1] = totals[row, column + 1] + _SHARING_COST + _WORD_CROSSING_COST * ours
            options[2] = totals[row + 1, column] + _SHARING_COST + _WORD_CROSSING_COST * theirs
            moves[row, column] = np.argmin(options)
            totals[row + 1, column + 1] = options.min() + costs[row, column]
    pairs = np.zeros((rows + columns, 2), np.int64)
    row, column, at = rows - 1, columns - 1, rows + columns
    while row >= 0 and column >= 0:
        at -= 1
        pairs[at, 0], pairs[at, 1] = row, column
        move = moves[row, column]
        row, column = row - (move != 2), column - (move != 1)
    return pairs[at:]
