import random

import pytest
import torch

from lt_tts import UserError
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.audio.augment import SpecAugment

CONFIG = MelConfig(sample_rate=16_000, hop_length=160, n_mels=40)  # 100 frames a second


def batch(count=200):
    return torch.randn(count, 200, 40), torch.tensor([200, 50] * (count // 2))


def test_with_no_settings_nothing_changes():
    mel, frames = batch(2)
    assert torch.equal(SpecAugment()(mel, frames, CONFIG)[0], mel)


def test_a_frequency_mask_is_one_band_of_any_width_up_to_its_limit():
    mel, frames = batch()
    masked, _ = SpecAugment(frequency_masks=1, frequency_share=0.2)(mel, frames, CONFIG)
    changed = masked != mel
    assert torch.equal(changed.all(dim=1), changed.any(dim=1))
    bands = [row.nonzero().flatten() for row in changed[:, 0]]
    assert {len(band) for band in bands} == set(range(9))
    assert all((band.diff() == 1).all() for band in bands)
    assert changed.any(dim=0).all()
    row = next(at for at in range(1, 200, 2) if len(bands[at]))
    torch.testing.assert_close(masked[row, 0, bands[row]], mel[row, :50, bands[row]].mean(dim=0))


def test_time_masks_grow_with_the_utterance_and_stay_inside_it():
    mel, frames = batch()
    augment = SpecAugment(time_masks_per_second=2, time_mask_seconds=0.1, time_share=0.1)
    changed = (augment(mel, frames, CONFIG)[0] != mel).all(dim=2)
    long, short = changed[0::2], changed[1::2]
    assert short.sum(dim=1).max() == 5 and not short[:, 50:].any()
    assert 25 < long.sum(dim=1).max() <= 4 * 10


def test_a_tempo_stretches_each_utterance_and_leaves_padding_out():
    ramp = torch.arange(100.0)[None, :, None].repeat(2, 1, 40)
    ramp[1, 50:] = torch.nan
    random.seed(0)
    lengths = set()
    for _ in range(20):
        mel, frames = SpecAugment(tempo=0.2)(ramp, torch.tensor([100, 50]), CONFIG)
        lengths.add(int(frames[0]))
        assert mel.isfinite().all() and mel.shape[1] == frames[0]
        assert abs(frames[1] - frames[0] / 2) <= 1
        assert mel[0, 40, 0] == pytest.approx(40 * 100 / int(frames[0]), rel=0.01)
    assert 80 <= min(lengths) < 95 < 105 < max(lengths) <= 120


@pytest.mark.parametrize("log", ["ln", "log10"])
def test_a_gain_reaches_what_louder_audio_would_give(log):
    config = MelConfig(sample_rate=16_000, log=log)
    noise, transform = 0.1 * torch.randn(4096), MelTransform(config)
    mel = transform(noise).T.expand(500, -1, -1)
    louder, _ = SpecAugment(gain_db=20)(mel, torch.full((500,), mel.shape[1]), config)
    most = (transform(10 * noise) - transform(noise)).mean()
    assert (louder - mel).abs().max() == pytest.approx(float(most), rel=0.02)


def test_a_mask_that_would_hide_most_of_the_speech_is_refused():
    with pytest.raises(UserError, match="time_share"):
        SpecAugment(time_share=0.9)
