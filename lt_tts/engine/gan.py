"""`GANModule`, which trains a generator and a discriminator with one update of each per step."""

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
from lt_tts.engine.module import EngineModule
from lt_tts.engine.module_state import Snapshot, freeze_temporarily
from lt_tts.engine.optimizer import NamedParameters
from lt_tts.engine.real_pass import (
    RealPassCache,
    has_hooks_between_updates,
    may_have_running_statistics,
)
from lt_tts.engine.seeding import derive_seed, reseed
from lt_tts.engine.step import GradientAccumulator, MicroBatch, Step
from lt_tts.engine.terms import Losses, LossTable, check_weights
from lt_tts.engine.update import Update
from lt_tts.engine.update_config import OptimizerFactory, UpdateConfig
from lt_tts.errors import UserError, format_list, require_choice, require_whole

UPDATE_ORDERS = ("generator_first", "discriminator_first", "simultaneous")
GENERATOR = "generator"
DISCRIMINATOR = "discriminator"

_DEFAULT_OPTIMIZER = partial(torch.optim.Adam, lr=2e-4, betas=(0.5, 0.9))


@dataclass(frozen=True)
class Generated:
    """Generator output and its target.

    Args:
        fake: The generator's output, of shape (batch, ...).
        real: The matching real data, of shape (batch, ...).
        condition: If not None, the discriminator's second argument.
        extras: Anything else that the module's losses need.
    """

    fake: Tensor
    real: Tensor
    condition: Any = None
    extras: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class _Phase:
    """A part of a step: a forward pass, followed by an update of each network in `roles`."""

    roles: list[str]
    #: Returns the generator's output from an earlier pass. If None, the generator runs again.
    reuse_output: Callable[[], Generated | None] | None = None
    #: Carries the discriminator's pass over real data from one phase to the next.
    real_pass: RealPassCache | None = None


