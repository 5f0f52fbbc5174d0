"""Searching a transducer's outputs, as the encoder's steps arrive."""

from heapq import nlargest
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from lt_tts.networks.recognition import BLANK

if TYPE_CHECKING:
    from lt_tts.models.rnnt.network import Transducer

# Or an untrained network would never leave its first step.
MOST_SYMBOLS_A_STEP = 10
_STEPS_AT_A_GLANCE = 16

# Symbols as code points, since a long string is hashed once and a long tuple every time.
_Prefix = str


class GreedySearch:
    def __init__(self, network: "Transducer") -> None:
        self._network, self._state = network, network.predictor.start(1)
        self._read(BLANK)
        self.best: list[int] = []

    def advance(self, encoded: Tensor) -> None:
        """`encoded` is (steps, width). A run of blanks leaves the predictor as it is, so several
        steps are looked at together."""
        step = written = 0
        while step < len(encoded):
            ahead = encoded[step : step + _STEPS_AT_A_GLANCE]
            choices = self._network.joint(ahead, self._predicted).argmax(-1).tolist()
            skipped = next((n for n, c in enumerate(choices) if c != BLANK), len(choices))
            if skipped:
                step, written = step + skipped, 0
            if skipped < len(choices):
                self.best.append(choices[skipped])
                self._read(choices[skipped])
                if (written := written + 1) == MOST_SYMBOLS_A_STEP:
                    step, written = step + 1, 0

    def _read(self, symbol: int) -> None:
        symbols = torch.tensor([[symbol]], device=self._state.device)
        predicted, self._state = self._network.predictor(symbols, self._state)
        self._predicted = predicted[0]


class BeamSearch:
    """Keeps the `width` likeliest transcripts after each step, adding up each one's alignments."""

    def __init__(
        self, network: "Transducer", width: int, most_symbols: int = MOST_SYMBOLS_A_STEP
    ) -> None:
        self._network, self._width, self._most_symbols = network, width, most_symbols
        start = network.predictor.start(1)
        predicted, state = network.predictor(torch.tensor([[BLANK]], device=start.device), start)
        self._predictions: dict[_Prefix, tuple[Tensor, Tensor]] = {"": (predicted[0, 0], state)}
        self.scores: dict[_Prefix, float] = {"": 0.0}

    @property
    def best(self) -> list[int]:
        return list(map(ord, max(self.scores, key=self.scores.__getitem__)))

    def advance(self, encoded: Tensor) -> None:
        for step in encoded:
            self._take(step)

    def _take(self, step: Tensor) -> None:
        waiting, finished = self.scores, dict[_Prefix, float]()
        used = set(waiting)
        for written in range(self._most_symbols + 1):
            prefixes = list(waiting)
            predicted = torch.stack([self._predictions[prefix][0] for prefix in prefixes])
            chances = self._network.joint(step, predicted).float().log_softmax(-1)
            totals = chances.numpy(force=True) + np.array(list(waiting.values()))[:, None]
            for prefix, total in zip(prefixes, totals[:, BLANK], strict=True):
                finished[prefix] = np.logaddexp(finished.get(prefix, -np.inf), total)
            if written == self._most_symbols:
                break
            if not (waiting := self._extended(prefixes, totals, finished)):
                break
            self._predict([prefix for prefix in waiting if prefix not in self._predictions])
            used.update(waiting)
        self.scores = dict(nlargest(self._width, finished.items(), key=lambda entry: entry[1]))
        self._predictions = {prefix: self._predictions[prefix] for prefix in used}

    def _extended(
        self, prefixes: list[_Prefix], totals: np.ndarray, finished: dict[_Prefix, float]
    ) -> dict[_Prefix, float]:
        """The likeliest with one more symbol, of those that could yet enter the beam."""
        kept = nlargest(self._width, finished.values())
        least = kept[-1] if len(kept) == self._width else -np.inf
        totals[:, BLANK] = -np.inf
        order = np.argsort(-totals, axis=None)[: self._width]
        places = (divmod(int(place), totals.shape[1]) for place in order)
        return {prefixes[r] + chr(c): totals[r, c] for r, c in places if totals[r, c] > least}

    def _predict(self, prefixes: list[_Prefix]) -> None:
        if not prefixes:
            return
        state = torch.cat([self._predictions[prefix[:-1]][1] for prefix in prefixes], dim=2)
        symbols = torch.tensor([[ord(prefix[-1])] for prefix in prefixes], device=state.device)
        predicted, state = self._network.predictor(symbols, state)
        for row, prefix in enumerate(prefixes):
            self._predictions[prefix] = predicted[row, 0], state[:, :, row : row + 1]
