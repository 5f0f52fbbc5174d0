"""Dynamic time warping, against librosa's."""

import librosa
import numpy as np
import pytest

from lt_tts.audio.warping import warp_path


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (7, 1), (23, 31), (40, 9)])
def test_path_matches_librosa(shape):
    distances = np.random.default_rng(0).random(shape, np.float32)
    expected = librosa.sequence.dtw(C=distances)[1][::-1]
    assert np.array_equal(np.stack(warp_path(distances), axis=1), expected)
