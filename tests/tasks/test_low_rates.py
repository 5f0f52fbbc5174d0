"""At a low sample rate the default frames are shorter, for voices and vocoders alike."""

import math
from collections import Counter

import numpy as np
import pytest

from lt_tts import load
from lt_tts.artifacts.models import find_model
from lt_tts.audio.mel_config import MelConfig, recognition_mel_config
from lt_tts.data.config import DataConfig
from lt_tts.networks.generator_settings import fit_upsampling
from lt_tts.training.recipes import load_recipe
from tests.vits import train_vits
from tests.vocoders import TINY_VOCODERS, train_vocoder
from tests.voices import train_voice

FULL_SIZE_FRAMES = "data.mel={n_fft:1024,hop_length:256}"
DEFAULT_FRAMES = "data.mel={}"


def frame_sizes(mel):
    return mel.n_fft, mel.win_length, mel.hop_length


@pytest.mark.parametrize(
    ("rate", "settings", "expected"),
    [
        (8000, {}, (512, 512, 128)),
        (11_025, {}, (512, 512, 128)),
        (12_000, {}, (512, 512, 128)),
        (16_000, {}, (1024, 1024, 256)),
        (44_100, {}, (1024, 1024, 256)),
        (22_050, {"sample_rate": 8000}, (512, 512, 128)),
        (8000, {"sample_rate": 16_000}, (1024, 1024, 256)),
        (8000, {"n_mels": 40}, (512, 512, 128)),
        (8000, {"hop_length": 256}, (1024, 1024, 256)),
        (8000, {"win_length": 800}, (1024, 800, 256)),
        (8000, {"preset": "hifigan", "sample_rate": 8000}, (1024, 1024, 256)),
    ],
)
def test_default_frame_sizes(rate, settings, expected):
    assert frame_sizes(DataConfig(mel=settings).mel_config(Counter([rate]), None)) == expected


def test_recognizers_keep_their_own_frame_sizes():
    mel = DataConfig(mel={"hop_length": 64}).mel_config(
        Counter([8000]), None, recognition_mel_config
    )
    assert frame_sizes(mel) == (256, 200, 64)


def test_factors_are_fitted_only_to_the_default_hop():
    half_size = MelConfig(sample_rate=8000, f_max=4000, n_fft=512, win_length=512, hop_length=128)
    assert fit_upsampling({"name": "hifigan"}, half_size) == {"upsample_factors": [8, 4, 2, 2]}
    generator = load_recipe("model=multiband_melgan")["model"]["generator"]
    assert math.prod(fit_upsampling(generator, half_size)["upsample_factors"]) * 4 == 128
    assert not fit_upsampling({"name": "hifigan", "upsample_factors": [4, 4, 8]}, half_size)
    assert not fit_upsampling({"name": "hifigan"}, MelConfig(hop_length=128))


def test_default_voice_and_default_vocoder_pair_and_resume(tones):
    train_voice("conv_voice", f"data.path={tones}", DEFAULT_FRAMES, "run_dir=voice")
    for steps in (1, 2):
        train_vocoder(
            "melgan", f"data.path={tones}", "run_dir=vocoder", f"trainer.max_steps={steps}"
        )
    assert frame_sizes(find_model("voice").info.mel) == (512, 512, 128)
    assert len(load("voice", vocoder="vocoder").speak("bad", speaker="low")) > 0
    out = train_vocoder("melgan", f"data.path={tones}", "init_from=vocoder", "run_dir=more").out
    assert "did not fit" not in out


def test_run_with_full_size_frames_resumes_with_them(tones):
    """This is how runs from versions without the halved default resume."""
    for folder, train in (
        ("voice", lambda *more: train_voice("conv_voice", *more)),
        ("vocoder", lambda *more: train_vocoder("melgan", *more)),
    ):
        train(f"data.path={tones}", f"run_dir={folder}", FULL_SIZE_FRAMES, "trainer.max_steps=1")
        assert "Resuming" in train(f"data.path={tones}", f"run_dir={folder}", DEFAULT_FRAMES).out
        assert frame_sizes(find_model(folder).info.mel) == (1024, 1024, 256)


@pytest.mark.slow
@pytest.mark.parametrize("model", TINY_VOCODERS)
def test_every_vocoder_trains_at_8_khz(model, tones):
    train_vocoder(model, f"data.path={tones}", "run_dir=run")
    vocoder = load("run")
    assert vocoder.decode(np.zeros((80, 10), np.float32)).shape == (10 * 128,)


@pytest.mark.slow
def test_vits_trains_and_resumes_at_8_khz(tones):
    factors = "model.generator.upsample_factors=[8,8,4]"
    for steps in (1, 2):
        train_vits(
            f"data.path={tones}",
            DEFAULT_FRAMES,
            factors,
            "run_dir=run",
            f"trainer.max_steps={steps}",
        )
    info = find_model("run").info
    assert (info.mel.hop_length, info.networks["generator"]["upsample_factors"]) == (128, [8, 8, 2])
