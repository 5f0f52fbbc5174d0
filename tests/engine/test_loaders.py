"""Tests for the order in which the training loaders read their examples."""

from collections import Counter

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from torch.utils.data import DataLoader

from lt_tts.engine.samplers import BucketSampler
from tests.engine.toys import IdRecorder, JitteredDataset, build, examples, fit, make_trainer

LENGTHS = np.random.default_rng(0).integers(20, 900, 503)


def test_each_epoch_has_all_examples_in_a_new_order():
    ids = IdRecorder()
    fit(build("tokens"), examples(10), max_epochs=2, callbacks=[ids])
    first = ids.seen[:12]
    second = ids.seen[12:]
    assert len(second) == 12
    assert set(first) == set(second) == {f"u{index}" for index in range(10)}
    assert first != second


def test_dataset_smaller_than_batch_repeats_with_new_crops():
    class InputRecorder(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            assert sorted(Counter(batch["id"]).values()) == [2, 3, 3]
            seen.extend(batch["x"][:, 0].tolist())

    seen = []
    fit(
        build("tokens", dtype=torch.float32),
        JitteredDataset(3),
        batch_size=8,
        max_steps=3,
        callbacks=[InputRecorder()],
    )
    assert len(set(seen)) == 24


def test_validation_seed_does_not_affect_dataloader_shuffle():
    class OrderRecorder(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            orders.add(tuple(batch["id"]))

    orders = set()
    loader = DataLoader(examples(12), batch_size=12, shuffle=True)
    make_trainer(max_epochs=4, callbacks=[OrderRecorder()]).fit(
        build("tokens"), loader, DataLoader(examples(2))
    )
    assert len(orders) == 4


def sample_three_epochs(sampler):
    return [list(sampler.sample_epoch(0, epoch).steps()) for epoch in range(3)]


@pytest.mark.parametrize("batches", [1, 3, 8])
@pytest.mark.parametrize("budget", [None, 100, 2500])
def test_bucket_sampler_covers_dataset_within_length_budget(batches, budget):
    sampler = BucketSampler(LENGTHS, 12, batches, budget)
    for steps in sample_three_epochs(sampler):
        assert len(steps) == sampler.steps_per_epoch
        assert set(np.concatenate(steps)) == set(range(503))
        assert sum(map(len, steps)) < 503 + 12 * batches
        for step in steps:
            for batch in step.reshape(batches, -1):
                assert 1 <= len(batch) <= 12
                assert len(batch) == 1 or len(batch) * LENGTHS[batch].max() <= (budget or np.inf)


def test_bucket_sampler_groups_by_length_and_shuffles():
    first, second, _ = sample_three_epochs(BucketSampler(LENGTHS, 64, 1, 4000))
    padded = [len(step) * LENGTHS[step].max() for step in first]
    assert sum(LENGTHS[step].sum() for step in first) > 0.9 * sum(padded)
    assert np.median(padded) > 0.8 * 4000
    repeated_batches = set(map(frozenset, first)) & set(map(frozenset, second))
    assert len(repeated_batches) < len(first) / 4
    # The steps are shuffled, so their lengths do not correlate with their positions.
    max_lengths = [LENGTHS[step].max() for step in first]
    assert abs(np.corrcoef(range(len(first)), max_lengths)[0, 1]) < 0.4


def test_bucket_sampler_steps_do_not_depend_on_batches_per_step():
    whole = sample_three_epochs(BucketSampler(LENGTHS, 12, 1, None))
    divided = sample_three_epochs(BucketSampler(LENGTHS, 3, 4, None))
    np.testing.assert_array_equal(whole, divided)
