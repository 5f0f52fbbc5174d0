"""What GANModule and Seq2SeqModule share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from lt_tts.artifacts.checkpoint import FORMAT_VERSION, HEADER, Checkpoint, check_format
from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.average import WeightAverage
from lt_tts.engine.cpu_precision import fast_products
from lt_tts.engine.gradients import clip_gradients
from lt_tts.engine.lifecycle import EngineState, Lifecycle
from lt_tts.engine.media import Media
from lt_tts.engine.module_state import Snapshot, buffer_slots, modes_kept, trained_modules
from lt_tts.engine.optimizer import Named
from lt_tts.engine.report import Scoring, Stopwatch, higher_is_better
from lt_tts.engine.seeding import derive_seed, preserved_random_state, reseed
from lt_tts.engine.step import Step
from lt_tts.engine.terms import Losses
from lt_tts.engine.update import Update
from lt_tts.errors import UserError

if TYPE_CHECKING:
    from lt_tts.artifacts.info import ModelInfo

_AUTOCAST_DTYPES = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}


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
    #: For the names that `scores` returns: `min` if lower is better, and `max` if higher is.
    score_modes: Mapping[str, str] = {}

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.automatic_optimization = False
        #: torchmetrics that `scores` updates. The engine resets, computes and logs them.
        self.score_metrics = nn.ModuleDict()
        #: Stored in checkpoints, so that `lt_tts.load` can open them.
        self.model_info: ModelInfo | None = None
        self._updates: list[Update] = []
        self._average: WeightAverage | None = None
        self._engine_state = EngineState(torch.initial_seed() if seed is None else seed)
        #: How many steps came before the current one. `global_step` moves on within a GAN's step.
        self._step = 0
        #: The config that `lt_tts.build` made this module from, for `load_from_checkpoint`.
        self._built_from: Mapping[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Copies, such as those of Lightning's weight averaging, take no part in the fit."""
        state = super().__getstate__()
        state.pop("_lifecycle", None)
        return state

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

    def higher_is_better(self, name: str) -> bool | None:
        """For the loss or score `name`, such as `stoi`. None if the module cannot tell."""
        if name in self.score_modes:
            return self.score_modes[name] == "max"
        return False if self._is_loss(name) else higher_is_better(self.score_metrics, name)

    # What the two modules supply

    def _owned_parameters(self, role: str) -> Named:
        """The parameters that the default optimizer of the network `role` may train."""
        raise NotImplementedError

    def _check_parameters(self, named: Named) -> None:
        """Refuse a division of the module's parameters among the updates that cannot be meant."""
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

    def configure_callbacks(self) -> list[Callback]:
        self._lifecycle = Lifecycle(self)
        return [self._lifecycle]

    def configure_optimizers(self) -> Any:
        """One optimizer for each network. Override it as in Lightning, with or without super()."""
        return [each.managed.build(self._owned_parameters(each.role)) for each in self._updates]

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clip by the network's `clip_norm` or `clip_value`, or else by the Trainer's setting."""
        if gradient_clip_val:
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            clip_gradients(parameters, gradient_clip_val, gradient_clip_algorithm == "value")

    def _accumulate(self, batch: Any, batch_idx: int) -> Step | None:
        """Hold `batch`, and return the step once all of its batches have arrived.

        A step needs them all at once: to divide by their counts, to run them again after an fp16
        overflow, and to update one network of a GAN before the other sees the same batches.
        """
        lifecycle, trainer = self._require_lifecycle(), self.trainer
        lifecycle.join_tuner()
        lifecycle.reached_engine, lifecycle.stepped = True, False
        if patches.is_forward_only(trainer):
            statistics = lifecycle.optimization.begin_step()
            with torch.no_grad():
                self._run_main_network(batch)
            lifecycle.optimization.share(statistics)
            if not patches.is_accumulating(trainer):
                patches.count_step(trainer)
            return None
        lifecycle.waiting.append(batch)
        if patches.is_accumulating(trainer):
            return None
        batches, lifecycle.waiting = lifecycle.waiting, []
        return Step(self, batches, batch_idx)

    def _require_lifecycle(self) -> Lifecycle:
        if not hasattr(self, "_lifecycle"):
            raise UserError("configure_callbacks() must also return super().configure_callbacks().")
        return self._lifecycle

    def _set_updates(self, *updates: Update) -> None:
        self._updates[:] = updates
        role, config = updates[0].role, updates[0].config
        if config.average_decay is not None:
            network = self._networks()[role]
            self._average = WeightAverage(network, config.average_decay, config.average_batches)
            self.add_module(f"{role}_average", self._average.ema)

    def _networks(self) -> dict[str, nn.Module]:
        """By role. They are looked up each time, since a task may wrap or replace one."""
        return {update.role: self.get_submodule(update.role) for update in self._updates}

    def _trained_modules(self) -> dict[str, nn.Module]:
        return trained_modules(self, left_out=self._average.ema if self._average else None)

    def _apply_train_only(self) -> None:
        if self._average:
            self._average.require_same_parameters(self._networks()[self._updates[0].role])
        for update in self._updates:
            update.managed.apply_train_only(self._owned_parameters(update.role))

    def _is_loss(self, name: str) -> bool:
        return any(
            name in (*update.table.names, f"{update.prefix}loss", f"total_{update.prefix}loss")
            for update in self._updates
        )

    @property
    def _stopwatch(self) -> Stopwatch:
        """Validation is no part of a step."""
        in_step = self._trainer is not None and self._trainer.training
        return self._lifecycle.report.stopwatch if in_step else Stopwatch()

    def _timed(self, update: Update, part: str) -> AbstractContextManager:
        return self._stopwatch.part(update.prefix + part)

    @property
    def _autocast_dtype(self) -> torch.dtype | None:
        return _AUTOCAST_DTYPES.get(self._trainer.precision) if self._trainer else None

    def _autocast(self, enabled: bool) -> AbstractContextManager:
        if (dtype := self._autocast_dtype) is None:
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
            fast_products(self.device, self._autocast_dtype),
        ):
            self.train(train_mode)
            statistics = Snapshot(buffer_slots(self.modules())) if train_mode else None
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
        self._require_lifecycle().evaluated_losses.update(dict.fromkeys(losses[0] or ()))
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

    # Checkpoints. `Lifecycle` saves and loads too, in case a task overrides a hook without super().

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._save_engine_state(checkpoint)

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._load_engine_state(checkpoint, resuming=False)

    def _save_engine_state(self, checkpoint: Checkpoint) -> None:
        if self._average:
            self._refresh_average()
            prefix = f"{self._updates[0].role}_average."
            checkpoint["state_dict"].update(self._average.ema.state_dict(prefix=prefix))
        header = checkpoint.setdefault(HEADER, {})
        header.update(self.model_info.to_header() if self.model_info else {}, format=FORMAT_VERSION)
        if self._built_from is not None:
            header["built_from"] = self._built_from
        header["engine"] = {
            "seed": self._engine_state.seed,
            "position": asdict(self._engine_state.position),
            "updates": {update.role: update.state() for update in self._updates},
            "average_started": bool(self._average and self._average.started),
            **(self._lifecycle.training_state() if hasattr(self, "_lifecycle") else {}),
        }

    def _load_engine_state(self, checkpoint: Checkpoint, resuming: bool) -> None:
        check_format(checkpoint, "The checkpoint")
        state = checkpoint[HEADER]["engine"]
        self._engine_state.seed = state["seed"]
        if self._average:
            self._average.resume(started=state["average_started"])
        for update in self._updates:
            update.load_state(state["updates"][update.role], resuming)


# The engine's view of the module that Lightning hands to a callback.


def as_engine(module: LightningModule) -> EngineModule:
    if not isinstance(module, EngineModule):
        raise UserError("lt_tts's callbacks need a GANModule or a Seq2SeqModule.")
    return module
