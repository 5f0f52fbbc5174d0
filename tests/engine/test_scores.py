"""Tests for a task's metrics and throughput amounts."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, default_collate
from torchmetrics import MaxMetric, MeanAbsoluteError, MeanSquaredError, MetricCollection

from lt_tts import UserError
from lt_tts.engine import Checkpoints, EvaluationLoader
from tests.engine.toys import (
    ADAM,
    Recorder,
    Regression,
    Tokens,
    assert_identical,
    examples,
    fit,
    make_trainer,
    mlp,
    weights,
)


class TaskWithMetrics(Regression):
    def scores(self, batch):
        for metric in self.score_metrics.values():
            metric.update(self.network(batch["x"]), batch["y"])


def build_task(**metrics):
    torch.manual_seed(0)
    task = TaskWithMetrics(mlp(3, 4, nn.Dropout(0.5)), ADAM, seed=0).double()
    task.score_metrics.update(metrics or {"rmse": MeanSquaredError(squared=False)})
    return task


def compute_errors(task, data):
    batch = default_collate(data)
    return (task.eval().network(batch["x"]) - batch["y"]).detach()


def validate_twice(count):
    """Validate on other examples first, to check the reset, and return the second RMSE."""
    task = build_task()
    trainer = make_trainer()
    for data in (examples(20)[10:], examples(count)):
        [results] = trainer.validate(
            task, EvaluationLoader(data, trainer, batch_size=2), verbose=False
        )
    return results["val/rmse"]


@pytest.mark.parametrize("count", [1, 7])
def test_metric_covers_one_validation_on_all_ranks(count, two_ranks):
    expected = compute_errors(build_task(), examples(count)).square().mean().sqrt().item()
    results = [validate_twice(count), *two_ranks.run(validate_twice, count)]
    assert results == pytest.approx([expected] * 3)


def test_metric_collection_logs_each_member():
    task = build_task(
        both=MetricCollection({"mae": MeanAbsoluteError(), "mse": MeanSquaredError()})
    )
    [results] = make_trainer().validate(task, DataLoader(examples(3), 3))
    assert results["val/mae"] == pytest.approx(results["val/l1"])
    assert results["val/mse"] == pytest.approx(results["val/l2"])


def test_scoring_training_batches_precedes_update_and_does_not_affect_it():
    with_scores = build_task()
    without_scores = build_task()
    logger = Recorder()
    data = examples(8)
    with_scores.score_every_n_steps = 2
    options = {"accumulate_grad_batches": 2, "log_every_n_steps": 1}
    fit(with_scores, data, max_steps=5, logger=logger, **options)
    fit(without_scores, data, max_steps=5, **options)
    assert_identical(weights(with_scores), weights(without_scores))
    before_step_4 = build_task()
    fit(before_step_4, data, max_steps=3, **options)
    series = logger.series("train/rmse")
    assert list(series) == [2, 4]
    assert series[4] == pytest.approx(
        compute_errors(before_step_4, data).square().mean().sqrt().item()
    )


def test_latest_checkpoint_wins_a_tie(tmp_path):
    task = build_task(same=MaxMetric())
    loader = DataLoader(examples(4), 4)
    task.scores = lambda _: task.score_metrics["same"].update(1.0)
    checkpoints = Checkpoints(tmp_path, monitor="val/same", mode="min", keep_last=1)
    fit(task, examples(4), validation=loader, max_steps=3, callbacks=[checkpoints])
    assert [path.name[:13] for path in tmp_path.glob("*.ckpt")] == ["step-00000003"]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"l1": MeanAbsoluteError()}, "also the name of another loss"),
        ({"per_output": MeanSquaredError(num_outputs=4)}, "gives 4 values"),
        ({"idle": MaxMetric()}, "never updated"),
    ],
)
def test_metric_that_cannot_be_logged_raises(metrics, message):
    task = build_task(**metrics)
    if "idle" in metrics:
        task.scores = lambda _: None
    with pytest.raises(UserError, match=message):
        make_trainer().validate(task, DataLoader(examples(3), 3))


class TaskWithThroughput(Tokens):
    """A task that reports its tokens, and from step 2 on also `late` on the last rank only."""

    def throughput(self, batch):
        amounts = {"tokens": batch["mask"].sum()}
        if self.global_rank == self.trainer.world_size - 1 and self.global_step > 0:
            amounts["late"] = 3.0
        return amounts


def record_amounts(batch_size):
    """Train, and return the logged throughput amounts by name and step."""
    logger = Recorder()
    module = TaskWithThroughput(mlp(3, 4)).double()
    options = {"logger": logger, "log_every_n_steps": 1, "accumulate_grad_batches": 2}
    fit(module, examples(8), batch_size=batch_size, max_steps=3, **options)
    seconds = logger.series("time/step_seconds")
    amounts = {}
    for name in ("tokens", "late"):
        for step, rate in logger.series(f"time/{name}_per_second").items():
            amounts[name, step] = rate * seconds[step]
    return amounts


def test_throughput_is_summed_over_ranks_including_late_names(two_ranks):
    tokens = sum(float(example["mask"].sum()) for example in examples(8))
    expected = {("tokens", step): tokens for step in (1, 2, 3)} | {("late", 2): 6, ("late", 3): 6}
    assert record_amounts(4) == pytest.approx(expected)
    assert two_ranks.run(record_amounts, 2)[0] == pytest.approx(expected)
