"""One training step: gathering gradients over its micro-batches, and stepping the optimizers."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.cpu_precision import fast_products
from lt_tts.engine.gradients import Gradients, GradientStats
from lt_tts.engine.module_state import Snapshot
from lt_tts.engine.seeding import derive_seed
from lt_tts.engine.terms import Losses
from lt_tts.engine.update import Outcome, Update
from lt_tts.errors import UserError, abridged

if TYPE_CHECKING:
    from lt_tts.engine.module import EngineModule

log = logging.getLogger(__name__)


class TrainingStalled(UserError):
    """Too many updates in a row were skipped."""


@dataclass(frozen=True)
class MicroBatch:
    """One batch from the loader, and the seed of everything that is drawn for it."""

    batch: Any
    seed: int


#: One forward pass over a micro-batch, which gives the losses of each network by its role.
Forward = Callable[[MicroBatch], Mapping[str, Losses]]


class Step:
    """The `accumulate_grad_batches` batches of one update. Enter it to work on them."""

    def __init__(self, module: "EngineModule", batches: Sequence[Any], batch_idx: int) -> None:
        self.module, self._batch_idx = module, batch_idx
        self.lifecycle = module._lifecycle
        #: How many steps came before this one.
        self.number = module.trainer.global_step
        seed, rank = module._engine_state.seed, module.global_rank
        self.micro_batches = [
            MicroBatch(batch, derive_seed(seed, self.number, rank, index))
            for index, batch in enumerate(batches)
        ]
        #: What `on_train_batch_end` receives: each network's total loss, and `loss` for the first.
        self.outputs: dict[str, Tensor] = {}
        self._batches, self._context = batches, ExitStack()

    def __enter__(self) -> "Step":
        module, lifecycle = self.module, self.lifecycle
        module._step = self.number
        self.statistics = lifecycle.optimization.begin_step()
        if module.score_every_n_steps and (self.number + 1) % module.score_every_n_steps == 0:
            module._score_training_batches(self._batches)
        lifecycle.step_sync.begin_step([module.throughput(batch) for batch in self._batches])
        # Lightning runs all of training_step under autocast, which is not meant for backward.
        self._context.enter_context(module._autocast(enabled=False))
        self._context.enter_context(fast_products(module.device, module._autocast_dtype))
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._context.close()
        if error_type is None:
            lifecycle = self.lifecycle
            self._count()
            lifecycle.optimization.end_step(self.statistics)
            lifecycle.report.add_step(lifecycle.step_sync.amounts(lifecycle.ranks))
            lifecycle.stepped = True

    def step_optimizer(self, optimizer: Optimizer, gradients: "GradientAccumulator") -> None:
        """Unscale and clip the gradient, and step with Lightning's hooks; or skip the update."""
        module, trainer = self.module, self.module.trainer
        raw_optimizer = getattr(optimizer, "optimizer", optimizer)
        update = next(each for each in module._updates if each.optimizer is raw_optimizer)
        outcome, is_main = gradients.outcomes[update.role], update is module._updates[0]
        if update.start_epoch is None:
            update.start_epoch = module._engine_state.position.epoch
        loss = self._record_loss(update, outcome, is_main)
        with module._timed(update, "optimizer"):
            update.prepare_gradients(outcome)
            if not outcome.skipped_because:
                arguments = trainer.current_epoch, self._batch_idx, optimizer, _closure(loss)
                patches.call_module_hook(trainer, "optimizer_step", *arguments)
        update.last_rate = update.optimizer.param_groups[0]["lr"]
        if is_main:
            self._count()
        self.lifecycle.report.add_update(update, outcome)
        if outcome.skipped_because:
            self._report_skip(update, outcome.skipped_because)
            return
        with torch.no_grad():
            module.after_update(update.role)
        if is_main and module._average:
            most_decay = 1 - 9 / (self.number + 10) if update.config.average_warmup else 1
            with module._timed(update, "averaging"):
                module._average.update(self._batches, most_decay)

    def _count(self) -> None:
        if self.module.trainer.global_step == self.number:
            patches.count_step(self.module.trainer)

    def _record_loss(self, update: Update, outcome: Outcome, is_main: bool) -> Tensor:
        total = update.table.weighted_total(outcome.stats.means)
        loss = torch.full((), total, device=self.module.device)
        self.outputs[f"{update.prefix}loss"] = loss
        if is_main:
            self.outputs["loss"] = loss
        return loss

    def _report_skip(self, update: Update, reason: str) -> None:
        own_ids = [
            str(name)
            for batch in self._batches
            if isinstance(batch, Mapping)
            for name in batch.get("id", ())
        ]
        ids = dict.fromkeys(name for ids in self.lifecycle.ranks.gathered(own_ids) for name in ids)
        where = f" The batch held {abridged(ids, 64)}." if ids else ""
        if update.skips_in_a_row >= update.config.max_skips:
            raise TrainingStalled(
                f"Stopped at step {self.number + 1}: {update.skips_in_a_row} updates of the "
                f"{update.role} in a row were skipped, the last because {reason}.{where} "
                "Saved checkpoints are intact. Check the examples, then resume with a lower "
                "learning rate, with clipping, or in full precision."
            )
        if self.module.global_rank == 0 and (update.skipped <= 10 or update.skipped % 100 == 0):
            log.warning(
                "Step %d: skipped the %s's update (%d so far) because %s.%s",
                *(self.number + 1, update.role, update.skipped, reason, where),
            )


