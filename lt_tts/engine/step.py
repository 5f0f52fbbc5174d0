"""One training step: accumulating gradients over its micro-batches, and stepping the optimizers.

A *micro-batch* is one batch from the loader. A *step* consists of `accumulate_grad_batches`
micro-batches on each rank, updates each network once, and adds one to `global_step`.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.cpu_precision import cpu_precision_context
from lt_tts.engine.gradients import GradientAttempt, GradientStats
from lt_tts.engine.module_state import Snapshot
from lt_tts.engine.seeding import derive_seed
from lt_tts.engine.terms import Losses
from lt_tts.engine.update import Outcome, Update
from lt_tts.errors import UserError, format_list

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule

log = logging.getLogger(__name__)


class TrainingStalled(UserError):
    """Raised when `max_skips` consecutive updates of a network have been skipped."""


@dataclass(frozen=True)
class MicroBatch:
    """One batch of a step.

    Args:
        batch: The batch, as it came from the loader.
        seed: The seed for all random draws in the forward passes over this batch.
    """

    batch: Any
    seed: int


#: A function that runs a forward pass on a micro-batch, and returns each network's losses by role.
Forward = Callable[[MicroBatch], Mapping[str, Losses]]


class Step:
    """A context manager for one training step.

    Entering it prepares the module for the step. Leaving it synchronizes the running statistics and
    records the step for logging.

    Args:
        module: The module that is being trained.
        batches: The step's `accumulate_grad_batches` batches.
        batch_idx: The index of the last of those batches in the epoch.
    """

    def __init__(self, module: "EngineModule", batches: Sequence[Any], batch_idx: int) -> None:
        self.module = module
        self.lifecycle = module._lifecycle
        #: The number of steps before this one.
        self.number = module.trainer.global_step
        self.micro_batches: list[MicroBatch] = []
        for index, batch in enumerate(batches):
            seed = derive_seed(module._engine_state.seed, self.number, module.global_rank, index)
            self.micro_batches.append(MicroBatch(batch, seed))
        #: The result of `training_step`: the total loss of each network. The main network's is
        #: also stored under "loss".
        self.outputs: dict[str, Tensor] = {}
        self._batches = batches
        self._batch_idx = batch_idx
        self._exit_stack = ExitStack()

    def __enter__(self) -> "Step":
        module = self.module
        module._step = self.number
        #: The module's running statistics, which forward passes modify.
        self.statistics = self.lifecycle.optimization.begin_step()
        if module.score_every_n_steps and (self.number + 1) % module.score_every_n_steps == 0:
            module._score_training_batches(self._batches)
        self.lifecycle.step_sync.begin_step([module.throughput(batch) for batch in self._batches])
        # Lightning runs all of `training_step` under autocast, but backward passes and optimizer
        # steps should not use it. Each forward pass enables it again.
        self._exit_stack.enter_context(module._autocast(enabled=False))
        self._exit_stack.enter_context(cpu_precision_context(module.device, module._autocast_dtype))
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._exit_stack.close()
        if error_type is None:
            lifecycle = self.lifecycle
            self._increment_global_step()
            lifecycle.optimization.end_step(self.statistics)
            lifecycle.report.add_step(lifecycle.step_sync.get_throughput(lifecycle.ranks))
            lifecycle.stepped = True

    def step_optimizer(self, optimizer: Optimizer, gradients: "GradientAccumulator") -> None:
        """Unscale and clip the gradients and step `optimizer`, unless the update must be skipped.

        This calls the same hooks as Lightning's automatic optimization.

        Args:
            optimizer: One of the optimizers that `LightningModule.optimizers` returns.
            gradients: The accumulator of that optimizer's network, after its loop has ended.
        """
        module = self.module
        trainer = module.trainer
        raw_optimizer = getattr(optimizer, "optimizer", optimizer)  # Unwrap a LightningOptimizer.
        update = next(update for update in module._updates if update.optimizer is raw_optimizer)
        outcome = gradients.outcomes[update.role]
        is_main = update is module._updates[0]
        if update.start_epoch is None:
            update.start_epoch = module._engine_state.position.epoch

        loss = self._record_loss(update, outcome, is_main)
        with module._timed(update, "optimizer"):
            update.prepare_gradients(outcome)
            if not outcome.skip_reason:
                patches.call_module_hook(
                    trainer,
                    "optimizer_step",
                    trainer.current_epoch,
                    self._batch_idx,
                    optimizer,
                    _make_closure(loss),
                )
        update.last_lr = update.optimizer.param_groups[0]["lr"]
        if is_main:
            self._increment_global_step()
        self.lifecycle.report.add_update(update, outcome)
        if outcome.skip_reason:
            self._report_skip(update, outcome.skip_reason)
            return

        with torch.no_grad():
            module.after_update(update.role)
        if is_main and module._average:
            max_decay = 1 - 9 / (self.number + 10) if update.config.average_warmup else 1
            with module._timed(update, "averaging"):
                module._average.update(self._batches, max_decay)

    def _increment_global_step(self) -> None:
        """Add one to `global_step`, unless this step has already done so."""
        if self.module.trainer.global_step == self.number:
            patches.increment_global_step(self.module.trainer)

    def _record_loss(self, update: Update, outcome: Outcome, is_main: bool) -> Tensor:
        """Store a network's total loss in `outputs`, and return it."""
        total = update.table.weighted_total(outcome.stats.means)
        loss = torch.full((), total, device=self.module.device)
        self.outputs[f"{update.prefix}loss"] = loss
        if is_main:
            self.outputs["loss"] = loss
        return loss

    def _report_skip(self, update: Update, reason: str) -> None:
        """Warn about a skipped update, or stop training after `max_skips` consecutive skips."""
        ids = self._gather_example_ids()
        examples = f" The batch held {format_list(ids, 64)}." if ids else ""
        if update.consecutive_skips >= update.config.max_skips:
            raise TrainingStalled(
                f"Stopped at step {self.number + 1}: {update.consecutive_skips} updates of the "
                f"{update.role} in a row were skipped, the last because {reason}.{examples} "
                "Saved checkpoints are intact. Check the examples, then resume with a lower "
                "learning rate, with clipping, or in full precision."
            )
        if self.module.global_rank == 0 and (update.skipped <= 10 or update.skipped % 100 == 0):
            log.warning(
                "Step %d: skipped the %s's update (%d so far) because %s.%s",
                self.number + 1,
                update.role,
                update.skipped,
                reason,
                examples,
            )

    def _gather_example_ids(self) -> list[str]:
        """Return the distinct ids of this step's examples on all ranks, if the batches have ids."""
        local_ids: list[str] = []
        for batch in self._batches:
            if isinstance(batch, Mapping):
                local_ids.extend(str(example_id) for example_id in batch.get("id", ()))
        return self.lifecycle.ranks.gather_unique(local_ids)


