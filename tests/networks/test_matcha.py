import numpy as np
import pytest
import torch

from lt_tts import UserError, load
from lt_tts.models.matcha.network import SIGMA_MIN, Matcha, flow_errors, gaussian_field, solve
from lt_tts.models.matcha.unet import UNet
from tests.cli.commands import command, metric
from tests.cli.test_voice_training import last_weights
from tests.peers.packages import peer
from tests.voices import heard, tiny_voice

SMALL = (
    "{width:32,hidden:48,encoder_layers:1,predictor_width:16,decoder_width:32,middle_levels:0,"
    "head_width:8,steps:2}"
)


def tiny_matcha(*overrides):
    settings = [
        each for each in tiny_voice("conv_voice", *overrides) if "model.network=" not in each
    ]
    return ["model=matcha", f"model.network={SMALL}", *settings[1:]]


def train(*overrides):
    command("train", *tiny_matcha(*overrides))


@pytest.fixture(scope="module")
def matcha(tmp_path_factory, tones):
    folder = tmp_path_factory.mktemp("matcha") / "run"
    settings = "trainer.max_steps=200", "model.optimizer.lr=0.01", "data.batch_size=4"
    train(f"data.path={tones}", f"run_dir={folder}", *settings, "samples.count=1")
    return folder


def test_it_has_the_papers_size():
    assert sum(p.numel() for p in Matcha(178, 1, 80).parameters()) == pytest.approx(
        18.2e6, rel=0.02
    )


@pytest.mark.parametrize("frames", [7, 8])
def test_padding_changes_no_velocity(frames):
    network, x, time = (
        UNet(3, 2, 8, 1, 2, 4, 0).double(),
        torch.randn(1, 13, 3).double(),
        torch.rand(1).double(),
    )
    mask = torch.arange(13)[None] < frames
    torch.testing.assert_close(
        network(x, mask, time)[:, :frames], network(x[:, :frames], mask[:, :frames], time)
    )


def test_the_gaussian_field_carries_noise_to_that_gaussian():
    noise, mean = torch.randn(1, 4, 3), torch.randn(1, 4, 3)
    found = solve(lambda x, time: gaussian_field(x, time, mean, 0.3), noise, 2000)
    torch.testing.assert_close(found, mean + 0.3 * noise, atol=2e-3, rtol=0)


def test_it_learns_new_words_and_follows_its_controls(matcha):
    voice = load(matcha)

    def speak(**controls):
        return voice.speak("ecbad cdeb", speaker="low", **controls)

    assert heard(speak(steps=6, temperature=0.3)) == "ecbadcdeb"
    assert np.array_equal(speak(), speak()) and not np.array_equal(speak(), speak(steps=3))
    assert not np.array_equal(speak(), speak(temperature=0))
    with pytest.raises(UserError, match="whole number"):
        speak(steps=2.5)
    command(
        "speak",
        matcha,
        "bad",
        "--speaker",
        "high",
        "--steps",
        "4",
        "--temperature",
        "1",
        "-o",
        "a.wav",
    )


def test_it_resumes_exactly_and_mixed_precision_follows(tones):
    for folder, steps in (("whole", 4), ("parts", 2), ("parts", 4)):
        train(f"data.path={tones}", f"run_dir={folder}", f"trainer.max_steps={steps}")
    torch.testing.assert_close(last_weights("parts"), last_weights("whole"), rtol=0, atol=0)
    mixed = "trainer.precision=bf16-mixed", "samples.count=1", "trainer.max_steps=4"
    train(f"data.path={tones}", "run_dir=mixed", *mixed)
    assert metric("mixed", "val/flow")[4] == pytest.approx(metric("whole", "val/flow")[4], rel=0.05)


@pytest.mark.peers
def test_its_graph_runs_in_onnx_runtime(matcha):
    assert "agrees" in command("export", matcha, "-o", "out", "--onnx").out
    session, voice = peer("onnxruntime").InferenceSession("out/model.onnx"), load("out")
    [inputs] = voice.onnx_inputs("bad", speaker="low")
    assert not np.array_equal(session.run(None, inputs), session.run(None, inputs))
    with pytest.raises(UserError, match="fixed, at 2"):
        voice.onnx_inputs("bad", speaker="low", steps=3)


@pytest.mark.peers
def test_the_loss_is_torchcfms_and_the_solver_torchdiffeqs():
    network, mask = UNet(3, 3, 8, 1, 2, 4, 0), torch.ones(2, 9, dtype=torch.bool)
    noise, target, time = torch.randn(2, 9, 3), torch.randn(2, 9, 3), torch.rand(2)

    def field(x, t):
        return network(x, mask, t)

    matcher = peer("torchcfm.conditional_flow_matching").TargetConditionalFlowMatcher(SIGMA_MIN)
    matcher.sample_noise_like = lambda _: noise
    _, point, velocity = matcher.sample_location_and_conditional_flow(noise, target, time)
    expected = (field(point, time) - velocity).square()
    torch.testing.assert_close(
        flow_errors(field, target, noise, time), expected, atol=1e-4, rtol=1e-3
    )
    times = torch.linspace(0, 1, 5)
    path = peer("torchdiffeq").odeint(
        lambda t, x: field(x, t.expand(2)), noise, times, method="euler"
    )
    torch.testing.assert_close(solve(field, noise, 4), path[-1])
