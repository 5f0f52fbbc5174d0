"""Adversarial losses, as one value per example, summed over sub-discriminators."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.engine.terms import at_least_float32

Penalty = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class DiscriminatorOutput:
    """A discriminator's output: one entry of `scores` for each of its sub-discriminators."""

    scores: list[Tensor]
    features: list[Tensor]
    #: A factor on the losses of each of `scores` and `features`. Empty means 1 for all.
    score_weights: Sequence[float] = ()
    feature_weights: Sequence[float] = ()

    @classmethod
    def of(
        cls,
        output: "Tensor | Sequence[Tensor | Sequence[Tensor]] | DiscriminatorOutput",
        weight: float = 1.0,
    ) -> "DiscriminatorOutput":
        """`output` is scores, or a list whose entries are scores or `[*feature_maps, scores]`."""
        if isinstance(output, DiscriminatorOutput):
            return output
        parts = [output] if isinstance(output, Tensor) else output
        layers = [[part] if isinstance(part, Tensor) else part for part in parts]
        scores = [at_least_float32(part[-1]) for part in layers]
        features = [feature for part in layers for feature in part[:-1]]
        return cls(scores, features, [weight] * len(scores), [weight] * len(features))

    @classmethod
    def joined(cls, parts: Iterable["DiscriminatorOutput"]) -> "DiscriminatorOutput":
        """Of several results of `of`."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(list(chain.from_iterable(column)) for column in columns))


@dataclass(frozen=True)
class _Criterion:
    on_real: Penalty
    on_fake: Penalty
    on_generator: Penalty


CRITERIA = {
    "least_squares": _Criterion(lambda s: (1 - s) ** 2, torch.square, lambda s: (1 - s) ** 2),
    "hinge": _Criterion(lambda s: (1 - s).relu(), lambda s: (1 + s).relu(), torch.neg),
    "clipped_hinge": _Criterion(
        lambda s: (1 - s).relu(), lambda s: (1 + s).relu(), lambda s: (1 - s).relu()
    ),
    "non_saturating": _Criterion(
        lambda s: functional.softplus(-s), functional.softplus, lambda s: functional.softplus(-s)
    ),
}


@dataclass(frozen=True)
class AdversarialLoss:
    """The relativistic form scores each fake against its own real, not against a batch's mean,
    so it is the same however a batch is divided."""

    kind: str
    relativistic: bool

    def for_discriminator(
        self, real: DiscriminatorOutput, fake: DiscriminatorOutput
    ) -> tuple[Tensor, Tensor]:
        criterion, weights = CRITERIA[self.kind], fake.score_weights
        on_real = _summed(criterion.on_real, self._scores(real, against=fake), weights)
        return on_real, _summed(criterion.on_fake, self._scores(fake, against=real), weights)

    def for_generator(self, real: DiscriminatorOutput | None, fake: DiscriminatorOutput) -> Tensor:
        scores = self._scores(fake, against=real)
        return _summed(CRITERIA[self.kind].on_generator, scores, fake.score_weights)

    def _scores(
        self, own: DiscriminatorOutput, against: DiscriminatorOutput | None
    ) -> list[Tensor]:
        if not self.relativistic or against is None:
            return own.scores
        return [ours - theirs for ours, theirs in zip(own.scores, against.scores, strict=True)]


def feature_matching(real: DiscriminatorOutput, fake: DiscriminatorOutput) -> Tensor:
    """Mean absolute difference within each feature map, summed over the maps."""
    differences = [
        at_least_float32(made) - true.detach()
        for true, made in zip(real.features, fake.features, strict=True)
    ]
    return _summed(torch.abs, differences, fake.feature_weights)


def _summed(penalty: Penalty, tensors: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    means = [_example_means(penalty(tensor)) for tensor in tensors]
    if any(weight != 1 for weight in weights):
        means = [weight * mean for weight, mean in zip(weights, means, strict=True)]
    return torch.stack(means).sum(dim=0)


def _example_means(values: Tensor) -> Tensor:
    """`flatten` would copy a tensor whose batch is not first in memory, and so would the backward
    of `mean`."""
    if values.ndim < 2:
        return values
    return values.sum(dim=tuple(range(1, values.ndim))) / values.shape[1:].numel()
