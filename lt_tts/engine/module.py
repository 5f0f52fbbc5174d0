"""The base class of `Seq2SeqModule` and `GANModule`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from lt_tts.artifacts.base_weights import Base, restore_base_weights
from lt_tts.artifacts.checkpoint import FORMAT_VERSION, HEADER, Checkpoint, check_format
from lt_tts.engine import lightning_patches as patches
from lt_tts.engine.average import WeightAverage
from lt_tts.engine.cpu_precision import cpu_precision_context
from lt_tts.engine.gradients import clip_gradients
from lt_tts.engine.lifecycle import EngineState, Lifecycle
from lt_tts.engine.media import Media
from lt_tts.engine.module_state import (
    NamedParameters,
    Snapshot,
    find_buffers,
    find_trained_modules,
    preserve_modes,
)
from lt_tts.engine.report import EvaluationReport, Stopwatch, higher_is_better
from lt_tts.engine.seeding import derive_seed, preserve_random_state, reseed
from lt_tts.engine.step import Step
from lt_tts.engine.terms import Losses
from lt_tts.engine.update import Update
from lt_tts.errors import UserError

if TYPE_CHECKING:
    from lt_tts.artifacts.info import ModelInfo

_AUTOCAST_DTYPES = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}


class EngineModule(LightningModule):
    """The code that both modules share. Tasks subclass `Seq2SeqModule` or `GANModule` instead.

    A module trains one or two networks. Each has a *role*, which is the name of the attribute that
    holds it (`network`, `generator` or `discriminator`), and an `Update` with its optimizer and
    settings. The first one is the *main network*.

    Args:
        seed: The seed from which the seed of every step is derived. If None, torch's initial seed
            is used.
    """

    #: If set, the training metrics are also logged every this many epochs.
    log_every_n_epochs: int | None = None
    #: If set, `scores` also runs on the training batches every this many steps, before the update.
    score_every_n_steps: int | None = None
    #: Whether to log the time of each part of a step. This synchronizes the device after each part.
    log_time_parts: bool = False
    #: Whether `sample` runs in train mode, which enables dropout and uses batch statistics.
    sample_in_train_mode: bool = False
    #: Whether loading a run folder gives its best checkpoint instead of its newest.
    recommends_best: bool = True
    #: If not empty, validation prints only these metrics and the monitored one.
    main_metrics: Sequence[str] = ()
    #: Maps the names that `scores` returns to "min" if lower is better, or "max" if higher is.
    score_modes: Mapping[str, str] = {}

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self.automatic_optimization = False
        #: The torchmetrics that `scores` updates. The engine resets, computes and logs them.
        self.score_metrics = nn.ModuleDict()
        #: A description of the model that is saved in checkpoints, for `lt_tts.load`.
        self.model_info: ModelInfo | None = None
        self._updates: list[Update] = []
        self._average: WeightAverage | None = None
        #: By role, the pretrained weights that checkpoints leave out while they are unchanged.
        self._bases: dict[str, Base] = {}
        self._engine_state = EngineState(torch.initial_seed() if seed is None else seed)
        #: The number of steps before the current one. Unlike `global_step`, it does not change
        #: between the two updates of a GAN's step.
        self._step = 0
        #: The config from which `lt_tts.build` built this module, for `load_from_checkpoint`.
        self._source_config: Mapping[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A copy of the module, such as the one that Lightning's weight averaging makes, must not
        # be attached to the running fit.
        state = super().__getstate__()
        state.pop("_lifecycle", None)
        return state

    # Hooks that a task may override

    def scores(self, batch: Any) -> Losses:
        """Compute metrics for validation and test.

        Return them in the same form as losses, or update the torchmetrics in `score_metrics`.
        """
        return None

    def sample(self, batch: Any) -> Any:
        """Return samples to log, such as audio and images. It runs with a fixed seed."""
        return {}

    def postprocess(self, sample: Any) -> Mapping[str, Media]:
        """Convert the result of `sample` to a dict of media.

        The `Samples` callback calls this. `trainer.predict` returns the unconverted samples.
        """
        return sample

    def throughput(self, batch: Any) -> Mapping[str, float | Tensor]:
        """Return amounts of work in a batch. Each is logged as `time/<name>_per_second`."""
        return {}

    def after_update(self, role: str) -> None:
        """Called, with gradients disabled, after the optimizer has updated the network `role`."""

    def higher_is_better(self, name: str) -> bool | None:
        """Return whether higher is better for the loss or metric `name`, or None if unknown."""
        if name in self.score_modes:
            return self.score_modes[name] == "max"
        if self._is_loss(name):
            return False
        direction = higher_is_better(self.score_metrics, name)
        if direction is None and "/" in name:  # It may be the metric of one corpus.
            return self.higher_is_better(name.partition("/")[2])
        return direction

    # Methods that Seq2SeqModule and GANModule implement

    def _owned_parameters(self, role: str) -> NamedParameters:
        """Return the parameters that the default optimizer of the network `role` may train."""
        raise NotImplementedError

    def _check_parameters(self, named: NamedParameters) -> None:
        """Raise an error if the parameters are assigned to the optimizers incorrectly."""
        raise NotImplementedError

    def _evaluation_losses(self, batch: Any, seed: int) -> Sequence[Losses]:
        """Compute the losses of each network on a validation or test batch."""
        raise NotImplementedError

    def _run_main_network(self, batch: Any) -> object:
        """Run a forward pass of the main network, so that it updates its running statistics."""
        raise NotImplementedError

    def _first_ranked_step(self) -> int:
        """Return the first step whose checkpoint can be chosen as the best."""
        return 0

    # Training

    def configure_callbacks(self) -> list[Callback]:
        """Return the callback that connects the engine to the Trainer. Overrides must keep it."""
        self._lifecycle = Lifecycle(self)
        return [self._lifecycle]

    def configure_optimizers(self) -> Any:
        """Build one optimizer per network. An override does not need to call `super()`."""
        return [
            update.managed.build(self._owned_parameters(update.role)) for update in self._updates
        ]

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clip the gradients of `optimizer`.

        The engine passes the network's `clip_norm` or `clip_value` if it has one, and otherwise the
        Trainer's settings.
        """
        if gradient_clip_val:
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            by_value = gradient_clip_algorithm == "value"
            clip_gradients(parameters, gradient_clip_val, by_value)

    def _accumulate(self, batch: Any, batch_idx: int) -> Step | None:
        """Store `batch`, and return a `Step` once all of the step's batches have arrived.

        A step needs all of its batches at once for three reasons: to divide the losses by their
        total counts, to repeat the backward pass after an fp16 overflow, and to update one network
        of a GAN before the other sees the same batches.
        """
        lifecycle = self._require_lifecycle()
        lifecycle.reattach()
        lifecycle.training_step_called = True
        lifecycle.stepped = False

        if patches.is_forward_only(self.trainer):
            self._update_statistics_only(batch)
            return None

        lifecycle.pending_batches.append(batch)
        if patches.is_accumulating(self.trainer):
            return None
        batches = lifecycle.pending_batches
        lifecycle.pending_batches = []
        return Step(self, batches, batch_idx)

    def _update_statistics_only(self, batch: Any) -> None:
        """Handle a batch of the extra epoch in which `StochasticWeightAveraging` updates norms."""
        optimization = self._lifecycle.optimization
        statistics = optimization.begin_step()
        with torch.no_grad():
            self._run_main_network(batch)
        optimization.broadcast_statistics(statistics)
        if not patches.is_accumulating(self.trainer):
            patches.increment_global_step(self.trainer)

    def _require_lifecycle(self) -> Lifecycle:
        if not hasattr(self, "_lifecycle"):
            raise UserError("configure_callbacks() must also return super().configure_callbacks().")
        return self._lifecycle

    def _set_updates(self, *updates: Update) -> None:
        """Register each network's update, and create the main network's weight average."""
        self._updates[:] = updates
        role = updates[0].role
        config = updates[0].config
        if config.average_decay is not None:
            network = self._networks()[role]
            self._average = WeightAverage(network, config.average_decay, config.average_batches)
            self.add_module(f"{role}_average", self._average.ema)

    def _networks(self) -> dict[str, nn.Module]:
        """Return the networks by role. This is not cached, as a task may wrap or replace one."""
        return {update.role: self.get_submodule(update.role) for update in self._updates}

    def _trained_modules(self) -> dict[str, nn.Module]:
        """Return all submodules by name, except for the metrics and the weight average."""
        return find_trained_modules(self, exclude=self._average.ema if self._average else None)

    def _apply_train_only(self) -> None:
        """Freeze the parameters that each network's `train_only` setting excludes."""
        if self._average:
            self._average.check_same_parameters(self._networks()[self._updates[0].role])
        for update in self._updates:
            update.managed.apply_train_only(self._owned_parameters(update.role))

    def _is_loss(self, name: str) -> bool:
        """Return whether `name` is one of the losses, or a network's total loss."""
        corpus, _, loss = name.partition("/")
        if hasattr(self, "_lifecycle") and corpus in self._lifecycle.corpus_evaluation.metrics:
            name = loss
        for update in self._updates:
            totals = (f"{update.prefix}loss", f"total_{update.prefix}loss")
            if name in update.table.names or name in totals:
                return True
        return False

    @property
    def _stopwatch(self) -> Stopwatch:
        """The stopwatch of the training step. During evaluation, it is one that is not running."""
        if self._trainer is not None and self._trainer.training:
            return self._lifecycle.report.stopwatch
        return Stopwatch()

    def _timed(self, update: Update, part: str) -> AbstractContextManager:
        """Return a context that times one part of a network's update, for `log_time_parts`."""
        return self._stopwatch.measure(update.prefix + part)

    @property
    def _autocast_dtype(self) -> torch.dtype | None:
        """The half-precision dtype under mixed precision, and None otherwise."""
        return _AUTOCAST_DTYPES.get(self._trainer.precision) if self._trainer else None

    def _autocast(self, enabled: bool) -> AbstractContextManager:
        dtype = self._autocast_dtype
        if dtype is None:
            return nullcontext()
        # The cache is disabled because a cached cast of a weight is stale after an optimizer step.
        return torch.autocast(self.device.type, dtype, enabled=enabled, cache_enabled=False)

    def _autocast_for(self, update: Update) -> AbstractContextManager:
        """Return the autocast context for one network, which respects its `full_precision`."""
        return self._autocast(enabled=not update.config.full_precision)

    # Validation, test and prediction

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        """Accumulate the losses and metrics of a batch. They are logged when the epoch ends."""
        if dataloader_idx:
            raise UserError(
                "Give one validation or test loader. The results of several loaders would be "
                "averaged together."
            )
        if batch is None:  # `EvaluationLoader` has no more examples for this rank.
            return
        self._evaluate_batch(batch, batch_idx)

    def _evaluate_batch(self, batch: Any, batch_idx: int) -> None:
        seed = derive_seed(self._engine_state.seed, "evaluation", self.global_rank, batch_idx)
        with self._evaluation_context(seed):
            losses_by_network = self._evaluation_losses(batch, seed)
            scores = self.scores(batch)

        lifecycle = self._require_lifecycle()
        lifecycle.evaluation_loss_names.update(dict.fromkeys(losses_by_network[0] or ()))
        for losses in losses_by_network:
            lifecycle.evaluation.add_losses(losses)
        lifecycle.evaluation.add_scores(scores)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        """Evaluate a test batch in the same way as a validation batch."""
        self.validation_step(batch, batch_idx, dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """Return `sample(batch)`, computed with a fixed seed that differs between batches."""
        if batch is None:
            return None
        self._refresh_average()
        seed = derive_seed(self._engine_state.seed, "sample", self.global_rank, batch_idx)
        with self._evaluation_context(seed, self.sample_in_train_mode):
            return self.sample(batch)

    @contextmanager
    def _evaluation_context(self, seed: int, train_mode: bool = False) -> Iterator[None]:
        """Switch to the averaged weights, eval mode and a fixed seed, without affecting training.

        With `train_mode`, the module is put in train mode instead, and its running statistics are
        restored on exit.
        """
        averaged_weights = self._average.swap_weights() if self._average else nullcontext()
        with (
            torch.no_grad(),
            averaged_weights,
            preserve_modes(self),
            preserve_random_state(self.device),
            self._autocast_for(self._updates[0]),
            cpu_precision_context(self.device, self._autocast_dtype),
        ):
            self.train(train_mode)
            statistics = Snapshot(find_buffers(self.modules())) if train_mode else None
            reseed(seed, self.device)
            try:
                yield
            finally:
                if statistics:
                    statistics.restore()

    def _refresh_average(self) -> None:
        """Bring the buffers of the weight average up to date, if there is an average."""
        if self._average:
            with preserve_random_state(self.device), self._autocast_for(self._updates[0]):
                reseed(self._engine_state.seed, self.device)
                self._average.refresh(self._run_main_network)

    def _score_training_batches(self, batches: Sequence[Any]) -> None:
        """Run `scores` on the batches of a training step, for `score_every_n_steps`."""
        evaluation = EvaluationReport(self.score_metrics)
        self._refresh_average()
        seed = derive_seed(self._engine_state.seed, "scores", self._step, self.global_rank)
        with self._evaluation_context(seed):
            for batch in batches:
                evaluation.add_scores(self.scores(batch))
        self._lifecycle.report.add_scores(evaluation.compute(self._lifecycle.ranks))

    # Checkpoints. `Lifecycle` also saves and loads this state, in case a task overrides one of
    # these hooks without calling super().

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Add the engine's state and the model's description to `checkpoint`."""
        self._save_engine_state(checkpoint)

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Restore the engine's state from `checkpoint`."""
        self._load_engine_state(checkpoint, resuming=False)
        self._restore_base_weights(checkpoint)

    def _save_engine_state(self, checkpoint: Checkpoint) -> None:
        if self._average:
            self._refresh_average()
            prefix = f"{self._updates[0].role}_average."
            checkpoint["state_dict"].update(self._average.ema.state_dict(prefix=prefix))

        header = checkpoint.setdefault(HEADER, {})
        if self.model_info:
            header.update(self.model_info.to_header())
        header.setdefault("format", FORMAT_VERSION)
        for role, base in self._bases.items():
            base.omit_from(checkpoint, role, self.get_submodule(role))
        if self._source_config is not None:
            header["built_from"] = self._source_config
        header["engine"] = {
            "seed": self._engine_state.seed,
            "position": asdict(self._engine_state.position),
            "updates": {update.role: update.state_dict() for update in self._updates},
            "average_started": bool(self._average and self._average.started),
        }
        if hasattr(self, "_lifecycle"):
            header["engine"].update(self._lifecycle.get_training_state())

    def _restore_base_weights(self, checkpoint: Checkpoint) -> None:
        """Put the weights that were left out of `checkpoint` back into it."""
        check_format(checkpoint, "The checkpoint")
        for role, network in self._networks().items():
            rebuild = self._bases[role].rebuild if role in self._bases else None
            complete = restore_base_weights(checkpoint, role, network, "The checkpoint", rebuild)
            checkpoint.update(complete)

    def _load_engine_state(self, checkpoint: Checkpoint, resuming: bool) -> None:
        check_format(checkpoint, "The checkpoint")
        state = checkpoint[HEADER]["engine"]
        self._engine_state.seed = state["seed"]
        if self._average:
            self._average.resume(started=state["average_started"])
        for update in self._updates:
            update.load_state_dict(state["updates"][update.role], resuming)


def as_engine(module: LightningModule) -> EngineModule:
    """Check that the module passed to a callback is an `EngineModule`, and return it as one."""
    if not isinstance(module, EngineModule):
        raise UserError("lt_tts's callbacks need a GANModule or a Seq2SeqModule.")
    return module
