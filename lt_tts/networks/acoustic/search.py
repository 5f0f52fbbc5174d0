"""Monotonic alignment search: the best way to share frames among symbols, in order."""

import numpy as np
import torch
from torch import Tensor

from lt_tts.jit import compiled, left_out_of_graphs
from lt_tts.text.symbol_types import PAUSE, SOUND


@left_out_of_graphs
def search_durations(scores: Tensor, symbol_types: Tensor, frames: Tensor) -> Tensor:
    """The durations (batch, symbols) with the highest total of `scores` (batch, frames, symbols).

    `symbol_types` is padded with MUTE. Each example needs a frame for each sound.
    """
    # In one tensor, so that the host waits once. These whole numbers are exact in fp32.
    parts = scores.detach(), symbol_types[:, None], frames[:, None, None].expand_as(scores[:, :1])
    joined = torch.cat([part.float() for part in parts], dim=1).cpu().numpy()
    types, lengths = joined[:, -2].astype(np.int64), joined[:, -1, 0].astype(np.int64)
    return torch.from_numpy(_search(joined, types, lengths)).to(scores.device)


@compiled
def _search(scores: np.ndarray, symbol_types: np.ndarray, frames: np.ndarray) -> np.ndarray:
    durations = np.zeros(symbol_types.shape, np.int64)
    for example in range(len(scores)):
        kinds = symbol_types[example]
        timed = np.flatnonzero((kinds == SOUND) | (kinds == PAUSE))
        count = len(timed)
        # Place 0 is "before the text", and place n is the n-th symbol that can take time.
        optional = np.zeros(count + 1, np.bool_)
        optional[1:] = kinds[timed] == PAUSE
        totals = np.full(count + 1, -np.inf)
        totals[0] = 0.0
        moves = np.zeros((frames[example], count + 1), np.int8)
        for frame in range(frames[example]):
            for place in range(count, 0, -1):  # downwards, so that `totals` can be reused
                best, move = totals[place], 0
                if totals[place - 1] > best:
                    best, move = totals[place - 1], 1
                if optional[place - 1] and totals[place - 2] > best:
                    best, move = totals[place - 2], 2
                totals[place] = best + scores[example, frame, timed[place - 1]]
                moves[frame, place] = move
            totals[0] = -np.inf
        place = count - 1 if optional[count] and totals[count - 1] > totals[count] else count
        for frame in range(frames[example] - 1, -1, -1):
            place = max(place, 1)  # only scores that are not finite lead off the text
            durations[example, timed[place - 1]] += 1
            place -= moves[frame, place]
    return durations
