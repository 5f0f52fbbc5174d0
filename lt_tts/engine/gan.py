"""A generator and a discriminator, each updated once a step."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch._functorch import config as compiler_config
from torch.nn.utils import parametrize

from lt_tts.engine.adversarial import (
    CRITERIA,
    AdversarialLoss,
    DiscriminatorOutput,
    feature_matching,
)
from lt_tts.engine.buffers import BufferSnapshot
from lt_tts.engine.module import EngineModule
from lt_tts.engine.parameters import frozen
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.engine.terms import Losses, LossTable, check_weights
from lt_tts.engine.update import Update
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError, require_choice, require_whole

UPDATE_ORDERS = ("generator_first", "discriminator_first", "simultaneous")

_DEFAULT_OPTIMIZER = partial(torch.optim.Adam, lr=2e-4, betas=(0.5, 0.9))


@dataclass(frozen=True)
class Generated:
    """A fake and the real that matches it. `condition` is the discriminator's second argument."""

    fake: Tensor
    real: Tensor
    condition: Any = None
    extras: Mapping[str, Any] = field(default_factory=dict)


class GANModule(EngineModule):
    """Subclass it and write `generate`. The networks are `self.generator` and `self.discriminator`.

    Args:
        discriminator: Takes (batch, ...) and any condition. Returns scores (batch, ...), or a list
            with `[*feature_maps, scores]` for each of its parts.
        loss_weights: By loss name. Naming `feature_matching` turns that loss on.
        adversarial: least_squares, hinge, clipped_hinge or non_saturating.
        update_order: generator_first, discriminator_first or simultaneous.
        augment: Applied alike to the real and the fake before the discriminator.

    The other arguments are as in `Seq2SeqModule`, once for each network.
    """

    #: The names that `generator_losses` returns.
    generator_loss_names: Sequence[str] = ()
    #: The names that `discriminator_losses` returns.
    discriminator_loss_names: Sequence[str] = ("discriminator_real", "discriminator_fake")

    # A GAN's spectral scores often worsen while its sound improves.
    recommends_best = False

    def __init__(
        self,
        generator: nn.Module,
        discriminator: nn.Module,
        generator_optimizer: OptimizerFactory = _DEFAULT_OPTIMIZER,
        discriminator_optimizer: OptimizerFactory = _DEFAULT_OPTIMIZER,
        *,
        generator_update: UpdateConfig | None = None,
        discriminator_update: UpdateConfig | None = None,
        loss_weights: Mapping[str, float] | None = None,
        adversarial: str = "least_squares",
        relativistic: bool = False,
        update_order: str = "generator_first",
        discriminator_start_step: int = 0,
        augment: Callable[[Tensor], Tensor] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        require_choice("adversarial", adversarial, CRITERIA)
        require_choice("update_order", update_order, UPDATE_ORDERS)
        require_whole("discriminator_start_step", discriminator_start_step, 0)
        self.generator, self.discriminator = generator, discriminator
        self._augment, self._has_running_statistics = augment, False
        self._adversarial = AdversarialLoss(adversarial, relativistic)
        self._update_order, self._start_step = update_order, discriminator_start_step

        weights = dict(loss_weights or {})
        self._matches_features = "feature_matching" in weights
        self._judged_names = ["adversarial"]
        if self._matches_features:
            self._judged_names.append("feature_matching")
        generator_table = LossTable([*self.generator_loss_names, *self._judged_names], weights)
        discriminator_table = LossTable(self.discriminator_loss_names, weights)
        every_loss = LossTable([*generator_table.names, *discriminator_table.names], weights)
        check_weights(weights, [*every_loss.names, "feature_matching"])
        if self._start_step and not any(map(generator_table.weight, self.generator_loss_names)):
            raise UserError(
                "The generator has only adversarial losses, so it would learn nothing before "
                f"discriminator_start_step={self._start_step}. Set that to 0, or add another loss."
            )
        if discriminator_update and discriminator_update.average_decay is not None:
            raise UserError("Only the generator can have a weight average (average_decay).")
        self._set_updates(
            Update(
                "generator",
                generator,
                generator_optimizer,
                generator_update or UpdateConfig(),
                generator_table,
            ),
            Update(
                "discriminator",
                discriminator,
                discriminator_optimizer,
                discriminator_update or UpdateConfig(),
                discriminator_table,
                start_step=discriminator_start_step,
            ),
        )

    def generate(self, batch: Any) -> Generated | None:
        """Run the generator. None skips both updates."""
        raise NotImplementedError(f"{type(self).__name__} must define generate(batch).")

    def generator_losses(self, batch: Any, generated: Generated) -> Losses:
        """The losses that need no discriminator. None skips the generator's update."""
        return {}

    def discriminator_losses(
        self, batch: Any, generated: Generated, real: DiscriminatorOutput, fake: DiscriminatorOutput
    ) -> Losses:
        on_real, on_fake = self._adversarial.for_discriminator(real, fake)
        return {"discriminator_real": on_real, "discriminator_fake": on_fake}

    def _take_step(self, batches: Sequence[Any]) -> None:
        generator, discriminator = self._updates
        judged = self._step >= self._start_step
        held: dict[int, Generated | None] = {}  # a generator pass that the next update can reuse

        def losses_of(updates: Sequence[Update], index: int) -> Sequence[Losses]:
            seed = self._micro_batch_seed(index)
            if index in held:
                generated = held.pop(index) if generator in updates else held[index]
            else:
                with torch.set_grad_enabled(torch.is_grad_enabled() and generator in updates):
                    generated = self._generate(batches[index], seed)
            return self._losses(updates, batches[index], generated, seed, judged)

        def run(*updates: Update) -> None:
            self._run_updates(updates, partial(losses_of, updates))

        if self._update_order == "simultaneous":
            # A compiled backward would overwrite activations that the second backward needs.
            with compiler_config.patch(donated_buffer=False):
                if judged:
                    run(generator, discriminator)
                else:
                    run(generator)
        elif not judged:
            run(generator)
        elif self._update_order == "generator_first":
            run(generator)
            run(discriminator)
        else:
            # The generator's running statistics must see each batch once, in its own update.
            statistics = BufferSnapshot(self.generator)
            if len(batches) == 1 and not self._has_running_statistics:
                held[0] = self._generate(batches[0], self._micro_batch_seed(0))
                if statistics.has_changed():
                    self._has_running_statistics = True
                    held.clear()
                    statistics.restore()
            run(discriminator)
            statistics.restore()
            run(generator)

    def _generate(self, batch: Any, seed: int) -> Generated | None:
        reseed(seed, self.device)
        with self._timed(self._updates[0], "forward"), self._precision_of(self._updates[0]):
            generated = self.generate(batch)
        if not isinstance(generated, Generated | None):
            raise UserError("generate() must return lt_tts.engine.Generated(fake, real), or None.")
        return generated

    def _losses(
        self,
        updates: Sequence[Update],
        batch: Any,
        generated: Generated | None,
        seed: int,
        judged: bool,
    ) -> list[Losses]:
        """The losses of each of `updates`, from one pass of the discriminator over each input."""
        if generated is None:
            return [None] * len(updates)
        for_generator, for_discriminator = (update in updates for update in self._updates)
        real = fake = None
        if judged:
            with (
                # A compiled backward computes every gradient that it can, needed or not.
                nullcontext() if for_discriminator else frozen(self.discriminator, self.generator),
                parametrize.cached(),  # weight norm is computed once for both inputs
            ):
                # The fake goes first: weights cached under no_grad would get no gradient.
                made = generated.fake if for_generator else generated.fake.detach()
                fake = self._discriminate(made, generated.condition, seed)
                if for_discriminator or self._matches_features or self._adversarial.relativistic:
                    with nullcontext() if for_discriminator else torch.no_grad():
                        real = self._discriminate(
                            generated.real.detach(), generated.condition, seed
                        )
        results: list[Losses] = []
        if for_generator:
            reseed(derive_seed(seed, "generator losses"), self.device)
            with self._timed(self._updates[0], "loss"):
                with self._precision_of(self._updates[0]):
                    own = self.generator_losses(batch, generated)
                results.append(None if own is None else {**own, **self._judged_losses(real, fake)})
        if for_discriminator and real and fake:
            reseed(derive_seed(seed, "discriminator losses"), self.device)
            with self._timed(self._updates[1], "loss"), self._precision_of(self._updates[1]):
                results.append(self.discriminator_losses(batch, generated, real, fake))
        return results

    def _discriminate(self, inputs: Tensor, condition: Any, seed: int) -> DiscriminatorOutput:
        # One seed for the real and the fake gives both the same augmentation and windows.
        reseed(derive_seed(seed, "discriminator"), self.device)
        # A generator under autocast may hand half precision to a discriminator that is not.
        inputs, condition = apply_to_collection((inputs, condition), Tensor, self._in_own_dtype)
        with self._timed(self._updates[1], "forward"), self._precision_of(self._updates[1]):
            inputs = self._augment(inputs) if self._augment else inputs
            arguments = (inputs,) if condition is None else (inputs, condition)
            return DiscriminatorOutput.of(self.discriminator(*arguments))

    def _in_own_dtype(self, tensor: Tensor) -> Tensor:
        dtype = next(self.discriminator.parameters()).dtype
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    def _judged_losses(
        self, real: DiscriminatorOutput | None, fake: DiscriminatorOutput | None
    ) -> dict[str, Any]:
        if fake is None:
            return dict.fromkeys(self._judged_names, (torch.zeros((), device=self.device), 0))
        losses = {"adversarial": self._adversarial.for_generator(real, fake)}
        if self._matches_features and real:
            if not fake.features:
                raise UserError(
                    "feature_matching needs feature maps: have the discriminator return "
                    "[[*feature_maps, scores]], or take it out of loss_weights."
                )
            losses["feature_matching"] = feature_matching(real, fake)
        return losses

    def _evaluation_losses(self, batch: Any, seed: int) -> Sequence[Losses]:
        trained = self._start_step == 0 or self._updates[1].start_epoch is not None
        return self._losses(self._updates, batch, self._generate(batch, seed), seed, trained)

    def _run_main_network(self, batch: Any) -> object:
        return self.generate(batch)

    def _first_ranked_step(self) -> int:
        return self._start_step + 1
