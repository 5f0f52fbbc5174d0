"""Pairing the frames of two readings of one text."""

import numpy as np
import torch
from torch import Tensor

from lt_tts.jit import compiled

_CEPSTRA = 14
_ACTIVE_RANGE = 1e-3  # of a loud frame's power


def match_frames(made: Tensor, real: Tensor) -> tuple[Tensor, float]:
    """For each frame of `made`, the place of its match in `real`; and their mean distance.

    Both are envelopes (frames, cepstra). The path is found by dynamic time warping.
    """
    distances = torch.cdist(_normalized(made), _normalized(real))
    places, cost = _warp(distances.numpy())
    return torch.from_numpy(places), cost


def speech_power(audio: Tensor, frame: int) -> Tensor:
    """The power of each frame that is not a pause."""
    power = audio[: len(audio) // frame * frame].reshape(-1, frame).square().mean(dim=1)
    return power[power >= _ACTIVE_RANGE * power.quantile(0.9)]


def _normalized(envelopes: Tensor) -> Tensor:
    values = envelopes[:, :_CEPSTRA]
    return (values - values.mean(dim=0)) / values.std(dim=0).nan_to_num().clamp(min=0.5).sqrt()


@compiled
def _warp(distances: np.ndarray) -> tuple[np.ndarray, float]:
    rows, columns = distances.shape
    totals = np.full((rows + 1, columns + 1), np.inf, np.float32)
    totals[0, 0] = 0
    for row in range(rows):
        for column in range(columns):
            best = min(totals[row, column], totals[row, column + 1], totals[row + 1, column])
            totals[row + 1, column + 1] = best + distances[row, column]
    sums, counts, row, column = np.zeros(rows), np.zeros(rows), rows - 1, columns - 1
    while row >= 0 and column >= 0:
        sums[row] += column
        counts[row] += 1
        both, up, left = totals[row, column], totals[row, column + 1], totals[row + 1, column]
        if both <= up and both <= left:
            row, column = row - 1, column - 1
        elif up <= left:
            row -= 1
        else:
            column -= 1
    places = (sums / np.maximum(counts, 1) + 0.5).astype(np.int64)
    return places, float(totals[rows, columns]) / max(rows, columns)
