"""Tests for the draws of a weighted mixture, and for the samplers' memory."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from lt_tts.engine import Corpora
from lt_tts.engine.samplers import BucketSampler, ShuffledSampler, WeightedSampler


def make_mixture(sizes, rng):
    """Return corpora of the given sizes, in which each has longer examples than the one before."""
    indices = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    lengths = rng.integers(20, 400, len(indices)) * (1 + indices)
    return Corpora([f"c{index}" for index in range(len(sizes))], indices), lengths


def measure_spread(counts, examples):
    """Return how many more times the most drawn of `examples` was drawn than the least."""
    return np.ptp([counts[example] for example in examples.tolist()])


@pytest.mark.parametrize("seed", range(24))
def test_weighted_draws_match_brute_force_counts(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, [300, 40, 8][: 2 + seed % 2])
    weights = rng.uniform(0.5, 4, len(sizes)).tolist()
    corpora, lengths = make_mixture(sizes, rng)
    batches = int(rng.integers(1, 5))
    budget = [None, 900, 2500][seed % 3]
    sampler = WeightedSampler(corpora, weights, lengths, 6, batches, budget)

    counts = Counter()
    for epoch in range(9):
        steps = list(sampler.sample_epoch(seed, epoch).steps())
        assert len(steps) == sampler.steps_per_epoch
        for step in steps:
            for batch in step.reshape(batches, -1):
                assert 1 <= len(batch) <= 6
                assert len(batch) == 1 or len(batch) * lengths[batch].max() <= (budget or np.inf)
        drawn = np.concatenate(steps).tolist()
        assert sum(sizes) <= len(drawn) < sum(sizes) + 6 * batches
        counts.update(drawn)
        by_corpus = Counter(corpora.indices[example] for example in drawn)
        for corpus, weight in enumerate(weights):
            assert abs(by_corpus[corpus] - len(drawn) * weight / sum(weights)) < 1
            assert measure_spread(counts, corpora.find_examples(corpus)) <= 1


def test_without_lengths_no_example_repeats_before_its_corpus_is_used_up():
    corpora, _ = make_mixture([101, 7], np.random.default_rng(0))
    sampler = WeightedSampler(corpora, [1, 3], None, 4, 2, None)
    counts = Counter()
    for epoch in range(9):
        for step in sampler.sample_epoch(0, epoch).steps():
            assert 1 <= np.count_nonzero(corpora.indices[step] == 0) <= 3
            for example in step.tolist():
                counts[example] += 1
                corpus = corpora.indices[example]
                assert measure_spread(counts, corpora.find_examples(corpus)) <= 1


def test_weighted_steps_have_similar_lengths_and_keep_the_shares_within_an_epoch():
    corpora, lengths = make_mixture([20_000, 500], np.random.default_rng(0))
    steps = list(WeightedSampler(corpora, [3, 1], lengths, 64, 1, 6000).sample_epoch(0, 3).steps())
    padded = [len(step) * lengths[step].max() for step in steps]
    assert sum(lengths[step].sum() for step in steps) > 0.9 * sum(padded)
    assert np.median(padded) > 0.8 * 6000
    for quarter in np.array_split(np.concatenate(steps), 4):
        assert corpora.indices[quarter].mean() == pytest.approx(0.25, abs=0.03)


def test_weighted_steps_depend_on_the_seed_but_not_on_how_a_step_is_divided():
    corpora, lengths = make_mixture([90, 11], np.random.default_rng(0))

    def draw(seed, batch_size, batches):
        sampler = WeightedSampler(corpora, [3, 1], lengths, batch_size, batches, None)
        return np.concatenate(list(sampler.sample_epoch(seed, 2).steps())).tolist()

    assert draw(0, 12, 1) == draw(0, 3, 4)
    assert draw(0, 12, 1) != draw(1, 12, 1)


def test_a_tiny_weight_is_still_drawn():
    corpora, _ = make_mixture([30, 30], np.random.default_rng(0))
    assert WeightedSampler(corpora, [1, 1e-9], None, 4, 1, None).draws == [59, 1]


@pytest.mark.parametrize("kind", ["shuffled", "bucket", "weighted"])
def test_an_epoch_takes_under_50_bytes_an_example(kind):
    corpora, lengths = make_mixture([99_000, 1000], np.random.default_rng(0))
    build = {
        "shuffled": lambda: ShuffledSampler(len(lengths), 1),
        "bucket": lambda: BucketSampler(lengths, 1, 1, 4000),
        "weighted": lambda: WeightedSampler(corpora, [99, 1], lengths, 1, 1, 4000),
    }[kind]
    tracemalloc.start()
    try:
        next(build().sample_epoch(0, 7).steps(90_000))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50 * len(lengths)
