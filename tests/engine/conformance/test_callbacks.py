"""Tests that each of Lightning's callbacks works as usual, or is rejected before the first step."""

import contextlib
import io
from datetime import timedelta
from itertools import chain

import pytest
import torch
from lightning.pytorch import callbacks
from torch import nn

from lt_tts.engine import UpdateConfig
from tests.engine.conformance.problem import (
    assert_conforms,
    assert_rejected,
    with_both_modules,
    with_ranks_and_accumulation,
)
from tests.engine.conformance.test_optimization import scheduler_by_epoch
from tests.engine.toys import ADAM


def record_after_fit(scenario, events):
    """Add the result of `events(trainer, module)` to the scenario's events after the fit."""

    def run(trainer, module, *data):
        trainer.fit(module, *data)
        scenario.events += events(trainer, module)

    scenario.run = run


def get_logged_values(scenario, name):
    return [float(value) for value in scenario.logger.series(name).values()]


class UnfreezeFirstLayer(callbacks.BaseFinetuning):
    def freeze_before_training(self, pl_module):
        self.freeze(pl_module.model[0])

    def finetune_function(self, pl_module, epoch, optimizer):
        if epoch == 1 and optimizer is pl_module.trainer.optimizers[0]:
            self.unfreeze_and_add_param_group(pl_module.model[0], optimizer)


class OptimizeTrainableOnly:
    """Hooks that keep frozen parameters out of the optimizer, as fine-tuning callbacks need."""

    @property
    def backbone(self):
        return self.model[0]

    def configure_optimizers(self):
        optimizers = super().configure_optimizers()
        return optimizers if isinstance(optimizers, list) else ADAM(self.trainable())


def base_finetuning(scenario):
    scenario.hooks = OptimizeTrainableOnly
    scenario.callbacks.append(UnfreezeFirstLayer())


def backbone_finetuning(scenario):
    scenario.hooks = OptimizeTrainableOnly
    scenario.callbacks.append(callbacks.BackboneFinetuning(unfreeze_backbone_at_epoch=1))


def prediction_writer(scenario):
    class Writer(callbacks.BasePredictionWriter):
        def write_on_batch_end(self, trainer, module, prediction, indices, *_):
            if 0 in indices:
                scenario.events += prediction[0].tolist()

    def run(trainer, module, training, validation):
        trainer.fit(module, training, validation)
        trainer.predict(module, validation)

    scenario.callbacks.append(Writer())
    scenario.run = run


def batch_size_finder(scenario):
    class Hooks:
        batch_size = 2

        def train_dataloader(self):
            return torch.utils.data.DataLoader(self.examples, self.batch_size)

        def val_dataloader(self):
            return self.train_dataloader()

    def run(trainer, module, training, _validation):
        module.examples = training.dataset
        trainer.fit(module)
        scenario.events.append(module.batch_size)

    scenario.callbacks.append(callbacks.BatchSizeFinder(max_trials=2, steps_per_trial=1))
    scenario.hooks = Hooks
    scenario.run = run


def device_stats(scenario):
    scenario.callbacks.append(callbacks.DeviceStatsMonitor(cpu_stats=True))
    name = "DeviceStatsMonitor.on_train_batch_end/cpu_percent"
    record_after_fit(scenario, lambda *_: [len(get_logged_values(scenario, name))])


def early_stopping(scenario):
    stopping = callbacks.EarlyStopping("val/mse", min_delta=10, patience=2)
    scenario.callbacks.append(stopping)
    scenario.trainer["max_epochs"] = 9
    record_after_fit(scenario, lambda *_: [stopping.stopped_epoch, stopping.best_score.item()])


def accumulation_scheduler(scenario):
    scenario.callbacks.append(callbacks.GradientAccumulationScheduler({1: 2}))


def loop_events(scenario):
    def record(name):
        return lambda trainer, *_: scenario.events.append((name, trainer.global_step))

    names = []
    for loop in ("fit", "train", "train_epoch", "train_batch", "validation", "validation_batch"):
        names.extend([f"on_{loop}_start", f"on_{loop}_end"])
    scenario.callbacks.append(callbacks.LambdaCallback(**{name: record(name) for name in names}))


