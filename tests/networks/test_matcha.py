"""Tests of Matcha-TTS: its decoder, its flow matching, and a small trained voice."""

import numpy as np
import pytest
import torch

from lt_tts import UserError, load
from lt_tts.models.matcha.flow_matching import (
    SIGMA_MIN,
    flow_matching_errors,
    gaussian_velocity,
    solve_euler,
)
from lt_tts.models.matcha.network import Matcha
from lt_tts.models.matcha.unet import UNet
from tests.cli.commands import command, metric
from tests.cli.test_voice_training import last_weights
from tests.peers.packages import peer
from tests.voices import recognize_tones, tiny_voice

SMALL_NETWORK = (
    "{width:32,hidden:48,encoder_layers:1,predictor_width:16,decoder_width:32,middle_levels:0,"
    "head_width:8,steps:2}"
)


def tiny_matcha(*overrides):
    """Return the overrides of the tiny voices, with a small Matcha as the model."""
    shared = [
        override
        for override in tiny_voice("conv_voice", *overrides)
        if not override.startswith(("model=", "model.network="))
    ]
    return ["model=matcha", f"model.network={SMALL_NETWORK}", *shared]


def train(*overrides):
    command("train", *tiny_matcha(*overrides))


def build_small_unet(out_channels):
    return UNet(3, out_channels, width=8, middle_levels=1, heads=2, head_width=4, dropout=0)


@pytest.fixture(scope="module")
def matcha(tmp_path_factory, tones):
    folder = tmp_path_factory.mktemp("matcha") / "run"
    settings = ["trainer.max_steps=200", "model.optimizer.lr=0.01", "data.batch_size=4"]
    train(f"data.path={tones}", f"run_dir={folder}", *settings, "samples.count=1")
    return folder


def test_parameter_count_matches_the_paper():
    n_parameters = sum(parameter.numel() for parameter in Matcha(178, 1, 80).parameters())
    assert n_parameters == pytest.approx(18.2e6, rel=0.02)


@pytest.mark.parametrize("frames", [7, 8])
def test_padding_does_not_change_velocities(frames):
    unet = build_small_unet(2).double()
    x = torch.randn(1, 13, 3).double()
    time = torch.rand(1).double()
    mask = torch.arange(13)[None] < frames
    expected = unet(x[:, :frames], mask[:, :frames], time)
    torch.testing.assert_close(unet(x, mask, time)[:, :frames], expected)


def test_gaussian_velocity_transports_noise_to_the_gaussian():
    noise = torch.randn(1, 4, 3)
    mean = torch.randn(1, 4, 3)
    result = solve_euler(lambda x, time: gaussian_velocity(x, time, mean, 0.3), noise, 2000)
    torch.testing.assert_close(result, mean + 0.3 * noise, atol=2e-3, rtol=0)


def test_trained_voice_speaks_new_words_and_follows_its_controls(matcha):
    voice = load(matcha)

    def speak(**controls):
        return voice.speak("ecbad cdeb", speaker="low", **controls)

    assert recognize_tones(speak(steps=6, temperature=0.3)) == "ecbadcdeb"
    assert np.array_equal(speak(), speak())
    assert not np.array_equal(speak(), speak(steps=3))
    assert not np.array_equal(speak(), speak(temperature=0))
    with pytest.raises(UserError, match="whole number"):
        speak(steps=2.5)
    flags = ["--speaker", "high", "--steps", "4", "--temperature", "1"]
    command("speak", matcha, "bad", *flags, "-o", "a.wav")


def test_resume_is_exact_and_mixed_precision_is_close(tones):
    for folder, steps in (("whole", 4), ("parts", 2), ("parts", 4)):
        train(f"data.path={tones}", f"run_dir={folder}", f"trainer.max_steps={steps}")
    torch.testing.assert_close(last_weights("parts"), last_weights("whole"), rtol=0, atol=0)

    mixed = ["trainer.precision=bf16-mixed", "samples.count=1", "trainer.max_steps=4"]
    train(f"data.path={tones}", "run_dir=mixed", *mixed)
    assert metric("mixed", "val/flow")[4] == pytest.approx(metric("whole", "val/flow")[4], rel=0.05)


@pytest.mark.peers
def test_exported_graph_runs_in_onnx_runtime(matcha):
    assert "agrees" in command("export", matcha, "-o", "out", "--onnx").out
    session = peer("onnxruntime").InferenceSession("out/model.onnx")
    voice = load("out")
    [inputs] = voice.onnx_inputs("bad", speaker="low")
    assert not np.array_equal(session.run(None, inputs), session.run(None, inputs))
    with pytest.raises(UserError, match="fixed, at 2"):
        voice.onnx_inputs("bad", speaker="low", steps=3)


@pytest.mark.peers
def test_loss_matches_torchcfm_and_solver_matches_torchdiffeq():
    unet = build_small_unet(3)
    mask = torch.ones(2, 9, dtype=torch.bool)
    noise = torch.randn(2, 9, 3)
    target = torch.randn(2, 9, 3)
    time = torch.rand(2)

    def field(x, t):
        return unet(x, mask, t)

    matcher = peer("torchcfm.conditional_flow_matching").TargetConditionalFlowMatcher(SIGMA_MIN)
    matcher.sample_noise_like = lambda _: noise
    _, point, velocity = matcher.sample_location_and_conditional_flow(noise, target, time)
    expected = (field(point, time) - velocity).square()
    errors = flow_matching_errors(field, target, noise, time)
    torch.testing.assert_close(errors, expected, atol=1e-4, rtol=1e-3)

    odeint = peer("torchdiffeq").odeint
    times = torch.linspace(0, 1, 5)
    path = odeint(lambda t, x: field(x, t.expand(2)), noise, times, method="euler")
    torch.testing.assert_close(solve_euler(field, noise, 4), path[-1])
