"""Adversarial losses, as one value per example, summed over sub-discriminators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.engine.terms import at_least_float32

Penalty = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Verdicts:
    """A discriminator's output: one entry of `scores` for each of its sub-discriminators."""

    scores: list[Tensor]
    features: list[Tensor]

    @classmethod
    def of(cls, output: Tensor | Sequence[Tensor | Sequence[Tensor]]) -> "Verdicts":
        """`output` is scores, or a list whose entries are scores or `[*feature_maps, scores]`."""
        parts = [output] if isinstance(output, Tensor) else output
        layers = [[part] if isinstance(part, Tensor) else part for part in parts]
        scores = [at_least_float32(part[-1]) for part in layers]
        return cls(scores, [feature for part in layers for feature in part[:-1]])


@dataclass(frozen=True)
class _Criterion:
    on_real: Penalty
    on_fake: Penalty
    on_generator: Penalty


CRITERIA = {
    "least_squares": _Criterion(lambda s: (1 - s) ** 2, torch.square, lambda s: (1 - s) ** 2),
    "hinge": _Criterion(lambda s: (1 - s).relu(), lambda s: (1 + s).relu(), torch.neg),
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

    def for_discriminator(self, real: Verdicts, fake: Verdicts) -> tuple[Tensor, Tensor]:
        criterion = CRITERIA[self.kind]
        on_real = _summed(criterion.on_real, self._scores(real, against=fake))
        return on_real, _summed(criterion.on_fake, self._scores(fake, against=real))

    def for_generator(self, real: Verdicts | None, fake: Verdicts) -> Tensor:
        return _summed(CRITERIA[self.kind].on_generator, self._scores(fake, against=real))

    def _scores(self, own: Verdicts, against: Verdicts | None) -> list[Tensor]:
        if not self.relativistic or against is None:
            return own.scores
        return [ours - theirs for ours, theirs in zip(own.scores, against.scores, strict=True)]


def feature_matching(real: Verdicts, fake: Verdicts) -> Tensor:
    """Mean absolute difference within each feature map, summed over the maps."""
    differences = [
        at_least_float32(made) - true.detach()
        for true, made in zip(real.features, fake.features, strict=True)
    ]
    return _summed(torch.abs, differences)


def _summed(penalty: Penalty, tensors: Sequence[Tensor]) -> Tensor:
    return torch.stack([penalty(t).reshape(len(t), -1).mean(dim=1) for t in tensors]).sum(dim=0)