def learning_rate_finder(scenario):
    class Hooks:
        lr = 0.01

        def configure_optimizers(self):
            return self.wrap_optimizer_config(
                {"optimizer": ADAM(self.model.parameters(), lr=self.lr)}
            )

    finder = callbacks.LearningRateFinder(num_training_steps=16, attr_name="lr")
    scenario.callbacks.append(finder)
    scenario.trainer["max_epochs"] = 8
    scenario.hooks = Hooks
    record_after_fit(scenario, lambda _, module: [module.lr])


def learning_rate_monitor(scenario):
    scheduler_by_epoch(scenario)
    scenario.callbacks.append(callbacks.LearningRateMonitor("step"))
    record_after_fit(scenario, lambda *_: get_logged_values(scenario, "lr-Adam"))


def record_checkpoint_files(scenario):
    record_after_fit(
        scenario, lambda *_: sorted(path.name for path in scenario.folder.glob("*.ckpt"))
    )


def best_checkpoints(scenario):
    name = "{epoch}-{step}-{val/mse:.5f}"
    options = {"monitor": "val/mse", "save_top_k": 2, "auto_insert_metric_name": False}
    scenario.callbacks.append(callbacks.ModelCheckpoint(scenario.folder, name, **options))
    record_checkpoint_files(scenario)


def checkpoints_by_step(scenario):
    options = {"every_n_train_steps": 2, "save_top_k": -1, "save_last": True}
    scenario.callbacks.append(callbacks.ModelCheckpoint(scenario.folder, **options))
    record_checkpoint_files(scenario)


def checkpoints_by_time(scenario):
    options = {"train_time_interval": timedelta(microseconds=1), "save_top_k": -1}
    scenario.callbacks.append(callbacks.ModelCheckpoint(scenario.folder, "{step}", **options))
    record_checkpoint_files(scenario)


def pruning(scenario):
    layers = [(scenario.network[0], "weight"), (scenario.network[2], "weight")]
    scenario.callbacks.append(callbacks.ModelPruning("l1_unstructured", layers, amount=0.2))


def summary(scenario, base=callbacks.ModelSummary):
    class Summary(base):
        def summarize(self, rows, *arguments, **options):
            super().summarize(rows, *arguments, **options)
            columns = dict(rows)
            scenario.events.append(columns["Params"][columns["Type"].index("Sequential")])

    scenario.callbacks.append(Summary())


def rich_summary(scenario):
    summary(scenario, callbacks.RichModelSummary)


def exception_checkpoint(scenario):
    def fail(trainer, *_):
        if trainer.global_step == 3:
            raise ZeroDivisionError

    def run(trainer, module, *data):
        with pytest.raises(ZeroDivisionError):
            trainer.fit(module, *data)
        if trainer.is_global_zero:
            saved = torch.load(scenario.folder / "on_exception.ckpt")
            scenario.events.append(saved["global_step"])

    failing = callbacks.LambdaCallback(on_train_batch_start=fail)
    scenario.callbacks += [failing, callbacks.OnExceptionCheckpoint(scenario.folder)]
    scenario.run = run


def progress_bar(scenario, base=callbacks.TQDMProgressBar):
    class Bar(base):
        def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
            super().on_train_batch_end(trainer, module, outputs, batch, batch_idx)
            scenario.events.append((batch_idx, self.total_train_batches))

    def run(trainer, module, *data):
        with contextlib.redirect_stdout(io.StringIO()):
            trainer.fit(module, *data)

    scenario.callbacks.append(Bar())
    scenario.trainer["enable_progress_bar"] = True
    scenario.run = run


def rich_progress_bar(scenario):
    progress_bar(scenario, callbacks.RichProgressBar)


def stochastic_weight_averaging(scenario):
    averaging = callbacks.StochasticWeightAveraging(0.1, 2, annealing_epochs=2, device=None)
    scenario.callbacks.append(averaging)
    scenario.trainer["max_epochs"] = 4


def spike_detection(scenario):
    class Hooks:
        def predict(self, batch):
            offset = 100 if self.global_step == 6 else 0
            return self.model(batch["x"]) + offset

    def run(trainer, module, *data):
        with pytest.raises(RuntimeError, match="Training spike") as raised:
            trainer.fit(module, *data)
        scenario.events.append(str(raised.value))

    path = scenario.folder / "skipped.json"
    detection = callbacks.SpikeDetection(window=2, warmup=2, atol=50, exclude_batches_path=path)
    scenario.callbacks.append(detection)
    scenario.hooks = Hooks
    scenario.run = run


