"""Adversarial and feature-matching losses.

Each loss has one value per example, and is summed over the sub-discriminators.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from lt_tts.engine.terms import at_least_float32

ElementwiseLoss = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class DiscriminatorOutput:
    """The scores and feature maps of a discriminator.

    Args:
        scores: One tensor of shape (batch, ...) for each sub-discriminator.
        features: The feature maps of all sub-discriminators, each of shape (batch, ...).
        score_weights: A factor on the loss of each of `scores`. Empty means 1 for all.
        feature_weights: A factor on the loss of each of `features`. Empty means 1 for all.
    """

    scores: list[Tensor]
    features: list[Tensor]
    score_weights: Sequence[float] = ()
    feature_weights: Sequence[float] = ()

    @classmethod
    def of(
        cls,
        output: "Tensor | Sequence[Tensor | Sequence[Tensor]] | DiscriminatorOutput",
        weight: float = 1.0,
    ) -> "DiscriminatorOutput":
        """Convert what a discriminator returns.

        Args:
            output: A tensor of scores, or a list with one entry per sub-discriminator. An entry is
                a tensor of scores, or `[*feature_maps, scores]`.
            weight: A factor on all losses that are computed from `output`.
        """
        if isinstance(output, DiscriminatorOutput):
            return output
        parts = [output] if isinstance(output, Tensor) else output
        scores = []
        features: list[Tensor] = []
        for part in parts:
            layers = [part] if isinstance(part, Tensor) else part
            scores.append(at_least_float32(layers[-1]))
            features.extend(layers[:-1])
        return cls(scores, features, [weight] * len(scores), [weight] * len(features))

    @classmethod
    def joined(cls, parts: Iterable["DiscriminatorOutput"]) -> "DiscriminatorOutput":
        """Concatenate the outputs of several discriminators, keeping their weights."""
        scores: list[Tensor] = []
        features: list[Tensor] = []
        score_weights: list[float] = []
        feature_weights: list[float] = []
        for part in parts:
            scores.extend(part.scores)
            features.extend(part.features)
            score_weights.extend(part.score_weights or [1.0] * len(part.scores))
            feature_weights.extend(part.feature_weights or [1.0] * len(part.features))
        return cls(scores, features, score_weights, feature_weights)

    def detach(self) -> "DiscriminatorOutput":
        """Return the same values, detached from the graph."""
        return replace(
            self,
            scores=[scores.detach() for scores in self.scores],
            features=[feature.detach() for feature in self.features],
        )


@dataclass(frozen=True)
class _Criterion:
    """The three loss functions of a GAN objective, each applied to the discriminator's scores."""

    discriminator_real: ElementwiseLoss
    discriminator_fake: ElementwiseLoss
    generator: ElementwiseLoss


CRITERIA = {
    "least_squares": _Criterion(
        discriminator_real=lambda scores: (1 - scores) ** 2,
        discriminator_fake=torch.square,
        generator=lambda scores: (1 - scores) ** 2,
    ),
    "hinge": _Criterion(
        discriminator_real=lambda scores: (1 - scores).relu(),
        discriminator_fake=lambda scores: (1 + scores).relu(),
        generator=torch.neg,
    ),
    "clipped_hinge": _Criterion(
        discriminator_real=lambda scores: (1 - scores).relu(),
        discriminator_fake=lambda scores: (1 + scores).relu(),
        generator=lambda scores: (1 - scores).relu(),
    ),
    "non_saturating": _Criterion(
        discriminator_real=lambda scores: functional.softplus(-scores),
        discriminator_fake=functional.softplus,
        generator=lambda scores: functional.softplus(-scores),
    ),
}


@dataclass(frozen=True)
class AdversarialLoss:
    """A GAN objective.

    Args:
        kind: A key of `CRITERIA`.
        relativistic: Whether each fake is scored relative to its own real example. It is not
            compared with the batch's mean, so the loss does not depend on how a batch is split.
    """

    kind: str
    relativistic: bool

    def for_discriminator(
        self, real: DiscriminatorOutput, fake: DiscriminatorOutput
    ) -> tuple[Tensor, Tensor]:
        """Return the discriminator's losses on real and on fake data, each of shape (batch,)."""
        criterion = CRITERIA[self.kind]
        real_scores = self._compare_scores(real, fake)
        real_loss = _sum_losses(criterion.discriminator_real, real_scores, fake.score_weights)
        fake_scores = self._compare_scores(fake, real)
        fake_loss = _sum_losses(criterion.discriminator_fake, fake_scores, fake.score_weights)
        return real_loss, fake_loss

    def for_generator(self, real: DiscriminatorOutput | None, fake: DiscriminatorOutput) -> Tensor:
        """Return the generator's loss, of shape (batch,). Only a relativistic loss needs `real`."""
        scores = self._compare_scores(fake, real)
        return _sum_losses(CRITERIA[self.kind].generator, scores, fake.score_weights)

    def _compare_scores(
        self, output: DiscriminatorOutput, baseline: DiscriminatorOutput | None
    ) -> list[Tensor]:
        """Return the scores of `output`, minus those of `baseline` if the loss is relativistic."""
        if not self.relativistic or baseline is None:
            return output.scores
        return [
            scores - baseline_scores
            for scores, baseline_scores in zip(output.scores, baseline.scores, strict=True)
        ]


def feature_matching(real: DiscriminatorOutput, fake: DiscriminatorOutput) -> Tensor:
    """Compute the mean absolute error of each feature map, summed over the maps: (batch,)."""
    errors = [
        at_least_float32(predicted) - target.detach()
        for target, predicted in zip(real.features, fake.features, strict=True)
    ]
    return _sum_losses(torch.abs, errors, fake.feature_weights)


def _sum_losses(
    loss: ElementwiseLoss, tensors: Sequence[Tensor], weights: Sequence[float]
) -> Tensor:
    """Average `loss` within each example of each tensor, and return the weighted sum: (batch,)."""
    means = [_average_per_example(loss(tensor)) for tensor in tensors]
    if any(weight != 1 for weight in weights):
        means = [weight * mean for weight, mean in zip(weights, means, strict=True)]
    return torch.stack(means).sum(dim=0)


def _average_per_example(values: Tensor) -> Tensor:
    if values.ndim < 2:
        return values
    # If the batch is not first in memory, `flatten` and the backward pass of `mean` would copy.
    return values.sum(dim=tuple(range(1, values.ndim))) / values.shape[1:].numel()
