import numpy as np
import pytest
import scipy.linalg
import torch

from lt_tts.metrics.wav2vec import frechet_distance, kernel_distance


def test_frechet_is_the_textbook_formula():
    one, other = torch.randn(200, 6) @ torch.randn(6, 6), torch.randn(150, 6) * 2 + 0.5
    a, b = np.cov(one.T), np.cov(other.T)
    shift = float((one.mean(0) - other.mean(0)).square().sum())
    expected = shift + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert float(frechet_distance(one, other)) == pytest.approx(expected, rel=1e-5)


def test_frechet_holds_with_fewer_samples_than_features():
    few = torch.randn(5, 768).double()
    assert float(frechet_distance(few, few.flip(0))) == pytest.approx(0, abs=1e-9)
    assert float(frechet_distance(few, few + 0.5)) == pytest.approx(768 / 4)


def test_the_kernel_distance_is_the_mean_over_unlike_pairs():
    one, other = torch.randn(7, 3).double(), torch.randn(7, 3).double() + 1

    def kernel(a, b):
        return float(a @ b / 3 + 1) ** 3

    terms = [
        kernel(one[i], one[j]) + kernel(other[i], other[j]) - 2 * kernel(one[i], other[j])
        for i in range(7)
        for j in range(7)
        if i != j
    ]
    assert float(kernel_distance(one, other, 100, 5)) == pytest.approx(np.mean(terms))
    assert float(kernel_distance(one, other, 4, 3000)) == pytest.approx(np.mean(terms), rel=0.05)
    assert float(kernel_distance(one, one, 4, 10)) == pytest.approx(0, abs=1e-12)
