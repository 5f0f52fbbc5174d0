"""What GANModule and Seq2SeqModule share."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn

from lt_tts.artifacts.checkpoint import FORMAT_VERSION, HEADER, Checkpoint, check_format
from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.average import WeightAverage, modes_kept
from lt_tts.engine.buffers import BufferSnapshot
from lt_tts.engine.lifecycle import EngineState, Lifecycle
from lt_tts.engine.loaders import MicroBatches, Position
from lt_tts.engine.media import Media
from lt_tts.engine.scoring import Scoring
from lt_tts.engine.seeding import derive_seed, preserved_random_state, reseed
from lt_tts.engine.stopwatch import Stopwatch
from lt_tts.engine.terms import Losses
from lt_tts.engine.update import Update, compute_gradients
from lt_tts.errors import UserError, abridged

if TYPE_CHECKING:
    from lt_tts.artifacts.info import ModelInfo

log = logging.getLogger(__name__)

_AUTOCAST_DTYPES = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}


class TrainingStalled(UserError):
    """Too many updates in a row were skipped."""


class EngineModule(LightningModule):
    """Internal base class. Tasks subclass GANModule or Seq2SeqModule."""

    #: Also log the training figures at the end of every so many epochs.
    log_every_n_epochs: int | None = None
    #: Also run `scores` on every so many steps' batches, before they are learned from.
    score_every_n_steps: int | None = None
    #: Also log how long each part of a step takes. The host then waits for the device after each.
    log_time_parts: bool = False
    #: Run `sample` with dropout on and with each batch's own statistics.
    sample_in_train_mode: bool = False
    #: Whether a run folder stands for its best checkpoint, and not for its newest.
    recommends_best: bool = True
    #: If any are named, a validation prints only these and the one that ranks checkpoints.
    main_figures: Sequence[str] = ()

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.automatic_optimization = False
        #: torchmetrics that `scores` updates. The engine resets, computes and logs them.
        self.score_metrics = nn.ModuleDict()
        #: Stored in checkpoints, so that `lt_tts.load` can open them.
        self.model_info: ModelInfo | None = None
        self._updates: list[Update] = []
        self._average: WeightAverage | None = None
        seed = torch.initial_seed() if seed is None else seed
        self._engine_state = EngineState(seed, self._updates)

    # What a task may add

    def scores(self, batch: Any) -> Losses:
        """Figures that are not learned from, in the form of losses."""
        return None

    def sample(self, batch: Any) -> Any:
        """What people look at and listen to. It runs with a fixed seed."""
        return {}

    def postprocess(self, sample: Any) -> Mapping[str, Media]:
        """What `sample` made, as media by name. `trainer.predict` returns it without this."""
        return sample

    def throughput(self, batch: Any) -> Mapping[str, float | Tensor]:
        """Amounts of work in a batch, logged as `time/<name>_per_second`."""
        return {}

    def after_update(self, role: str) -> None:
        """Called, without gradients, after the network `role` has changed."""

    # What the two modules supply

    def _take_step(self, batches: Sequence[Any]) -> None:
        raise NotImplementedError

    def _evaluation_losses(self, batch: Any, seed: int) -> Sequence[Losses]:
        """One entry per update."""
        raise NotImplementedError

    def _run_main_network(self, batch: Any) -> object:
        raise NotImplementedError

    def _first_ranked_step(self) -> int:
        """Scores of earlier steps do not compete for the best checkpoint."""
        return 0

    # Training

    def _set_updates(self, *updates: Update) -> None:
        self._updates[:] = updates
        role, network, config = updates[0].role, updates[0].network, updates[0].config
        if config.average_decay is not None:
            self._average = WeightAverage(network, config.average_decay, config.average_batches)
            self.add_module(f"{role}_average", self._average.ema)

    def configure_callbacks(self) -> list[Callback]:
        self._lifecycle = Lifecycle(self, self._engine_state, self._refresh_average)
        return [self._lifecycle]

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        if not hasattr(self, "_lifecycle"):
            raise UserError("configure_callbacks() must also return super().configure_callbacks().")
        return [update.build_optimizer() for update in self._updates]

    def training_step(self, batch: Any, batch_idx: int) -> None:
        trainer = self.trainer
        if isinstance(batch, MicroBatches):
            batches = list(batch)
        else:
            self._engine_state.waiting.append(batch)
            last = trainer.is_last_batch or batch_idx + 1 == trainer.num_training_batches
            if len(self._engine_state.waiting) < trainer.accumulate_grad_batches and not last:
                return
            batches, self._engine_state.waiting = self._engine_state.waiting, []
        # Fixed here, since global_step moves on between a GAN's two updates.
        self._step = trainer.global_step
        if self.score_every_n_steps and (self._step + 1) % self.score_every_n_steps == 0:
            self._score_training_batches(batches)
        self._batches, lifecycle = batches, self._lifecycle
        lifecycle.step_sync.begin_step([self.throughput(batch) for batch in batches])
        with self._autocast(enabled=False):  # Lightning would run backward under autocast too
            self._take_step(batches)
        del self._batches
        lifecycle.report.add_step(lifecycle.step_sync.amounts(lifecycle.ranks))

    def _micro_batch_seed(self, index: int) -> int:
        return derive_seed(self._engine_state.seed, self._step, self.global_rank, index)

    def _run_updates(
        self, updates: Sequence[Update], losses_of: Callable[[int], Sequence[Losses]]
    ) -> None:
        """Step after all the gradients are in: a step changes weights that a graph still needs."""
        step_sync, size = self._lifecycle.step_sync, len(self._batches)
        outcomes = compute_gradients(updates, losses_of, size, self, step_sync, self._stopwatch)
        for update, outcome in zip(updates, outcomes, strict=True):
            is_main = update is self._updates[0]
            optimizer = patches.counted_optimizer(self.trainer) if is_main else update.optimizer
            with self._timed(update, "optimizer"):
                update.apply(outcome, self._step, self._engine_state.position.epoch, optimizer.step)
            self._lifecycle.report.add_update(update, outcome)
            if outcome.skipped_because:
                self._report_skip(update, outcome.skipped_because)
                continue
            with torch.no_grad():
                self.after_update(update.role)
            if is_main and self._average:
                most_decay = 1 - 9 / (self._step + 10) if update.config.average_warmup else 1
                with self._timed(update, "averaging"):
                    self._average.update(self._batches, most_decay)

    @property
    def _stopwatch(self) -> Stopwatch:
        """Validation is no part of a step."""
        in_step = hasattr(self, "_batches")
        return self._lifecycle.report.stopwatch if in_step else Stopwatch()

    def _timed(self, update: Update, part: str) -> AbstractContextManager:
        return self._stopwatch.part(update.prefix + part)

    def _report_skip(self, update: Update, reason: str) -> None:
        ids = [
            str(name)
            for batch in self._batches
            if isinstance(batch, Mapping)
            for name in batch.get("id", ())
        ]
        ids = list(
            dict.fromkeys(name for names in self._lifecycle.ranks.gathered(ids) for name in names)
        )
        where = f" The batch held {abridged(ids, 64)}." if ids else ""
        if update.skips_in_a_row >= update.config.max_skips:
            raise TrainingStalled(
                f"Stopped at step {self._step + 1}: {update.skips_in_a_row} updates of the "
                f"{update.role} in a row were skipped, the last because {reason}.{where} "
                "Saved checkpoints are intact. Check the examples, then resume with a lower "
                "learning rate, with clipping, or in full precision."
            )
        if self.global_rank == 0 and (update.skipped <= 10 or update.skipped % 100 == 0):
            log.warning(
                "Step %d: skipped the %s's update (%d so far) because %s.%s",
                *(self._step + 1, update.role, update.skipped, reason, where),
            )

    def _autocast(self, enabled: bool) -> AbstractContextManager:
        dtype = _AUTOCAST_DTYPES.get(self._trainer.precision) if self._trainer else None
        if dtype is None:
            return nullcontext()
        # A cached cast of a weight would outlive that weight's update.
        return torch.autocast(self.device.type, dtype, enabled=enabled, cache_enabled=False)

    def _precision_of(self, update: Update) -> AbstractContextManager:
        return self._autocast(enabled=not update.config.full_precision)

    # Evaluation

    @contextmanager
    def _evaluating(self, seed: int, train_mode: bool = False) -> Iterator[None]:
        """Averaged weights, eval mode and a fixed seed, leaving training as it was."""
        averaged = self._average.applied() if self._average else nullcontext()
        with (
            torch.no_grad(),
            averaged,
            modes_kept(self),
            preserved_random_state(self.device),
            self._precision_of(self._updates[0]),
        ):
            self.train(train_mode)
            statistics = BufferSnapshot(self) if train_mode else None
            reseed(seed, self.device)
            try:
                yield
            finally:
                if statistics:
                    statistics.restore()

    def _refresh_average(self) -> None:
        if self._average:
            with preserved_random_state(self.device), self._precision_of(self._updates[0]):
                reseed(self._engine_state.seed, self.device)
                self._average.refresh(self._run_main_network)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        if dataloader_idx:
            raise UserError("Give one validation or test loader; several would be averaged as one.")
        if batch is None:
            return
        seed = derive_seed(self._engine_state.seed, "evaluation", self.global_rank, batch_idx)
        with self._evaluating(seed):
            losses, scores = self._evaluation_losses(batch, seed), self.scores(batch)
        self._lifecycle.evaluated_losses.update(dict.fromkeys(losses[0] or ()))
        for each in losses:
            self._lifecycle.evaluation.add_losses(each)
        self._lifecycle.evaluation.add_scores(scores)

    def _score_training_batches(self, batches: Sequence[Any]) -> None:
        scoring = Scoring(self.score_metrics)
        self._refresh_average()
        with self._evaluating(
            derive_seed(self._engine_state.seed, "scores", self._step, self.global_rank)
        ):
            for batch in batches:
                scoring.add_scores(self.scores(batch))
        self._lifecycle.report.add_scores(scoring.figures(self._lifecycle.ranks))

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx, dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """`sample`, with its own fixed seed for each batch."""
        if batch is None:
            return None
        self._refresh_average()
        seed = derive_seed(self._engine_state.seed, "sample", self.global_rank, batch_idx)
        with self._evaluating(seed, self.sample_in_train_mode):
            return self.sample(batch)

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        if self._average:
            self._refresh_average()
            checkpoint["state_dict"] = self.state_dict()
        checkpoint.setdefault(HEADER, {}).update(
            self.model_info.to_header() if self.model_info else {},
            format=FORMAT_VERSION,
            engine={
                "seed": self._engine_state.seed,
                "position": asdict(self._engine_state.position),
                "updates": {update.role: update.state() for update in self._updates},
                "average_started": bool(self._average and self._average.started),
                "interval": self._lifecycle.report.state() if hasattr(self, "_lifecycle") else None,
            },
        )

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        check_format(checkpoint, "The checkpoint")
        state = checkpoint[HEADER]["engine"]
        self._engine_state.seed = state["seed"]
        if self._average:
            self._average.resume(started=state["average_started"])
        for update in self._updates:
            update.load_state(state["updates"][update.role])
        if self._trainer is not None and self._trainer.state.fn == "fit":
            self._engine_state.position = Position(**state["position"])
            self._engine_state.interval = state.get("interval")
            patches.rewrite_progress(checkpoint, self._engine_state.position)
