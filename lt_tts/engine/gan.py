"""A generator and a discriminator, each updated once a step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch._functorch import config as compiler_config
from torch.nn.utils import parametrize
from torch.nn.utils.parametrize import ParametrizationList
from torch.optim import Optimizer

from lt_tts.engine.adversarial import (
    CRITERIA,
    AdversarialLoss,
    DiscriminatorOutput,
    feature_matching,
)
from lt_tts.engine.buffers import Snapshot
from lt_tts.engine.module import EngineModule
from lt_tts.engine.optimizer import Named
from lt_tts.engine.parameters import frozen
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.engine.step import GradientAccumulator, MicroBatch, Step
from lt_tts.engine.terms import Losses, LossTable, check_weights
from lt_tts.engine.update import Update
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError, abridged, require_choice, require_whole

UPDATE_ORDERS = ("generator_first", "discriminator_first", "simultaneous")
GENERATOR, DISCRIMINATOR = "generator", "discriminator"

_DEFAULT_OPTIMIZER = partial(torch.optim.Adam, lr=2e-4, betas=(0.5, 0.9))


@dataclass(frozen=True)
class Generated:
    """Generator output and its target. `condition` is the discriminator's second argument."""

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
        self._reusable_output: list[Generated | None] = []  # at most one
        self._adversarial = AdversarialLoss(adversarial, relativistic)
        self._update_order, self._start_step = update_order, discriminator_start_step

        weights = dict(loss_weights or {})
        self._matches_features = "feature_matching" in weights
        self._adversarial_names = ["adversarial"]
        if self._matches_features:
            self._adversarial_names.append("feature_matching")
        generator_table = LossTable([*self.generator_loss_names, *self._adversarial_names], weights)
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
                GENERATOR, generator_optimizer, generator_update or UpdateConfig(), generator_table
            ),
            Update(
                DISCRIMINATOR,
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

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Tensor] | None:
        """Update both networks, in `update_order`, once `accumulate_grad_batches` have arrived."""
        step = self._accumulate(batch, batch_idx)
        if step is None:
            return None
        generator_optimizer, discriminator_optimizer = cast(list[Optimizer], self.optimizers())
        optimizers = {GENERATOR: generator_optimizer, DISCRIMINATOR: discriminator_optimizer}
        with step, self._keeping_compiled_graphs():
            for roles in self._turns(step):  # one network after the other, or both at once
                forward = partial(self._training_losses, step, roles)
                gradients = GradientAccumulator(step, roles, forward)
                for micro_batch in gradients:  # they come again after an fp16 overflow
                    losses = forward(micro_batch)
                    for role in gradients.pending:
                        with gradients.total_loss(role, losses) as loss:
                            self.manual_backward(
                                loss,
                                inputs=gradients.parameters(role),
                                retain_graph=role != gradients.pending[-1],
                            )
                    del losses, loss  # frees the graph before the next one is built
                for role in roles:
                    step.step_optimizer(optimizers[role], gradients)  # unscales, clips and steps
        return step.outputs

    # The update orders. Each yields the networks that share a forward pass, turn by turn.

    def _turns(self, step: Step) -> Iterator[list[str]]:
        generator, discriminator = self._updates
        self._reusable_output = []
        if step.number < self._start_step or not discriminator.parameters:
            return self._generator_alone(step)
        if not generator.parameters:
            return iter([[DISCRIMINATOR]])
        if self._update_order == "generator_first":
            return self._generator_first(step)
        if self._update_order == "discriminator_first":
            return self._discriminator_first(step)
        return iter([[GENERATOR, DISCRIMINATOR]])

    def _generator_first(self, step: Step) -> Iterator[list[str]]:
        yield from self._generator_alone(step)
        yield [DISCRIMINATOR]

    def _discriminator_first(self, step: Step) -> Iterator[list[str]]:
        """One pass of the generator serves both turns, unless it changes running statistics."""
        if len(step.micro_batches) == 1 and not self._has_running_statistics:
            statistics, (micro_batch,) = Snapshot(step.statistics), step.micro_batches
            self._reusable_output = [self._generate(micro_batch.batch, micro_batch.seed)]
            if any(statistics.changed()):
                self._has_running_statistics, self._reusable_output = True, []
                statistics.restore()
        yield [DISCRIMINATOR]
        yield from self._generator_alone(step)

    def _generator_alone(self, step: Step) -> Iterator[list[str]]:
        """The discriminator's running statistics change in its own turn only.

        Spectral norm's vectors are left alone: they follow the weights, and not the batches.
        """
        modules: set[nn.Module] = set()
        if step.statistics:
            modules = set(self.discriminator.modules()) - set(self.generator.modules())
            for parts in [each for each in modules if isinstance(each, ParametrizationList)]:
                modules -= set(parts.modules())
        statistics = Snapshot(slot for slot in step.statistics if slot[0] in modules)
        if self._updates[0].parameters:
            yield [GENERATOR]
        statistics.restore()

    def _keeping_compiled_graphs(self) -> AbstractContextManager:
        """A compiled backward would overwrite activations that a second backward needs."""
        is_shared = self._update_order == "simultaneous"
        return compiler_config.patch(donated_buffer=False) if is_shared else nullcontext()

    def _training_losses(
        self, step: Step, roles: Sequence[str], micro_batch: MicroBatch
    ) -> dict[str, Losses]:
        batch, seed = micro_batch.batch, micro_batch.seed
        if self._reusable_output:
            generated = self._reusable_output[0]
            if GENERATOR in roles:  # its backward frees the graph
                self._reusable_output = []
        elif GENERATOR in roles:
            generated = self._generate(batch, seed)
        else:
            # The generator's running statistics see each batch once, in the generator's turn.
            statistics = Snapshot(step.statistics)
            with torch.no_grad():
                generated = self._generate(batch, seed)
            statistics.restore()
        return self._losses(roles, batch, generated, seed, step.number >= self._start_step)

    def _generate(self, batch: Any, seed: int) -> Generated | None:
        reseed(seed, self.device)
        with self._timed(self._updates[0], "forward"), self._precision_of(self._updates[0]):
            generated = self.generate(batch)
        if not isinstance(generated, Generated | None):
            raise UserError("generate() must return lt_tts.engine.Generated(fake, real), or None.")
        return generated

    def _losses(
        self,
        roles: Sequence[str],
        batch: Any,
        generated: Generated | None,
        seed: int,
        use_discriminator: bool,
    ) -> dict[str, Losses]:
        """The losses of each of `roles`, from one pass of the discriminator over each input."""
        if generated is None:
            return dict.fromkeys(roles)
        for_generator, for_discriminator = GENERATOR in roles, DISCRIMINATOR in roles
        real = fake = None
        if use_discriminator:
            with (
                # A compiled backward computes every gradient that it can, needed or not.
                nullcontext() if for_discriminator else frozen(self.discriminator, self.generator),
                parametrize.cached(),  # weight norm is computed once for both inputs
            ):
                # The fake goes first: weights cached under no_grad would get no gradient.
                output = generated.fake if for_generator else generated.fake.detach()
                fake = self._discriminate(output, generated.condition, seed)
                if for_discriminator or self._matches_features or self._adversarial.relativistic:
                    with nullcontext() if for_discriminator else torch.no_grad():
                        real = self._discriminate(
                            generated.real.detach(), generated.condition, seed
                        )
        results: dict[str, Losses] = {}
        if for_generator:
            reseed(derive_seed(seed, "generator losses"), self.device)
            with self._timed(self._updates[0], "loss"):
                with self._precision_of(self._updates[0]):
                    own = self.generator_losses(batch, generated)
                adversarial = self._adversarial_losses(real, fake)
                results[GENERATOR] = None if own is None else {**own, **adversarial}
        if for_discriminator and real and fake:
            reseed(derive_seed(seed, "discriminator losses"), self.device)
            with self._timed(self._updates[1], "loss"), self._precision_of(self._updates[1]):
                results[DISCRIMINATOR] = self.discriminator_losses(batch, generated, real, fake)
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

    def _adversarial_losses(
        self, real: DiscriminatorOutput | None, fake: DiscriminatorOutput | None
    ) -> dict[str, Any]:
        if fake is None:
            return dict.fromkeys(self._adversarial_names, (torch.zeros((), device=self.device), 0))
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
        generated = self._generate(batch, seed)
        return list(
            self._losses((GENERATOR, DISCRIMINATOR), batch, generated, seed, trained).values()
        )

    def _owned_parameters(self, role: str) -> Named:
        return dict(self.get_submodule(role).named_parameters(prefix=role))

    def _check_parameters(self, named: Named) -> None:
        generator, discriminator = (set(update.managed.parameters) for update in self._updates)
        own = set(self.generator.parameters()), set(self.discriminator.parameters())
        if generator & (own[1] - own[0]) or discriminator & (own[0] - own[1]):
            raise UserError(
                "configure_optimizers must return the generator's optimizer, then the "
                "discriminator's, and neither may hold the other network's parameters."
            )
        assigned = generator.union(discriminator, *own)
        unassigned = [name for name, p in named.items() if p.requires_grad and p not in assigned]
        if unassigned:
            raise UserError(
                f"Neither the generator nor the discriminator holds {abridged(unassigned)}, so no "
                "optimizer would train them. Move them into one of the two, give them to one "
                "optimizer in configure_optimizers, or freeze them with requires_grad_(False)."
            )

    def _run_main_network(self, batch: Any) -> object:
        return self.generate(batch)

    def _first_ranked_step(self) -> int:
        return self._start_step + 1
