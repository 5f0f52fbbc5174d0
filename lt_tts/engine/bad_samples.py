"""Replacing, naming and counting the examples whose dataset raises `BadSampleError`."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from lt_tts.engine.corpora import Corpora
from lt_tts.engine.distributed import Ranks, StepSync
from lt_tts.engine.samplers import Lengths, find_buckets
from lt_tts.errors import UserError

#: What is wrong with each bad sample, by its index in the dataset.
Problems = dict[int, str]

# A substitute is the best match among this many random examples.
_CANDIDATES = 256
_MAX_SHOWN_ON_TERMINAL = 20

log = logging.getLogger(__name__)


class Substitutes:
    """Chooses the examples that can take the place of a bad one.

    The choice depends only on the draw, and not on which samples are known to be bad, so it is the
    same with any workers and ranks, and after a resume.

    Args:
        corpora: The corpus of each example.
        lengths: The length of each example, if the loader batches by length.
    """

    def __init__(self, corpora: Corpora, lengths: Lengths | None) -> None:
        self._corpora = corpora
        self._lengths = lengths
        self._examples_by_corpus: dict[int, np.ndarray] = {}

    def propose(self, index: int, seed: int) -> Iterator[int]:
        """Yield other examples of the same corpus, with the closest in length first.

        Longer ones come last, because they could take a batch over its memory budget.
        """
        corpus = int(self._corpora.indices[index])
        if corpus not in self._examples_by_corpus:
            self._examples_by_corpus[corpus] = self._corpora.find_examples(corpus)
        examples = self._examples_by_corpus[corpus]
        rng = np.random.default_rng(seed)
        candidates = rng.choice(examples, min(_CANDIDATES, len(examples)), replace=False)
        if self._lengths is not None:
            buckets = find_buckets([self._lengths[other] for other in (index, *candidates)])
            excess = buckets[1:] - buckets[0]
            candidates = candidates[np.lexsort((np.abs(excess), excess > 0))]
        yield from candidates[candidates != index].tolist()

        # If those are all bad, the rest of the corpus is tried in turn.
        for other in np.setdiff1d(examples, [index, *candidates], assume_unique=True):
            yield int(other)


class BadSamples:
    """The training examples that all ranks and workers have found to be bad.

    Args:
        corpora: The corpus of each example.
        max_share: The largest share of any corpus that may be bad.
    """

    def __init__(self, corpora: Corpora, max_share: float) -> None:
        self._corpora = corpora
        self._max_share = max_share
        self._is_bad = np.zeros(len(corpora.indices), bool)
        self._counts = [0] * len(corpora.names)
        #: The samples that this rank has found, and has not told the others about.
        self.unshared: Problems = {}

    @property
    def count(self) -> int:
        """The number of different bad samples so far."""
        return sum(self._counts)

    def add(self, problems: Mapping[int, str]) -> None:
        """Note the bad samples that this rank met in a step."""
        for index, problem in problems.items():
            if not self._is_bad[index]:
                self.unshared[index] = self._corpora.locate(index, problem)

    def share(self, ranks: Ranks, is_logging: bool) -> None:
        """Count and name the new bad samples of all ranks. Call this on all ranks."""
        for problems in ranks.all_gather(self.unshared):
            for index, problem in problems.items():
                if self._is_bad[index]:
                    continue
                self._mark(index)
                if is_logging:
                    name_bad_sample("Training uses another example instead of", problem, self.count)
        self.unshared = {}

    def find_error(self) -> UserError | None:
        """Return the error that ends the run, if too much of a corpus is bad."""
        corpora = self._corpora
        for name, count, size in zip(corpora.names, self._counts, corpora.sizes, strict=True):
            if count > self._max_share * size:
                return UserError(
                    f"{count} of the {size} examples in {name} cannot be read, which is more than "
                    f"the {100 * self._max_share:g}% that data.max_left_out allows. The log names "
                    "each. Saved checkpoints are intact. To resume, raise data.max_left_out, or "
                    "restore the samples."
                )
        return None

    def state_dict(self) -> Tensor:
        """Return the indices of the bad samples."""
        return torch.from_numpy(np.flatnonzero(self._is_bad).astype(np.int32))

    def restore(self, saved: Tensor, ranks: Ranks, is_readable: Callable[[int], bool]) -> None:
        """Continue from the result of `state_dict`, and raise an error if there are too many.

        A run that stopped for its bad samples reads them again, since they may have been restored.
        """
        indices = saved[saved < len(self._is_bad)].tolist()
        self._replace(indices)
        if self.find_error() is None:
            return
        still_bad = [index for index in indices if not is_readable(index)]
        self._replace(set[int]().union(*ranks.all_gather(still_bad)))
        error = self.find_error()
        if error:
            raise error

    def _replace(self, indices: Sequence[int] | set[int]) -> None:
        self._is_bad[:] = False
        self._counts = [0] * len(self._counts)
        for index in indices:
            self._mark(index)

    def _mark(self, index: int) -> None:
        self._is_bad[index] = True
        self._counts[self._corpora.indices[index]] += 1


class BadSampleSync(StepSync):
    """A `StepSync` that also tells every rank whether any has found a new bad sample.

    The ranks then exchange names only in the steps that have some.
    """

    def __init__(self) -> None:
        super().__init__()
        self.found_here = False
        self.found_on_any_rank = False

    def pack(self, like: Tensor) -> Tensor:
        return torch.cat([super().pack(like), like.new_full((1,), self.found_here)])

    def unpack(self, sums: Sequence[float]) -> None:
        super().unpack(sums[:-1])
        self.found_on_any_rank = bool(sums[-1])


def name_bad_sample(action: str, problem: str, number: int) -> None:
    """Warn about the `number`th bad sample. After the first few, only the log file gets them."""
    is_shown = number <= _MAX_SHOWN_ON_TERMINAL
    log.warning("%s a bad sample. %s", action, problem, extra={"file_only": not is_shown})
    if number == _MAX_SHOWN_ON_TERMINAL:
        log.warning("Further bad samples are named only in the log file.")
