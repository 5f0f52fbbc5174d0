import numpy as np
import pytest

from lt_tts.engine.loaders import BucketSampler

LENGTHS = np.random.default_rng(0).integers(20, 900, 503)


def epochs(order):
    return [order.sample_epoch(np.random.default_rng(seed)) for seed in range(3)]


@pytest.mark.parametrize("batches", [1, 3, 8])
@pytest.mark.parametrize("budget", [None, 100, 2500])
def test_every_epoch_covers_the_corpus_in_equal_batches_within_the_budget(batches, budget):
    order = BucketSampler(LENGTHS, 12, batches, budget)
    for steps in epochs(order):
        assert len(steps) == order.steps_per_epoch
        assert set(np.concatenate(steps)) == set(range(503))
        assert sum(map(len, steps)) < 503 + 12 * batches
        for batch in (batch for step in steps for batch in step.reshape(batches, -1)):
            assert 1 <= len(batch) <= 12
            assert len(batch) == 1 or len(batch) * LENGTHS[batch].max() <= (budget or np.inf)


def test_batches_are_of_similar_length_yet_differ_between_epochs():
    first, second, _ = epochs(BucketSampler(LENGTHS, 64, 1, 4000))
    padded = [len(step) * LENGTHS[step].max() for step in first]
    assert sum(LENGTHS[step].sum() for step in first) > 0.9 * sum(padded)
    assert np.median(padded) > 0.8 * 4000
    assert len({frozenset(s) for s in first} & {frozenset(s) for s in second}) < len(first) / 4
    assert abs(np.corrcoef(range(len(first)), [LENGTHS[s].max() for s in first])[0, 1]) < 0.4


def test_a_step_is_the_same_however_it_is_divided():
    whole, divided = (epochs(BucketSampler(LENGTHS, size, 12 // size, None)) for size in (12, 3))
    np.testing.assert_array_equal(whole, divided)
