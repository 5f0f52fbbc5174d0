"""Dynamic time warping, which matches the frames of two readings of the same text."""

import numpy as np

from lt_tts.runtime import numba_jit


@numba_jit
def warp_path(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the cheapest monotonic path from the first cell of a matrix to its last.

    Each step advances the row, the column or both. Ties prefer both, and then the row.

    Args:
        distances: The cost of each cell, of shape (rows, columns), with at least one of each.

    Returns:
        The row and the column of each cell on the path, in order, both of shape (steps,).
    """
    n_rows, n_columns = distances.shape
    # The cost of the cheapest path to (row, column) is stored at [row + 1, column + 1].
    costs = np.full((n_rows + 1, n_columns + 1), np.inf, np.float32)
    costs[0, 0] = 0
    for row in range(n_rows):
        for column in range(n_columns):
            best = min(costs[row, column], costs[row, column + 1], costs[row + 1, column])
            costs[row + 1, column + 1] = best + distances[row, column]

    rows = np.empty(n_rows + n_columns, np.int64)
    columns = np.empty_like(rows)
    position = len(rows)
    row = n_rows - 1
    column = n_columns - 1
    while row >= 0 and column >= 0:
        position -= 1
        rows[position] = row
        columns[position] = column
        diagonal = costs[row, column]
        up = costs[row, column + 1]
        left = costs[row + 1, column]
        if diagonal <= up and diagonal <= left:
            row -= 1
            column -= 1
        elif up <= left:
            row -= 1
        else:
            column -= 1
    return rows[position:], columns[position:]
