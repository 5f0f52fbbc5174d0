"""Tests of SpecAugment."""

import random

import pytest
import torch

from lt_tts import UserError
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.augment import SpecAugment

CONFIG = MelConfig(sample_rate=16_000, hop_length=160, n_mels=40)  # 100 frames a second


def make_batch(count=200):
    """Return random log-mels and their lengths, which alternate between 200 and 50 frames."""
    return torch.randn(count, 200, 40), torch.tensor([200, 50] * (count // 2))


def test_default_settings_change_nothing():
    mel, frames = make_batch(2)
    assert torch.equal(SpecAugment()(mel, frames, CONFIG)[0], mel)


def test_frequency_mask_is_one_band_up_to_its_limit():
    mel, frames = make_batch()
    masked, _ = SpecAugment(frequency_masks=1, frequency_share=0.2)(mel, frames, CONFIG)
    changed = masked != mel
    assert torch.equal(changed.all(dim=1), changed.any(dim=1))
    bands = [row.nonzero().flatten() for row in changed[:, 0]]
    assert {len(band) for band in bands} == set(range(9))
    assert all((band.diff() == 1).all() for band in bands)
    assert changed.any(dim=0).all()
    row = next(index for index in range(1, 200, 2) if len(bands[index]))
    torch.testing.assert_close(masked[row, 0, bands[row]], mel[row, :50, bands[row]].mean(dim=0))


def test_time_masks_scale_with_length_and_stay_inside_it():
    mel, frames = make_batch()
    augment = SpecAugment(time_masks_per_second=2, time_mask_seconds=0.1, time_share=0.1)
    changed = (augment(mel, frames, CONFIG)[0] != mel).all(dim=2)
    long = changed[0::2]
    short = changed[1::2]
    assert short.sum(dim=1).max() == 5
    assert not short[:, 50:].any()
    assert 25 < long.sum(dim=1).max() <= 4 * 10


def test_tempo_stretches_utterances_and_ignores_padding():
    ramp = torch.arange(100.0)[None, :, None].repeat(2, 1, 40)
    ramp[1, 50:] = torch.nan
    random.seed(0)
    lengths = set()
    for _ in range(20):
        mel, frames = SpecAugment(tempo=0.2)(ramp, torch.tensor([100, 50]), CONFIG)
        lengths.add(int(frames[0]))
        assert mel.isfinite().all()
        assert mel.shape[1] == frames[0]
        assert abs(frames[1] - frames[0] / 2) <= 1
        assert mel[0, 40, 0] == pytest.approx(40 * 100 / int(frames[0]), rel=0.01)
    assert 80 <= min(lengths) < 95 < 105 < max(lengths) <= 120


@pytest.mark.parametrize("log", ["ln", "log10"])
def test_maximum_gain_matches_louder_audio(log):
    config = MelConfig(sample_rate=16_000, log=log)
    noise = 0.1 * torch.randn(4096)
    transform = MelTransform(config)
    mel = transform(noise).T.expand(500, -1, -1)
    louder, _ = SpecAugment(gain_db=20)(mel, torch.full((500,), mel.shape[1]), config)
    max_change = (transform(10 * noise) - transform(noise)).mean()
    assert (louder - mel).abs().max() == pytest.approx(float(max_change), rel=0.02)


def test_mask_over_half_of_utterance_is_rejected():
    with pytest.raises(UserError, match="time_share"):
        SpecAugment(time_share=0.9)
