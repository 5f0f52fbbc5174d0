"""Tests for the Fréchet and kernel distances between sets of vectors."""

from itertools import permutations

import numpy as np
import pytest
import scipy.linalg
import torch

from lt_tts.metrics.wav2vec import frechet_distance, kernel_distance


def test_frechet_distance_matches_textbook_formula():
    x = torch.randn(200, 6) @ torch.randn(6, 6)
    y = torch.randn(150, 6) * 2 + 0.5
    x_cov = np.cov(x.T)
    y_cov = np.cov(y.T)
    mean_term = float((x.mean(0) - y.mean(0)).square().sum())
    expected = mean_term + np.trace(x_cov + y_cov - 2 * scipy.linalg.sqrtm(x_cov @ y_cov).real)
    assert float(frechet_distance(x, y)) == pytest.approx(expected, rel=1e-5)


def test_frechet_distance_with_fewer_samples_than_features():
    x = torch.randn(5, 768).double()
    assert float(frechet_distance(x, x.flip(0))) == pytest.approx(0, abs=1e-9)
    assert float(frechet_distance(x, x + 0.5)) == pytest.approx(768 / 4)


def test_kernel_distance_is_mean_over_distinct_pairs():
    x = torch.randn(7, 3).double()
    y = torch.randn(7, 3).double() + 1

    def kernel(a, b):
        return float(a @ b / 3 + 1) ** 3

    terms = [
        kernel(x[i], x[j]) + kernel(y[i], y[j]) - 2 * kernel(x[i], y[j])
        for i, j in permutations(range(7), 2)
    ]
    assert float(kernel_distance(x, y, 100, 5)) == pytest.approx(np.mean(terms))
    assert float(kernel_distance(x, y, 4, 3000)) == pytest.approx(np.mean(terms), rel=0.05)
    assert float(kernel_distance(x, x, 4, 10)) == pytest.approx(0, abs=1e-12)
