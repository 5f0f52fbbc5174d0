"""Tests for training on a weighted mixture, validating each corpus, and bad samples."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import Subset
from torchmetrics import SpearmanCorrCoef

from lt_tts import UserError
from lt_tts.engine import BadSampleError, Checkpoints, Corpora, EvaluationLoader, StepLoader
from tests.engine.toys import (
    ADAM,
    IdRecorder,
    JitteredDataset,
    Recorder,
    Tokens,
    assert_identical,
    build,
    make_trainer,
    mlp,
    weights,
)

pytestmark = pytest.mark.filterwarnings("ignore:Metric `SpearmanCorrcoef` will save")

# The first 30 examples are of one corpus, and the last 10 of another.
CORPORA = Corpora(["big", "small"], [0] * 30 + [1] * 10)
LENGTHS = [100, 200] * 20


class DamagedDataset(JitteredDataset):
    """A dataset in which the examples at the indices `bad` cannot be read."""

    def __init__(self, count, bad=()):
        super().__init__(count)
        self.bad = set(bad)

    def __getitem__(self, index):
        if index in self.bad:
            raise BadSampleError(f"shard.tar/u{index}: it is not audio.")
        return super().__getitem__(index)


def train(bad=(), steps=10, folder=None, resume=None, accumulation=1, **settings):
    """Train on the mixture, and return the indices of the examples, the logger and the weights."""
    ids = IdRecorder()
    logger = Recorder()
    trainer = make_trainer(
        max_steps=steps,
        callbacks=[ids, Checkpoints(folder)] if folder else [ids],
        logger=logger,
        log_every_n_steps=1,
        accumulate_grad_batches=accumulation,
    )
    settings = {"batch_size": 4, "corpora": CORPORA, "lengths": LENGTHS} | settings
    module = build("tokens", dtype=torch.float32)
    loader = StepLoader(DamagedDataset(40, bad), trainer, **settings)
    trainer.fit(module, loader, ckpt_path=resume)
    return [int(name[1:]) for name in ids.seen], logger, weights(module)


def test_weights_set_the_shares_and_are_logged(caplog):
    caplog.set_level("INFO")
    seen, _, _ = train(steps=30, weights=[1, 3])
    assert Counter(seen) == dict.fromkeys(range(30), 1) | dict.fromkeys(range(30, 40), 9)
    assert ["small", "10", "75.0%", "3.00"] in [line.split() for line in caplog.text.splitlines()]


@pytest.mark.parametrize(
    ("values", "message"), [([1], "1 weights for 2"), ([1, 0], "small must be a positive")]
)
def test_invalid_weights_raise(values, message):
    with pytest.raises(UserError, match=message):
        train(weights=values)


def test_bad_sample_is_replaced_by_one_of_its_corpus_and_length(caplog):
    intact, logger, _ = train(steps=20)
    assert not logger.series("data/bad_samples")
    damaged, logger, _ = train(bad=[4, 33], steps=20)
    replaced = [(old, new) for old, new in zip(intact, damaged, strict=True) if old != new]
    assert sorted(old for old, _ in replaced) == [4, 4, 33, 33]
    for old, new in replaced:
        assert (CORPORA.indices[new], LENGTHS[new]) == (CORPORA.indices[old], LENGTHS[old])
    assert logger.series("data/bad_samples")[20] == 2
    assert caplog.text.count("big: shard.tar/u4:") == caplog.text.count("shard.tar/u33:") == 1


@pytest.mark.slow
def test_mixture_with_bad_samples_resumes_exactly_with_other_workers(tmp_path, caplog):
    settings = {"bad": [4, 9, 33], "weights": [2, 1], "max_padded_length": 400, "accumulation": 2}
    seen, logger, expected = train(steps=20, **settings)
    caplog.clear()
    first, _, _ = train(steps=11, folder=tmp_path, **settings)
    (checkpoint,) = tmp_path.glob("*.ckpt")
    second, resumed_logger, actual = train(steps=20, resume=checkpoint, num_workers=2, **settings)
    assert first + second == seen
    assert_identical(actual, expected)
    counts = logger.series("data/bad_samples")
    assert resumed_logger.series("data/bad_samples") == {
        step: counts[step] for step in range(12, 21)
    }
    assert caplog.text.count("it is not audio") == 3


def test_too_many_bad_samples_stop_the_run_after_saving(tmp_path):
    message = "2 of the 10 examples in small cannot be read.*10%"
    with pytest.raises(UserError, match=message):
        train(bad=[31, 32], folder=tmp_path)
    (checkpoint,) = tmp_path.glob("*.ckpt")
    with pytest.raises(UserError, match=message):
        train(bad=[31, 32], resume=checkpoint)

    expected = train(bad=[31, 32], steps=12, max_left_out=0.2)[2]
    actual = train(bad=[31, 32], steps=12, resume=checkpoint, max_left_out=0.2)[2]
    assert_identical(actual, expected)
    # Once a sample is restored, the same command continues.
    _, logger, _ = train(bad=[31], steps=12, resume=checkpoint)
    assert logger.series("data/bad_samples")[12] == 1


def test_corpus_without_a_readable_example_raises():
    with pytest.raises(UserError, match="No other example of its corpus"):
        train(bad=range(30, 40), max_left_out=1)


def train_on_ranks(batch_size, bad):
    try:
        seen, logger, _ = train(bad, steps=15, batch_size=batch_size, weights=[1, 1])
    except UserError as error:
        return str(error)
    return seen, logger.series("data/bad_samples")


@pytest.mark.slow
def test_ranks_share_the_draws_and_the_bad_samples(two_ranks):
    seen, counts = train_on_ranks(4, [4, 33])
    (first, first_counts), (second, _) = two_ranks.run(train_on_ranks, 2, [4, 33])
    interleaved = np.hstack([np.reshape(first, (-1, 2)), np.reshape(second, (-1, 2))])
    assert interleaved.flatten().tolist() == seen
    assert first_counts == counts
    assert two_ranks.run(train_on_ranks, 2, [31, 32]) == [train_on_ranks(4, [31, 32])] * 2


class ScoredTokens(Tokens):
    """A task with a random score, and a metric that is not a mean over the examples."""

    def __init__(self):
        torch.manual_seed(0)
        super().__init__(mlp(3, 4), optimizer=ADAM, seed=0)
        self.score_metrics["rank"] = SpearmanCorrCoef()

    def scores(self, batch):
        self.score_metrics["rank"].update(self.network(batch["x"]).flatten(), batch["y"].flatten())
        return {"noise": torch.rand(len(batch["x"]))}


def evaluate(dataset, corpora=None, stage="validate"):
    trainer = make_trainer()
    loader = EvaluationLoader(dataset, trainer, batch_size=2, corpora=corpora)
    return getattr(trainer, stage)(ScoredTokens(), loader, verbose=False)[0]


def compare_with_each_corpus_alone(stage, prefix):
    dataset = JitteredDataset(9)
    corpora = Corpora(["a", "b", "empty", "single"], [0, 1, 0, 0, 3, 1, 1, 0, 0])
    expected = evaluate(dataset, stage=stage)
    for corpus in (0, 1, 3):
        alone = evaluate(Subset(dataset, corpora.find_examples(corpus)), stage=stage)
        for name, value in alone.items():
            expected[name.replace(prefix, f"{prefix}{corpora.names[corpus]}/")] = value
    return evaluate(dataset, corpora, stage), expected


@pytest.mark.parametrize(("stage", "prefix"), [("validate", "val/"), ("test", "test/")])
def test_each_corpus_scores_as_it_would_alone(stage, prefix):
    actual, expected = compare_with_each_corpus_alone(stage, prefix)
    assert f"{prefix}single/rank" in actual
    assert actual == expected


def test_each_corpus_scores_as_it_would_alone_when_a_rank_has_none_of_it(two_ranks):
    for actual, expected in two_ranks.run(compare_with_each_corpus_alone, "validate", "val/"):
        assert actual == expected


@pytest.mark.parametrize(("monitor", "mode"), [("val/small/loss", "min"), ("val/big/rank", "max")])
def test_checkpoints_are_ranked_by_a_corpus(tmp_path, monitor, mode):
    checkpoints = Checkpoints(tmp_path, monitor=monitor)
    logger = Recorder()
    trainer = make_trainer(
        max_epochs=3, callbacks=[checkpoints], logger=logger, num_sanity_val_steps=1
    )
    dataset = JitteredDataset(40)
    validation = EvaluationLoader(dataset, trainer, batch_size=20, corpora=CORPORA)
    trainer.fit(ScoredTokens(), StepLoader(dataset, trainer, batch_size=20), validation)
    best = {"min": min, "max": max}[mode](logger.series(monitor).values())
    assert (checkpoints.mode, checkpoints.best_score) == (mode, best)


def test_evaluation_skips_bad_samples(caplog):
    # Each example's seed is its position, so the last ones can go without changing the others.
    metrics = evaluate(DamagedDataset(9, bad=[7, 8]), Corpora(["a", "b"], [0] * 8 + [1]))
    expected = evaluate(JitteredDataset(7))
    assert metrics["val/loss"] == metrics["val/a/loss"] == expected["val/loss"]
    assert "val/b/loss" not in metrics
    assert metrics["data/bad_val_samples"] == 2
    assert caplog.text.count("a: shard.tar/u7:") == 1
    with pytest.raises(UserError, match="cannot read any of its 2 examples"):
        evaluate(DamagedDataset(2, bad=[0, 1]))
