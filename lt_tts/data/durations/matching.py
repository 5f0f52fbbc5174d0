"""Matching a voice's symbols with a forced aligner's phones, which use a different alphabet.

Because the voice keeps its own symbols, it can read new text without a pronunciation dictionary.
"""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lt_tts.runtime import numba_jit

_VOWELS = list("aeiouyæøœɐɒɔəɚɛɜɝɤɨɯɵɘʉʊʌʏᵻ\u0251\u026aаеиоуыэюяαεηιουω")  # noqa: RUF001
# This maps letters and IPA symbols to the first letter of their ARPAbet name, where that differs.
_ARPABET_INITIALS = dict(zip("ɹɾŋθðʃʒcqx\u0261", "rtntdszkkkg", strict=True))

_VOWEL_MISMATCH_COST = 1.0
_LETTER_MISMATCH_COST = 0.5
# This is the cost of matching one more unit with a unit that is already matched.
_SHARING_COST = 0.6
_WORD_CROSSING_COST = 6.0

# These are the moves of the warping path.
_ADVANCE_BOTH = 0
_ADVANCE_ROW = 1
_ADVANCE_COLUMN = 2


class Unit(NamedTuple):
    """A voice's symbol or an aligner's phone.

    Args:
        label: The symbol, or the name of the phone.
        starts_word: Whether it is the first unit of a word.
    """

    label: str
    starts_word: bool


def transfer_times(
    symbols: Sequence[Unit], phones: Sequence[Unit], phone_times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each symbol the time of the phones it matches. Symbols that share a phone divide it.

    Args:
        symbols: The voice's symbols that are sounds, without spaces or punctuation.
        phones: The aligner's phones, without silences.
        phone_times: The start and end of each phone in seconds, (phones, 2).

    Returns:
        The starts and the ends of the symbols in seconds, both (symbols,).
    """
    symbol_letters = _first_letters(symbols)[:, None]
    phone_letters = _first_letters(phones)
    is_vowel_mismatch = np.isin(symbol_letters, _VOWELS) != np.isin(phone_letters, _VOWELS)
    is_letter_mismatch = symbol_letters != phone_letters
    costs = _VOWEL_MISMATCH_COST * is_vowel_mismatch + _LETTER_MISMATCH_COST * is_letter_mismatch
    path = _find_warping_path(
        costs,
        np.array([symbol.starts_word for symbol in symbols]),
        np.array([phone.starts_word for phone in phones]),
    )

    starts = np.full(len(symbols), np.inf)
    ends = np.zeros(len(symbols))
    for phone, pairs in groupby(path, key=lambda pair: pair[1]):
        indices = [symbol for symbol, _ in pairs]
        edges = np.linspace(phone_times[phone, 0], phone_times[phone, 1], len(indices) + 1)
        starts[indices] = np.minimum(starts[indices], edges[:-1])
        ends[indices] = edges[1:]
    return starts, ends


def _first_letters(units: Sequence[Unit]) -> np.ndarray:
    """Return the first letter of each label, in lowercase and without diacritics."""
    letters = (unicodedata.normalize("NFD", unit.label.lower())[0] for unit in units)
    return np.array([_ARPABET_INITIALS.get(letter, letter) for letter in letters])


@numba_jit
def _find_warping_path(
    costs: np.ndarray, row_starts_word: np.ndarray, column_starts_word: np.ndarray
) -> np.ndarray:
    """Run dynamic time warping, with a penalty for word boundaries that do not coincide.

    Args:
        costs: The cost of matching each row with each column, (rows, columns).
        row_starts_word: A mask of the rows that start a word, (rows,).
        column_starts_word: A mask of the columns that start a word, (columns,).

    Returns:
        The cheapest monotonic (row, column) pairs that cover every row and column, (pairs, 2).
    """
    rows, columns = costs.shape
    totals = np.full((rows + 1, columns + 1), np.inf)
    totals[0, 0] = 0.0
    moves = np.zeros((rows, columns), np.int8)
    options = np.zeros(3)
    for row in range(rows):
        for column in range(columns):
            row_penalty = _WORD_CROSSING_COST * row_starts_word[row]
            column_penalty = _WORD_CROSSING_COST * column_starts_word[column]
            options[_ADVANCE_BOTH] = totals[row, column] + abs(row_penalty - column_penalty)
            options[_ADVANCE_ROW] = totals[row, column + 1] + _SHARING_COST + row_penalty
            options[_ADVANCE_COLUMN] = totals[row + 1, column] + _SHARING_COST + column_penalty
            moves[row, column] = np.argmin(options)
            totals[row + 1, column + 1] = options.min() + costs[row, column]

    # The path is traced from its end, so the array is filled backward.
    path = np.zeros((rows + columns, 2), np.int64)
    position = len(path)
    row = rows - 1
    column = columns - 1
    while row >= 0 and column >= 0:
        position -= 1
        path[position, 0] = row
        path[position, 1] = column
        move = moves[row, column]
        if move != _ADVANCE_COLUMN:
            row -= 1
        if move != _ADVANCE_ROW:
            column -= 1
    return path[position:]
