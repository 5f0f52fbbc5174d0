"""What the ranks share about a step, other than its losses.

It is sent with the loss sums that each update reads from the device, so it adds no wait.
"""

from collections.abc import Mapping, Sequence

from torch import Tensor

from lt_tts.engine.ranks import Ranks

Amounts = Mapping[str, float | Tensor]


class StepSync:
    def __init__(self) -> None:
        #: This rank has been told to stop; and some rank had been, by the last update.
        self.wants_to_stop = self.any_wants_to_stop = False
        self._names: list[str] = []  # in one order on all ranks
        self._own: dict[str, float | Tensor] = {}
        self._sums: dict[str, float] = {}
        self._any_unnamed = False

    def begin_step(self, micro_batches: Sequence[Amounts]) -> None:
        self._own = {}
        for amounts in micro_batches:
            for name, amount in amounts.items():
                self._own[name] = self._own.get(name, 0) + amount

    def outgoing(self, like: Tensor) -> Tensor:
        unnamed = any(name not in self._names for name in self._own)
        values = [self.wants_to_stop, unnamed, *(self._own.get(name, 0) for name in self._names)]
        vector = like.new_zeros(len(values))
        for place, value in enumerate(values):
            vector[place].fill_(value)
        return vector

    def arrive(self, sums: Sequence[float]) -> None:
        self.any_wants_to_stop, self._any_unnamed = map(bool, sums[:2])
        self._sums = dict(zip(self._names, sums[2:], strict=True))

    def amounts(self, ranks: Ranks) -> dict[str, float]:
        """The step's, over all ranks, which must all call this. Only a new name costs a wait."""
        if self._any_unnamed:
            new = {n: float(amount) for n, amount in self._own.items() if n not in self._names}
            for theirs in ranks.gathered(new):
                self._sums |= {n: self._sums.get(n, 0) + amount for n, amount in theirs.items()}
            self._names = list(self._sums)
        return self._sums