def _closure(loss: Tensor) -> Callable[[], Tensor]:
    """The closure for `optimizer.step`. The gradient is already there, so it can run only once."""
    results = [loss]

    def closure() -> Tensor:
        if not results:
            raise UserError(
                "The optimizer called its closure twice, to evaluate the loss again, as SAM and "
                "LBFGS do. The engine computes one gradient for each update."
            )
        return results.pop()

    return closure


class GradientAccumulator:
    """The gradients of the networks in `roles`, over a step's micro-batches and over all ranks.

    Iterate over it for the micro-batches. They come again, for the networks still in `pending`,
    if a gradient overflowed in fp16. When the iteration ends, `outcomes` says for each network
    whether its gradient can be used. `forward` is called only to count the losses of later
    micro-batches, where that is needed: see gradients.py.
    """

    def __init__(self, step: Step, roles: Sequence[str], forward: Forward) -> None:
        self._step, self._forward = step, forward
        self._updates = {each.role: each for each in step.module._updates if each.role in roles}
        self.pending = list(roles)
        self.outcomes: dict[str, Outcome] = {}
        self._attempts: dict[str, Gradients] = {}

    def __iter__(self) -> Iterator[MicroBatch]:
        step, statistics = self._step, Snapshot(self._step.statistics)
        stats: dict[str, GradientStats] = {}
        redos = 0
        while self.pending:
            if redos:
                statistics.restore()
            self._attempts = {role: self._attempt(role, stats.get(role)) for role in self.pending}
            self._zero_gradients()
            yield from step.micro_batches
            for role, attempt in self._attempts.items():
                update = self._updates[role]
                with step.module._timed(update, "optimizer"):
                    stats[role] = attempt.read(step.lifecycle.step_sync)
                if outcome := update.judge(stats[role], redos):
                    self.outcomes[role] = outcome
                    self.pending.remove(role)
            redos += 1
        if any(outcome.skipped_because for outcome in self.outcomes.values()):
            statistics.restore()

    @contextmanager
    def total_loss(self, role: str, losses: Mapping[str, Losses]) -> Iterator[Tensor]:
        """The loss to call backward on, within this context, for the current micro-batch.

        It is weighted, divided by the counts of the whole step, and multiplied by the network's
        loss scale. The backward of the last micro-batch averages the gradient over the ranks.
        """
        update, attempt = self._updates[role], self._attempts[role]
        with self._step.module._timed(update, "backward"):
            loss = attempt.add(losses[role], self._later_losses(role))
            try:
                yield attempt.through_ddp(loss)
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
        return list(self._updates[role].parameters.values())

    def _attempt(self, role: str, previous: GradientStats | None) -> Gradients:
        update = self._updates[role]
        assert update.sync
        scale = update.scale.value if update.scale else 1.0
        counts = previous.counts if previous else None
        return Gradients(update.table, update.sync, len(self._step.micro_batches), scale, counts)

    def _zero_gradients(self) -> None:
        """Before the forward pass, which can then use the memory of the last step's gradients."""
        trainer = self._step.module.trainer
        for role in self.pending:
            optimizer = self._updates[role].optimizer
            patches.call_callback_hooks(trainer, "on_before_zero_grad", optimizer)
            patches.call_module_hook(trainer, "on_before_zero_grad", optimizer)
            place = trainer.current_epoch, trainer.fit_loop.batch_idx
            patches.call_module_hook(trainer, "optimizer_zero_grad", *place, optimizer)

    def _later_losses(self, role: str) -> Iterator[Losses]:
        statistics = Snapshot(self._step.statistics)
        for micro_batch in self._step.micro_batches[1:]:
            with torch.no_grad():
                losses = self._forward(micro_batch)[role]
            yield losses
        statistics.restore()
