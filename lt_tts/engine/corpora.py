"""`Corpora`, which tells a loader the corpus that each example of a dataset comes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lt_tts.errors import UserError


@dataclass(frozen=True, eq=False)
class Corpora:
    """The corpora that a dataset combines.

    Args:
        names: The name of each corpus, for messages and for metrics such as `val/<name>/loss`.
        indices: For each example, the position of its corpus in `names`, (examples,).
    """

    names: Sequence[str]
    indices: Sequence[int] | np.ndarray

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.names) or any("/" in name for name in self.names):
            raise UserError(f"The corpora need different names without a slash: {self.names}.")
        indices = np.asarray(self.indices)
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(self.names):
            raise UserError(f"Each example's corpus must be from 0 to {len(self.names) - 1}.")

    @classmethod
    def for_dataset(cls, corpora: "Corpora | None", size: int) -> "Corpora":
        """Check that `corpora` describes `size` examples. None stands for a single corpus."""
        if corpora is None:
            return cls(["the training data"], np.zeros(size, np.uint8))
        if len(corpora.indices) != size:
            raise UserError(f"There are {len(corpora.indices)} corpus indices for {size} examples.")
        return corpora

    @cached_property
    def sizes(self) -> list[int]:
        """The number of examples in each corpus."""
        return np.bincount(np.asarray(self.indices, np.intp), minlength=len(self.names)).tolist()

    def locate(self, index: int, problem: str) -> str:
        """Prefix an example's problem with the name of its corpus, if there are several."""
        return f"{self.names[self.indices[index]]}: {problem}" if len(self.names) > 1 else problem

    def find_examples(self, corpus: int) -> np.ndarray:
        """Return the indices of the examples of one corpus, in ascending order."""
        return np.flatnonzero(np.asarray(self.indices) == corpus).astype(np.int32)