def throughput_monitor(scenario):
    class Hooks:
        flops_per_batch = 1

    monitor = callbacks.ThroughputMonitor(lambda batch: len(batch["x"]), window_size=2)
    scenario.callbacks.append(monitor)
    scenario.hooks = Hooks
    record_after_fit(scenario, lambda *_: get_logged_values(scenario, "train/batches"))


def timer(scenario):
    scenario.callbacks.append(callbacks.Timer(timedelta(0), interval="epoch"))


def weight_averaging(scenario):
    scenario.callbacks.append(callbacks.WeightAveraging())
    record_after_fit(scenario, lambda *_: get_logged_values(scenario, "val/mse"))


def ema_weight_averaging(scenario):
    scenario.callbacks.append(callbacks.EMAWeightAveraging(decay=0.5, update_every_n_steps=2))
    record_after_fit(scenario, lambda *_: get_logged_values(scenario, "val/mse"))


CASES = {
    "BackboneFinetuning": [backbone_finetuning],
    "BaseFinetuning": [base_finetuning],
    "BasePredictionWriter": [prediction_writer],
    "BatchSizeFinder": [batch_size_finder],
    "DeviceStatsMonitor": [device_stats],
    "EMAWeightAveraging": [ema_weight_averaging],
    "EarlyStopping": [early_stopping],
    "GradientAccumulationScheduler": [accumulation_scheduler],
    "LambdaCallback": [loop_events],
    "LearningRateFinder": [learning_rate_finder],
    "LearningRateMonitor": [learning_rate_monitor],
    "ModelCheckpoint": [best_checkpoints, checkpoints_by_step, checkpoints_by_time],
    "ModelPruning": [pruning],
    "ModelSummary": [summary],
    "OnExceptionCheckpoint": [exception_checkpoint],
    "RichModelSummary": [rich_summary],
    "RichProgressBar": [rich_progress_bar],
    "SpikeDetection": [spike_detection],
    "StochasticWeightAveraging": [stochastic_weight_averaging],
    "TQDMProgressBar": [progress_bar],
    "ThroughputMonitor": [throughput_monitor],
    "Timer": [timer],
    "WeightAveraging": [weight_averaging],
}


def get_rejection_reason(case, kind, ranks, accumulate):
    """Return the expected error text, or None if the case works. docs/engine.md lists these."""
    if case is accumulation_scheduler:
        return "GradientAccumulationScheduler is not supported"
    if case is backbone_finetuning and kind == "gan":
        return "would give the backbone to both optimizers"
    if case is spike_detection and accumulate > 1:
        return "needs a loss for each batch"
    if case is stochastic_weight_averaging and kind == "gan":
        return "SWA currently works with 1 `optimizer`"
    if case is learning_rate_finder and kind == "gan":
        return "learning rate finder only works with single optimizer"
    if case is batch_size_finder and ranks > 1:
        return "not supported with distributed strategies"
    return None


def test_every_lightning_callback_has_a_case():
    assert set(CASES) == set(callbacks.__all__) - {"Callback", "Checkpoint", "ProgressBar"}


@pytest.mark.filterwarnings("ignore:.*ckpt_path=")  # OnExceptionCheckpoint warns about this.
@with_ranks_and_accumulation
@with_both_modules
@pytest.mark.parametrize("case", list(chain.from_iterable(CASES.values())))
def test_callback_works_or_is_rejected(request, kind, case, ranks, accumulate):
    reason = get_rejection_reason(case, kind, ranks, accumulate)
    if reason:
        assert_rejected(request, kind, case, ranks, accumulate, reason)
    else:
        assert_conforms(request, kind, case, ranks, accumulate)


def averaging_with_batch_norm(scenario):
    stochastic_weight_averaging(scenario)
    scenario.network.insert(1, nn.BatchNorm1d(6))


@pytest.mark.parametrize("accumulate", [1, 2])
def test_stochastic_weight_averaging_updates_batch_norms(request, accumulate):
    assert_conforms(request, "seq2seq", averaging_with_batch_norm, 1, accumulate)


def two_averages(scenario):
    weight_averaging(scenario)
    scenario.options["update"] = UpdateConfig(average_decay=0.9)


def test_two_weight_averages_are_rejected(request):
    assert_rejected(request, "seq2seq", two_averages, 1, 1, "cannot be combined with average_decay")
