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


def labelled(count, tokens=None):
    chance = torch.Generator().manual_seed(1)
    shape = (count, tokens) if tokens else (count,)
    labels = torch.randint(3, shape, generator=chance)
    inputs = torch.randn(*shape, 4, generator=chance).double() + nn.functional.one_hot(labels, 4)
    if tokens:
        labels[torch.rand(shape, generator=chance) < 0.4] = -100
        labels[:2] = -100
    return list(zip(inputs, labels, strict=True))


def classifier(**options):
    network = nn.Linear(4, 4).double()
    network.load_state_dict({"weight": torch.eye(4), "bias": torch.tensor([0.3, 0, 0, -20])})
    return ClassifierTask(network, CLASSES, SGD, seed=0, **options)


def counted(task, data):
    inputs, labels = map(torch.stack, zip(*data, strict=True))
    return task.network(inputs)[labels >= 0].detach(), labels[labels >= 0]


def run_test(tokens):
    task, trainer = classifier(metrics={"f1": MulticlassF1Score(4)}), make_trainer()
    loader = EvaluationLoader(labelled(41, tokens), trainer, batch_size=2)
    [figures] = trainer.test(task, loader, verbose=False)
    return figures, task.report.rows


@pytest.mark.parametrize("tokens", [None, 5])
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_figures_and_the_report_are_scikit_learns(tokens, ranks, two_ranks):
    results = two_ranks.run(run_test, tokens) if ranks == 2 else [run_test(tokens)]
    logits, labels = counted(classifier(), labelled(41, tokens))
    columns = sklearn.precision_recall_fscore_support(labels, logits.argmax(-1))
    loss = sklearn.log_loss(labels, logits.softmax(-1), labels=range(4))
    for figures, rows in results:
        assert figures["test/loss"] == pytest.approx(loss)
        assert figures["test/f1"] == pytest.approx(columns[2].mean()) == rows[-1][3]
        assert [row[0] for row in rows] == ["ant", "bee", "cat", "(mean of classes)"]
        for row, expected in zip(rows[:-1], zip(*columns, strict=True), strict=True):
            assert row[1:] == pytest.approx(expected)


def test_accuracy_is_the_default_and_the_test_writes_its_table_and_picture():
    task, data = classifier(), labelled(30)
    [figures] = make_trainer().test(task, DataLoader(data, 7), verbose=False)
    logits, labels = counted(task, data)
    accuracy = sklearn.accuracy_score(labels, logits.argmax(-1))
    assert figures["test/accuracy"] == pytest.approx(accuracy)
    with Path("test/classes.csv").open() as file:
        assert sum(int(row["examples"]) for row in list(csv.DictReader(file))[:-1]) == 30
    assert Path("test/confusion.png").read_bytes().startswith(b"\x89PNG")


def test_a_metric_of_probabilities_sees_the_whole_split():
    task, data = classifier(metrics={"auc": MulticlassAUROC(4, average="weighted")}), labelled(30)
    with pytest.warns(UserWarning, match="No positive samples"):
        [figures] = make_trainer().validate(task, DataLoader(data, 4), verbose=False)
    logits, labels = counted(task, data)
    chances = logits[:, :3].softmax(-1)
    expected = sklearn.roc_auc_score(labels, chances, multi_class="ovr", average="weighted")
    assert figures["val/auc"] == pytest.approx(expected)


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(label_smoothing=0.1), nn.MultiMarginLoss()])
def test_accumulated_token_steps_are_a_plain_loops_on_the_counted_tokens(loss):
    data, task, plain = labelled(8, tokens=5), classifier(loss=loss), classifier()
    fit(task, data, batch_size=2, accumulate_grad_batches=4, max_steps=3)
    inputs, labels = map(torch.stack, zip(*data, strict=True))
    optimizer = SGD(plain.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        loss(plain.network(inputs)[labels >= 0], labels[labels >= 0]).backward()
        optimizer.step()
    assert_close(weights(task), weights(plain))


def test_predict_gives_probabilities():
    task, data = classifier(), labelled(5)
    chances = torch.cat(make_trainer().predict(task, DataLoader(data, 2)))
    assert_close(chances, counted(task, data)[0].softmax(-1))


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ((torch.ones(4).double(), 4), "A label is 4. Labels go from 0 to 3"),
        ((torch.ones(4).double(), 1.0), "Give whole numbers as labels"),
        ((torch.ones(3, 4).double(), 1), "classes as a last axis"),
        ({"input": torch.ones(4).double(), "label": 1}, "holds input, label, and no 'labels'"),
    ],
)
def test_labels_that_do_not_fit_are_explained(example, words):
    task = classifier()
    task.network.register_forward_pre_hook(
        lambda _, a, k: (a or (k["input"],), {}), with_kwargs=True
    )
    with pytest.raises(UserError, match=words):
        fit(task, [example] * 4, max_steps=1)
