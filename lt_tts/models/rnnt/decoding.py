"""Greedy and beam search for an RNN-Transducer. Both consume encoder outputs as they arrive."""

from heapq import nlargest
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from lt_tts.networks.recognition import BLANK

if TYPE_CHECKING:
    from lt_tts.models.rnnt.network import Transducer

#: Without this limit, an untrained network could emit symbols at its first step forever.
MAX_SYMBOLS_PER_STEP = 10
_LOOKAHEAD_STEPS = 16

# A hypothesis is a string whose code points are symbol ids. Python caches the hash of a string,
# whereas it would hash a long tuple again at every lookup.
_Hypothesis = str


class GreedySearch:
    """Emits the most likely symbol until that is a blank, and then moves to the next step.

    Args:
        network: The transducer to decode.
    """

    def __init__(self, network: "Transducer") -> None:
        self._network = network
        self._state = network.predictor.initial_state(1)
        self._advance_predictor(BLANK)
        #: The symbol ids emitted so far.
        self.best: list[int] = []

    def advance(self, encoded: Tensor) -> None:
        """Consume further encoder outputs, of shape (steps, joint_width)."""
        step = 0
        emitted_at_step = 0
        while step < len(encoded):
            # Blanks do not change the predictor's state, so several steps are evaluated at once.
            window = encoded[step : step + _LOOKAHEAD_STEPS]
            symbols = self._network.joint(window, self._predicted).argmax(-1).tolist()
            for symbol in symbols:
                if symbol == BLANK:
                    step += 1
                    emitted_at_step = 0
                    continue
                self.best.append(symbol)
                self._advance_predictor(symbol)
                emitted_at_step += 1
                if emitted_at_step == MAX_SYMBOLS_PER_STEP:
                    step += 1
                    emitted_at_step = 0
                break  # The rest of the window was computed with the predictor's old output.

    def _advance_predictor(self, symbol: int) -> None:
        symbols = torch.tensor([[symbol]], device=self._state.device)
        predicted, self._state = self._network.predictor(symbols, self._state)
        self._predicted = predicted[0]


class BeamSearch:
    """A time-synchronous beam search, which sums the probabilities of a hypothesis's alignments.

    Args:
        network: The transducer to decode.
        width: The number of hypotheses that are kept after each encoder step.
        max_symbols: The maximum number of symbols that a hypothesis can emit in one step.
    """

    def __init__(
        self, network: "Transducer", width: int, max_symbols: int = MAX_SYMBOLS_PER_STEP
    ) -> None:
        self._network = network
        self._width = width
        self._max_symbols = max_symbols
        state = network.predictor.initial_state(1)
        predicted, state = network.predictor(torch.tensor([[BLANK]], device=state.device), state)
        # The predictor's output and state after each hypothesis.
        self._cache: dict[_Hypothesis, tuple[Tensor, Tensor]] = {"": (predicted[0, 0], state)}
        #: The log probability of each hypothesis in the beam.
        self.scores: dict[_Hypothesis, float] = {"": 0.0}

    @property
    def best(self) -> list[int]:
        """The symbol ids of the most likely hypothesis."""
        hypothesis = max(self.scores, key=self.scores.__getitem__)
        return [ord(character) for character in hypothesis]

    def advance(self, encoded: Tensor) -> None:
        """Consume further encoder outputs, of shape (steps, joint_width)."""
        for encoded_step in encoded:
            self._advance_one_step(encoded_step)

    def _advance_one_step(self, encoded_step: Tensor) -> None:
        # An active hypothesis may emit more at this step. A finished one has emitted its blank.
        active = self.scores
        finished: dict[_Hypothesis, float] = {}
        visited = set(active)
        for n_emitted in range(self._max_symbols + 1):
            hypotheses = list(active)
            predicted = torch.stack([self._cache[hypothesis][0] for hypothesis in hypotheses])
            log_probs = self._network.joint(encoded_step, predicted).float().log_softmax(-1)
            totals = log_probs.numpy(force=True) + np.array(list(active.values()))[:, None]
            for hypothesis, total in zip(hypotheses, totals[:, BLANK], strict=True):
                finished[hypothesis] = np.logaddexp(finished.get(hypothesis, -np.inf), total)
            if n_emitted == self._max_symbols:
                break
            active = self._extend(hypotheses, totals, finished)
            if not active:
                break
            self._fill_cache([hypothesis for hypothesis in active if hypothesis not in self._cache])
            visited.update(active)
        self.scores = dict(nlargest(self._width, finished.items(), key=lambda item: item[1]))
        self._cache = {hypothesis: self._cache[hypothesis] for hypothesis in visited}

    def _extend(
        self, hypotheses: list[_Hypothesis], totals: np.ndarray, finished: dict[_Hypothesis, float]
    ) -> dict[_Hypothesis, float]:
        """Return the most likely one-symbol extensions that could still enter the beam.

        Args:
            hypotheses: The hypotheses to extend.
            totals: The log probability of every extension, of shape (hypotheses, symbols).
            finished: The hypotheses that the extensions compete with.
        """
        beam_scores = nlargest(self._width, finished.values())
        threshold = beam_scores[-1] if len(beam_scores) == self._width else -np.inf
        totals[:, BLANK] = -np.inf
        extensions = {}
        for flat_index in np.argsort(-totals, axis=None)[: self._width]:
            row, symbol = divmod(int(flat_index), totals.shape[1])
            if totals[row, symbol] > threshold:
                extensions[hypotheses[row] + chr(symbol)] = totals[row, symbol]
        return extensions

    def _fill_cache(self, hypotheses: list[_Hypothesis]) -> None:
        """Run the predictor on the last symbol of each hypothesis, whose prefix is cached."""
        if not hypotheses:
            return
        state = torch.cat([self._cache[hypothesis[:-1]][1] for hypothesis in hypotheses], dim=2)
        last_symbols = [[ord(hypothesis[-1])] for hypothesis in hypotheses]
        symbols = torch.tensor(last_symbols, device=state.device)
        predicted, state = self._network.predictor(symbols, state)
        for row, hypothesis in enumerate(hypotheses):
            self._cache[hypothesis] = (predicted[row, 0], state[:, :, row : row + 1])