class GANModule(EngineModule):
    """A LightningModule that trains a GAN. Subclass it and implement `generate`.

    The networks are available as `self.generator` and `self.discriminator`.

    Args:
        generator: The generator, which only `generate` calls.
        discriminator: Takes a tensor (batch, ...), and the condition if there is one. Returns
            scores (batch, ...), or a list with `[*feature_maps, scores]` per sub-discriminator.
        generator_optimizer: Builds the generator's optimizer from its parameter groups.
        discriminator_optimizer: Builds the discriminator's optimizer from its parameter groups.
        generator_update: The generator's schedule, gradient clipping and other update settings.
        discriminator_update: The discriminator's update settings. It cannot have a weight average.
        loss_weights: The weight of each loss, by name. Naming `feature_matching` enables that loss.
        adversarial: `least_squares`, `hinge`, `clipped_hinge` or `non_saturating`.
        relativistic: Whether each fake is scored relative to its own real example.
        update_order: `generator_first`, `discriminator_first` or `simultaneous`.
        discriminator_start_step: The number of steps for which only the generator is trained.
        augment: A differentiable function that is applied before the discriminator, with the same
            random numbers for the real and the fake data.
        seed: The seed from which every step's random numbers are derived.
    """

    #: The names of the losses that `generator_losses` returns.
    generator_loss_names: Sequence[str] = ()
    #: The names of the losses that `discriminator_losses` returns.
    discriminator_loss_names: Sequence[str] = ("discriminator_real", "discriminator_fake")
    #: Whether `generator_first` may run the discriminator on the real data once for both updates.
    #: Turn it off to save memory, or if the discriminator keeps state outside of its state dict.
    reuses_real_pass = True

    # A GAN's spectral metrics often get worse while its audio gets better.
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
        self.generator = generator
        self.discriminator = discriminator
        self._augment = augment
        self._adversarial = AdversarialLoss(adversarial, relativistic)
        self._update_order = update_order
        self._start_step = discriminator_start_step
        self._generator_changes_statistics = False

        weights = dict(loss_weights or {})
        self._matches_features = "feature_matching" in weights
        self._adversarial_names = ["adversarial"]
        if self._matches_features:
            self._adversarial_names.append("feature_matching")
        generator_table = LossTable([*self.generator_loss_names, *self._adversarial_names], weights)
        discriminator_table = LossTable(self.discriminator_loss_names, weights)
        all_losses = LossTable([*generator_table.names, *discriminator_table.names], weights)
        check_weights(weights, [*all_losses.names, "feature_matching"])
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
        """Run the generator on `batch`. Return None to skip both updates."""
        raise NotImplementedError(f"{type(self).__name__} must define generate(batch).")

    def generator_losses(self, batch: Any, generated: Generated) -> Losses:
        """Return the generator's losses that need no discriminator, or None to skip its update."""
        return {}

    def discriminator_losses(
        self, batch: Any, generated: Generated, real: DiscriminatorOutput, fake: DiscriminatorOutput
    ) -> Losses:
        """Return the discriminator's losses, given its outputs on the real and the fake data."""
        real_loss, fake_loss = self._adversarial.for_discriminator(real, fake)
        return {"discriminator_real": real_loss, "discriminator_fake": fake_loss}

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Tensor] | None:
        """Update both networks, in `update_order`, once `accumulate_grad_batches` have arrived."""
        step = self._accumulate(batch, batch_idx)
        if step is None:
            return None
        generator_optimizer, discriminator_optimizer = cast(list[Optimizer], self.optimizers())
        optimizers = {GENERATOR: generator_optimizer, DISCRIMINATOR: discriminator_optimizer}
        with step, self._retain_compiled_graphs():
            for phase in self._choose_phases(step):  # one network after the other, or both at once
                forward = partial(self._training_losses, step, phase)
                gradients = GradientAccumulator(step, phase.roles, forward)
                for micro_batch in gradients:  # they are repeated after an fp16 overflow
                    losses = forward(micro_batch)
                    for role in gradients.pending:
                        with gradients.total_loss(role, losses) as loss:
                            self.manual_backward(
                                loss,
                                inputs=gradients.parameters(role),
                                retain_graph=role != gradients.pending[-1],
                            )
                    del losses, loss  # frees the graph before the next one is built
                for role in phase.roles:
                    step.step_optimizer(optimizers[role], gradients)  # unscales, clips and steps
        return step.outputs

    # The update orders. Each one yields the phases of a step.

    def _choose_phases(self, step: Step) -> Iterator[_Phase]:
        generator, discriminator = self._updates
        if step.number < self._start_step or not discriminator.parameters:
            return self._update_generator(step, _Phase([GENERATOR]))
        if not generator.parameters:
            return iter([_Phase([DISCRIMINATOR])])
        if self._update_order == "generator_first":
            return self._generator_first(step)
        if self._update_order == "discriminator_first":
            return self._discriminator_first(step)
        return self._simultaneous()

    def _generator_first(self, step: Step) -> Iterator[_Phase]:
        """Update the generator, and then the discriminator on the updated generator's output."""
        real_pass = RealPassCache(self.discriminator) if self._can_reuse_real_pass(step) else None
        yield from self._update_generator(step, _Phase([GENERATOR], real_pass=real_pass))
        yield _Phase([DISCRIMINATOR], real_pass=real_pass)

    def _discriminator_first(self, step: Step) -> Iterator[_Phase]:
        """Update the discriminator, and then the generator against the updated discriminator."""
        phase = _Phase([DISCRIMINATOR], reuse_output=self._generate_for_both_phases(step))
        yield phase
        phase.roles = [GENERATOR]  # a second object would keep the reused output alive
        yield from self._update_generator(step, phase)

    def _simultaneous(self) -> Iterator[_Phase]:
        """Compute both networks' gradients from one forward pass."""
        yield _Phase([GENERATOR, DISCRIMINATOR])

    def _update_generator(self, step: Step, phase: _Phase) -> Iterator[_Phase]:
        """Yield the generator's phase, and undo its effect on the discriminator's statistics.

        Spectral norm's vectors are not restored, because they follow the weights, not the batches.
        """
        modules: set[nn.Module] = set()
        if step.statistics:
            modules = set(self.discriminator.modules()) - set(self.generator.modules())
            for module in list(modules):
                if isinstance(module, ParametrizationList):
                    modules -= set(module.modules())
        statistics = Snapshot(slot for slot in step.statistics if slot[0] in modules)
        if self._updates[0].parameters:
            yield phase
        statistics.restore()

    def _can_reuse_real_pass(self, step: Step) -> bool:
        """Return whether the discriminator's output on real data is the same in both phases."""
        # With gradient accumulation, the graphs of all micro-batches would be in memory at once.
        if not self.reuses_real_pass or len(step.micro_batches) > 1:
            return False
        if has_hooks_between_updates(self, GANModule):
            return False
        # An adaptive augmentation may change from one call to the next.
        if self._augment is not None or may_have_running_statistics(self.discriminator):
            return False
        generator_parameters = set(self._updates[0].parameters.values())
        return generator_parameters.isdisjoint(self.discriminator.parameters())

    def _generate_for_both_phases(self, step: Step) -> Callable[[], Generated | None] | None:
        """Run the generator once and return a getter for its output, if one pass can serve both."""
        if len(step.micro_batches) > 1 or self._generator_changes_statistics:
            return None
        statistics = Snapshot(step.statistics)
        [micro_batch] = step.micro_batches
        generated = self._generate(micro_batch.batch, micro_batch.seed)
        if any(statistics.changed()):
            self._generator_changes_statistics = True
            statistics.restore()
            return None
        return lambda: generated

    def _retain_compiled_graphs(self) -> AbstractContextManager:
        """Keep a compiled backward pass from overwriting activations that a second one needs."""
        if self._update_order == "simultaneous":
            return compiler_config.patch(donated_buffer=False)
        return nullcontext()

    # The forward pass

    def _training_losses(
        self, step: Step, phase: _Phase, micro_batch: MicroBatch
    ) -> dict[str, Losses]:
        batch = micro_batch.batch
        seed = micro_batch.seed
        if phase.reuse_output is not None:
            generated = phase.reuse_output()
            if GENERATOR in phase.roles:  # the backward pass frees the graph
                phase.reuse_output = None
        elif GENERATOR in phase.roles:
            generated = self._generate(batch, seed)
        else:
            # The generator's running statistics see each batch once, in the generator's phase.
            statistics = Snapshot(step.statistics)
            with torch.no_grad():
                generated = self._generate(batch, seed)
            statistics.restore()
        use_discriminator = step.number >= self._start_step
        return self._losses(phase.roles, batch, generated, seed, use_discriminator, phase.real_pass)

    def _generate(self, batch: Any, seed: int) -> Generated | None:
        reseed(seed, self.device)
        with self._timed(self._updates[0], "forward"), self._autocast_for(self._updates[0]):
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
        real_pass: RealPassCache | None = None,
    ) -> dict[str, Losses]:
        """Return the losses of each of `roles`, from one discriminator pass over each input."""
        if generated is None:
            return dict.fromkeys(roles)
        real = None
        fake = None
        if use_discriminator and DISCRIMINATOR in roles:
            real, fake = self._discriminate_with_gradients(generated, seed, roles, real_pass)
        elif use_discriminator:
            real, fake = self._discriminate_for_generator(generated, seed, real_pass)
        losses: dict[str, Losses] = {}
        if GENERATOR in roles:
            reseed(derive_seed(seed, "generator losses"), self.device)
            with self._timed(self._updates[0], "loss"):
                with self._autocast_for(self._updates[0]):
                    task_losses = self.generator_losses(batch, generated)
                adversarial_losses = self._adversarial_losses(real, fake)
            if task_losses is None:
                losses[GENERATOR] = None
            else:
                losses[GENERATOR] = {**task_losses, **adversarial_losses}
        if DISCRIMINATOR in roles and real is not None and fake is not None:
            reseed(derive_seed(seed, "discriminator losses"), self.device)
            with self._timed(self._updates[1], "loss"), self._autocast_for(self._updates[1]):
                losses[DISCRIMINATOR] = self.discriminator_losses(batch, generated, real, fake)
        return losses

    def _discriminate_with_gradients(
        self, generated: Generated, seed: int, roles: Sequence[str], real_pass: RealPassCache | None
    ) -> tuple[DiscriminatorOutput, DiscriminatorOutput]:
        """Return the outputs on real and fake data, with gradients for the discriminator."""
        real = real_pass.pop((generated.real, generated.condition)) if real_pass else None
        fake_input = generated.fake if GENERATOR in roles else generated.fake.detach()
        with parametrize.cached():  # computes weight norm once for both inputs
            fake = self._discriminate(fake_input, generated.condition, seed)
            if real is None:
                real = self._discriminate(generated.real.detach(), generated.condition, seed)
        return real, fake

    def _discriminate_for_generator(
        self, generated: Generated, seed: int, real_pass: RealPassCache | None
    ) -> tuple[DiscriminatorOutput | None, DiscriminatorOutput]:
        """Return the outputs on real data, if a loss needs it, and on fake data."""
        needs_real = self._matches_features or self._adversarial.relativistic
        real_inputs = (generated.real, generated.condition)
        if real_pass is not None and not real_pass.accepts(real_inputs):
            real_pass = None
        # The weights are frozen because a compiled backward pass computes every gradient it can.
        with freeze_temporarily(self.discriminator, self.generator), parametrize.cached():
            # The fake goes first, because weights cached under no_grad would get no gradient.
            fake = self._discriminate(generated.fake, generated.condition, seed)
            if not needs_real:
                return None, fake
            if real_pass is None:
                with torch.no_grad():
                    real = self._discriminate(generated.real.detach(), generated.condition, seed)
                return real, fake
        # This pass keeps its graph, for the discriminator's update.
        with parametrize.cached():
            real = self._discriminate(generated.real.detach(), generated.condition, seed)
        real_pass.put(real_inputs, real)
        return real.detach(), fake

    def _discriminate(self, inputs: Tensor, condition: Any, seed: int) -> DiscriminatorOutput:
        # Using one seed gives the real and the fake data the same augmentation and random windows.
        reseed(derive_seed(seed, "discriminator"), self.device)
        # A generator under autocast may pass half precision to a discriminator that is not.
        inputs, condition = apply_to_collection(
            (inputs, condition), Tensor, self._to_discriminator_dtype
        )
        with self._timed(self._updates[1], "forward"), self._autocast_for(self._updates[1]):
            if self._augment:
                inputs = self._augment(inputs)
            if condition is None:
                return DiscriminatorOutput.of(self.discriminator(inputs))
            return DiscriminatorOutput.of(self.discriminator(inputs, condition))

    def _to_discriminator_dtype(self, tensor: Tensor) -> Tensor:
        dtype = next(self.discriminator.parameters()).dtype
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    def _adversarial_losses(
        self, real: DiscriminatorOutput | None, fake: DiscriminatorOutput | None
    ) -> dict[str, Any]:
        """Return the generator's adversarial losses, which count as empty without `fake`."""
        if fake is None:
            return dict.fromkeys(self._adversarial_names, (torch.zeros((), device=self.device), 0))
        losses = {"adversarial": self._adversarial.for_generator(real, fake)}
        if self._matches_features and real is not None:
            if not fake.features:
                raise UserError(
                    "feature_matching needs feature maps: have the discriminator return "
                    "[[*feature_maps, scores]], or take it out of loss_weights."
                )
            losses["feature_matching"] = feature_matching(real, fake)
        return losses

    # What `EngineModule` needs from a subclass

    def _evaluation_losses(self, batch: Any, seed: int) -> Sequence[Losses]:
        use_discriminator = self._start_step == 0 or self._updates[1].start_epoch is not None
        generated = self._generate(batch, seed)
        losses = self._losses((GENERATOR, DISCRIMINATOR), batch, generated, seed, use_discriminator)
        return list(losses.values())

    def _owned_parameters(self, role: str) -> NamedParameters:
        return dict(self.get_submodule(role).named_parameters(prefix=role))

    def _check_parameters(self, named: NamedParameters) -> None:
        optimized_as_generator = set(self._updates[0].managed.parameters)
        optimized_as_discriminator = set(self._updates[1].managed.parameters)
        generator = set(self.generator.parameters())
        discriminator = set(self.discriminator.parameters())
        misplaced = optimized_as_generator & (discriminator - generator)
        misplaced |= optimized_as_discriminator & (generator - discriminator)
        if misplaced:
            raise UserError(
                "configure_optimizers must return the generator's optimizer, then the "
                "discriminator's, and neither may hold the other network's parameters."
            )
        assigned = optimized_as_generator | optimized_as_discriminator | generator | discriminator
        unassigned = [
            name
            for name, parameter in named.items()
            if parameter.requires_grad and parameter not in assigned
        ]
        if unassigned:
            raise UserError(
                f"Neither the generator nor the discriminator holds {format_list(unassigned)}, so "
                "no optimizer would train them. Move them into one of the two, give them to one "
                "optimizer in configure_optimizers, or freeze them with requires_grad_(False)."
            )

    def _run_main_network(self, batch: Any) -> object:
        return self.generate(batch)

    def _first_ranked_step(self) -> int:
        return self._start_step + 1