def _make_closure(loss: Tensor) -> Callable[[], Tensor]:
    """Return the closure for `optimizer.step`.

    The gradients have already been computed, so the closure only returns the loss. It raises an
    error if the optimizer calls it again in order to get new gradients.
    """
    was_called = False

    def closure() -> Tensor:
        nonlocal was_called
        if was_called:
            raise UserError(
                "The optimizer called its closure twice, to evaluate the loss again, as SAM and "
                "LBFGS do. The engine computes one gradient for each update."
            )
        was_called = True
        return loss

    return closure


class GradientAccumulator:
    """Accumulates the gradients of one or more networks over micro-batches and ranks.

    Iterating over it yields the step's micro-batches. For each one, compute the losses and call
    backward inside `total_loss`. If a gradient overflows in fp16, the micro-batches are yielded
    again, for the networks that are still in `pending`. When the iteration ends, `outcomes` tells
    for each network whether its gradient can be applied.

    Args:
        step: The current step.
        roles: The networks whose gradients are computed from the same forward pass.
        forward: The forward pass. The accumulator calls it only when it needs the loss counts of
            later micro-batches in advance, as `gradients.py` explains.
    """

    def __init__(self, step: Step, roles: Sequence[str], forward: Forward) -> None:
        #: The roles whose gradients are not yet final.
        self.pending = list(roles)
        self.outcomes: dict[str, Outcome] = {}
        self._step = step
        self._forward = forward
        self._updates = {u.role: u for u in step.module._updates if u.role in roles}
        self._attempts: dict[str, GradientAttempt] = {}

    def __iter__(self) -> Iterator[MicroBatch]:
        step = self._step
        # A pass that is repeated or skipped must leave the running statistics unchanged.
        statistics = Snapshot(step.statistics)
        stats: dict[str, GradientStats] = {}
        num_redos = 0
        while self.pending:
            if num_redos:
                statistics.restore()
            self._attempts = {
                role: self._start_attempt(role, stats.get(role)) for role in self.pending
            }
            self._zero_gradients()

            yield from step.micro_batches

            for role, attempt in self._attempts.items():
                update = self._updates[role]
                with step.module._timed(update, "optimizer"):
                    stats[role] = attempt.compute_stats(step.lifecycle.step_sync)
                outcome = update.check_gradient(stats[role], num_redos)
                if outcome is not None:
                    self.outcomes[role] = outcome
                    self.pending.remove(role)
            num_redos += 1

        if any(outcome.skip_reason for outcome in self.outcomes.values()):
            statistics.restore()

    @contextmanager
    def total_loss(self, role: str, losses: Mapping[str, Losses]) -> Iterator[Tensor]:
        """Yield a network's scalar loss for this micro-batch. Call backward inside the context.

        The losses are weighted, divided by their counts over the whole step, and multiplied by the
        network's loss scale. The backward pass of the last micro-batch averages the gradients over
        the ranks.

        Args:
            role: The network whose loss to compute.
            losses: The result of the forward pass, by role.
        """
        update = self._updates[role]
        attempt = self._attempts[role]
        with self._step.module._timed(update, "backward"):
            loss = attempt.add_losses(losses[role], self._compute_later_losses(role))
            try:
                yield attempt.prepare_backward(loss)
            except RuntimeError as error:
                if "use_reentrant" not in str(error):
                    raise
                raise UserError(
                    "Reentrant activation checkpointing cannot keep a GAN's two gradients apart. "
                    "Pass use_reentrant=False to torch.utils.checkpoint."
                ) from error
        if attempt.is_complete:
            update.check_all_parameters_used()

    def parameters(self, role: str) -> list[Tensor]:
        """Return the parameters that a network's optimizer trains, for `backward(inputs=...)`."""
        return list(self._updates[role].parameters.values())

    def _start_attempt(self, role: str, previous: GradientStats | None) -> GradientAttempt:
        """Begin to compute a gradient. A repeated attempt reuses the counts of the previous one."""
        update = self._updates[role]
        assert update.sync
        return GradientAttempt(
            update.table,
            update.sync,
            num_micro_batches=len(self._step.micro_batches),
            loss_scale=update.scale.value if update.scale else 1.0,
            known_counts=previous.counts if previous else None,
        )

    def _zero_gradients(self) -> None:
        """Clear the gradients. Doing so before the forward pass lets it reuse their memory."""
        trainer = self._step.module.trainer
        for role in self.pending:
            optimizer = self._updates[role].optimizer
            patches.call_callback_hooks(trainer, "on_before_zero_grad", optimizer)
            patches.call_module_hook(trainer, "on_before_zero_grad", optimizer)
            patches.call_module_hook(
                trainer,
                "optimizer_zero_grad",
                trainer.current_epoch,
                trainer.fit_loop.batch_idx,
                optimizer,
            )

    def _compute_later_losses(self, role: str) -> Iterator[Losses]:
        """Lazily compute the losses of all micro-batches but the first, without gradients."""
        statistics = Snapshot(self._step.statistics)
        for micro_batch in self._step.micro_batches[1:]:
            with torch.no_grad():
                losses = self._forward(micro_batch)[role]
            yield losses
        statistics.restore()
