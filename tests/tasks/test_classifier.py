"""`ClassifierTask` on toy data, compared with scikit-learn and with a reference training loop."""

import csv
from pathlib import Path

import pytest
import torch
from sklearn import metrics as sklearn
from torch import nn
from torch.utils.data import DataLoader
from torchmetrics.classification import MulticlassAUROC, MulticlassF1Score

from lt_tts import ClassifierTask, UserError
from lt_tts.engine import EvaluationLoader
from tests.engine.toys import SGD, assert_close, fit, make_trainer, weights

CLASSES = ["ant", "bee", "cat", "never"]


def make_examples(count, tokens=None):
    """Return (input, label) pairs. With `tokens`, some labels and two examples are ignored."""
    generator = torch.Generator().manual_seed(1)
    shape = (count, tokens) if tokens else (count,)
    labels = torch.randint(3, shape, generator=generator)
    inputs = torch.randn(*shape, 4, generator=generator).double() + nn.functional.one_hot(labels, 4)
    if tokens:
        labels[torch.rand(shape, generator=generator) < 0.4] = -100
        labels[:2] = -100
    return list(zip(inputs, labels, strict=True))


def classifier(**options):
    """Return a linear classifier that never predicts the last class."""
    network = nn.Linear(4, 4).double()
    network.load_state_dict({"weight": torch.eye(4), "bias": torch.tensor([0.3, 0, 0, -20])})
    return ClassifierTask(network, CLASSES, SGD, seed=0, **options)


def compute_logits(task, data):
    """Return the logits and the labels of everything in `data` that is not ignored."""
    inputs, labels = map(torch.stack, zip(*data, strict=True))
    return task.network(inputs)[labels >= 0].detach(), labels[labels >= 0]


def run_test(tokens):
    task = classifier(metrics={"f1": MulticlassF1Score(4)})
    trainer = make_trainer()
    loader = EvaluationLoader(make_examples(41, tokens), trainer, batch_size=2)
    [results] = trainer.test(task, loader, verbose=False)
    return results, task.report.rows


@pytest.mark.parametrize("tokens", [None, 5])
@pytest.mark.parametrize("ranks", [1, 2])
def test_metrics_and_report_match_scikit_learn(tokens, ranks, two_ranks):
    outputs = two_ranks.run(run_test, tokens) if ranks == 2 else [run_test(tokens)]
    logits, labels = compute_logits(classifier(), make_examples(41, tokens))
    columns = sklearn.precision_recall_fscore_support(labels, logits.argmax(-1))
    loss = sklearn.log_loss(labels, logits.softmax(-1), labels=range(4))
    for results, rows in outputs:
        assert results["test/loss"] == pytest.approx(loss)
        assert results["test/f1"] == pytest.approx(columns[2].mean()) == rows[-1][3]
        assert [row[0] for row in rows] == ["ant", "bee", "cat", "(mean of classes)"]
        for row, expected in zip(rows[:-1], zip(*columns, strict=True), strict=True):
            assert row[1:] == pytest.approx(expected)


def test_default_metric_is_accuracy_and_test_writes_its_report():
    task = classifier()
    data = make_examples(30)
    [results] = make_trainer().test(task, DataLoader(data, 7), verbose=False)
    logits, labels = compute_logits(task, data)
    accuracy = sklearn.accuracy_score(labels, logits.argmax(-1))
    assert results["test/accuracy"] == pytest.approx(accuracy)
    with Path("test/classes.csv").open() as file:
        assert sum(int(row["examples"]) for row in list(csv.DictReader(file))[:-1]) == 30
    assert Path("test/confusion.png").read_bytes().startswith(b"\x89PNG")


def test_probability_metric_sees_the_whole_split():
    task = classifier(metrics={"auc": MulticlassAUROC(4, average="weighted")})
    data = make_examples(30)
    with pytest.warns(UserWarning, match="No positive samples"):
        [results] = make_trainer().validate(task, DataLoader(data, 4), verbose=False)
    logits, labels = compute_logits(task, data)
    probabilities = logits[:, :3].softmax(-1)
    expected = sklearn.roc_auc_score(labels, probabilities, multi_class="ovr", average="weighted")
    assert results["val/auc"] == pytest.approx(expected)


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(label_smoothing=0.1), nn.MultiMarginLoss()])
def test_accumulated_token_steps_match_a_plain_loop(loss):
    data = make_examples(8, tokens=5)
    task = classifier(loss=loss)
    reference = classifier()
    fit(task, data, batch_size=2, accumulate_grad_batches=4, max_steps=3)
    inputs, labels = map(torch.stack, zip(*data, strict=True))
    optimizer = SGD(reference.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        loss(reference.network(inputs)[labels >= 0], labels[labels >= 0]).backward()
        optimizer.step()
    assert_close(weights(task), weights(reference))


def test_predict_returns_probabilities():
    task = classifier()
    data = make_examples(5)
    probabilities = torch.cat(make_trainer().predict(task, DataLoader(data, 2)))
    assert_close(probabilities, compute_logits(task, data)[0].softmax(-1))


@pytest.mark.parametrize(
    ("example", "message"),
    [
        ((torch.ones(4).double(), 4), "A label is 4. Labels go from 0 to 3"),
        ((torch.ones(4).double(), 1.0), "Give whole numbers as labels"),
        ((torch.ones(3, 4).double(), 1), "classes as a last axis"),
        ({"input": torch.ones(4).double(), "label": 1}, "holds input, label, and no 'labels'"),
    ],
)
def test_unusable_labels_are_explained(example, message):
    task = classifier()
    task.network.register_forward_pre_hook(
        lambda _, args, kwargs: (args or (kwargs["input"],), {}), with_kwargs=True
    )
    with pytest.raises(UserError, match=message):
        fit(task, [example] * 4, max_steps=1)
