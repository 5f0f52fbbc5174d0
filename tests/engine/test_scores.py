import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, default_collate
from torchmetrics import MaxMetric, MeanAbsoluteError, MeanSquaredError, MetricCollection

from lt_tts import UserError
from lt_tts.engine import Checkpoints, EvaluationLoader
from tests.engine import toys


class Scored(toys.Regression):
    def scores(self, batch):
        for metric in self.score_metrics.values():
            metric.update(self.network(batch["x"]), batch["y"])


def scored(**metrics):
    torch.manual_seed(0)
    task = Scored(toys.mlp(3, 4, nn.Dropout(0.5)), toys.ADAM, seed=0).double()
    task.score_metrics.update(metrics or {"rmse": MeanSquaredError(squared=False)})
    return task


def errors(task, data):
    batch = default_collate(data)
    return (task.eval().network(batch["x"]) - batch["y"]).detach()


def validated_twice(count):
    task, trainer = scored(), toys.make_trainer()
    for data in (toys.examples(20)[10:], toys.examples(count)):
        [figures] = trainer.validate(
            task, EvaluationLoader(data, trainer, batch_size=2), verbose=False
        )
    return figures["val/rmse"]


@pytest.mark.parametrize("count", [1, 7])
def test_a_metric_covers_one_whole_validation_on_any_number_of_ranks(count, two_ranks):
    expected = errors(scored(), toys.examples(count)).square().mean().sqrt().item()
    figures = [validated_twice(count), *two_ranks.run(validated_twice, count)]
    assert figures == pytest.approx([expected] * 3)


def test_a_collection_gives_each_of_its_figures():
    task = scored(both=MetricCollection({"mae": MeanAbsoluteError(), "mse": MeanSquaredError()}))
    [figures] = toys.make_trainer().validate(task, DataLoader(toys.examples(3), 3))
    assert figures["val/mae"] == pytest.approx(figures["val/l1"])
    assert figures["val/mse"] == pytest.approx(figures["val/l2"])


def test_training_batches_are_scored_before_their_step_and_training_is_unchanged():
    watched, alone, recorder, data = scored(), scored(), toys.Recorder(), toys.examples(8)
    watched.score_every_n_steps = 2
    options = {"accumulate_grad_batches": 2, "log_every_n_steps": 1}
    toys.fit(watched, data, max_steps=5, logger=recorder, **options)
    toys.fit(alone, data, max_steps=5, **options)
    toys.assert_identical(toys.weights(watched), toys.weights(alone))
    earlier = scored()
    toys.fit(earlier, data, max_steps=3, **options)
    series = recorder.series("train/rmse")
    assert list(series) == [2, 4]
    assert series[4] == pytest.approx(errors(earlier, data).square().mean().sqrt().item())


def test_of_equal_scores_the_latest_is_the_best(tmp_path):
    task, loader = scored(same=MaxMetric()), DataLoader(toys.examples(4), 4)
    task.scores = lambda _: task.score_metrics["same"].update(1.0)
    saving = Checkpoints(tmp_path, monitor="val/same", mode="min", keep_last=1)
    toys.fit(task, toys.examples(4), validation=loader, max_steps=3, callbacks=[saving])
    assert [path.name[:13] for path in tmp_path.glob("*.ckpt")] == ["step-00000003"]


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        ({"l1": MeanAbsoluteError()}, "also the name of another loss"),
        ({"each": MeanSquaredError(num_outputs=4)}, "gives 4 values"),
        ({"idle": MaxMetric()}, "never updated"),
    ],
)
def test_a_metric_that_cannot_be_logged_is_refused(metrics, words):
    task = scored(**metrics)
    if "idle" in metrics:
        task.scores = lambda _: None
    with pytest.raises(UserError, match=words):
        toys.make_trainer().validate(task, DataLoader(toys.examples(3), 3))
