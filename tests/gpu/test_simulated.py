"""Tests that run every task on the simulated GPU. Any error here would also occur on a real GPU."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import lt_tts
from lt_tts.data.readers import DEMO_CORPUS
from lt_tts.metrics.vocoder_scores import PAIRED_METRICS
from tests.cli.commands import command, metric
from tests.gpu.simulated import DEVICE, SimulatedGpu
from tests.peers.packages import save_speaker_model
from tests.recipes import EVERY_MODEL
from tests.speech import speech


def test_simulation_rejects_mixed_devices_and_autocasts_like_cuda():
    with SimulatedGpu():
        on_device = torch.ones(2, 2, device=DEVICE)
        on_host = torch.ones(2, 2)
        assert (
            (on_device + 1).device == on_host.to(DEVICE).device == DEVICE != on_device.cpu().device
        )
        with pytest.raises(RuntimeError, match="on the device and on the host"):
            on_device[0] + on_host
        with pytest.raises(TypeError):
            on_device.numpy()
        with torch.autocast("cpu", torch.float16):
            half = on_device @ on_device
            assert (half.dtype, half.sum().dtype) == (torch.float16, torch.float32)


# Autocast treats both half precisions alike, so bf16 runs for only one model of each task.
CASES = [
    *itertools.product(EVERY_MODEL, ["32-true", "16-mixed"]),
    *itertools.product(["melgan", "fastspeech2", "vits", "rnnt"], ["bf16-mixed"]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "precision"), CASES)
def test_training_validation_sampling_and_inference(model, precision, recipe, simulated_gpu):
    settings = (
        "run_dir=run",
        f"trainer.precision={precision}",
        "samples.count=1",
        "trainer.max_steps=3",
        "trainer.num_sanity_val_steps=0",
        "trainer.limit_val_batches=1",
    )
    with simulated_gpu:
        command("train", *recipe(model, *settings))
    name = "train/loss" if metric("run", "train/loss") else "train/generator_loss"
    assert math.isfinite(metric("run", name)[3])
    if precision == "32-true":
        expected = run_inference(lt_tts.load("run"))
        with SimulatedGpu():
            actual = run_inference(lt_tts.load("run", device=DEVICE))
        if isinstance(expected, np.ndarray):
            assert actual.shape == expected.shape
            assert np.isfinite(actual).all()
        else:
            assert actual == expected


@pytest.mark.slow
def test_tensor_left_on_host_is_detected(recipe, simulated_gpu, monkeypatch):
    def length_mask_on_host(lengths, size):
        return torch.arange(size) < lengths[:, None]

    monkeypatch.setattr("lt_tts.models.tacotron2.network.length_mask", length_mask_on_host)
    with simulated_gpu, pytest.raises(RuntimeError, match="on the device and on the host"):
        command("train", *recipe("tacotron2"))


def assert_evaluation_matches_cpu(*arguments):
    def scores(device):
        out = command("evaluate", *arguments, "--limit", 2, "--json", "--device", device).out
        values = json.loads(out)["models"][0]["scores"]
        return {name: value for name, value in values.items() if value is not None}

    with SimulatedGpu():
        device_scores = scores(DEVICE)
    assert device_scores
    assert device_scores == pytest.approx(scores("cpu"), rel=0.02, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["melgan", "rnnt", "speaker_id"])
def test_evaluate_matches_cpu(model, vocoders, recognition):
    if model == "melgan":
        assert_evaluation_matches_cpu(vocoders(model), "--scores", ",".join(PAIRED_METRICS))
    else:
        assert_evaluation_matches_cpu(recognition(model))


@pytest.mark.peers
def test_metrics_from_pretrained_models(vits, trained, recipe, simulated_gpu, online):
    save_speaker_model("speakers")
    Path("ids").write_text("demo_01\ndemo_02\n")
    assert_evaluation_matches_cpu(
        vits, "--whisper", "openai/whisper-tiny", "--speaker-model", "speakers"
    )
    assert_evaluation_matches_cpu(
        trained, "--scores", "frechet_w2v", "--data", DEMO_CORPUS, "--ids", "ids"
    )
    settings = [
        "run_dir=run",
        "trainer.precision=16-mixed",
        "scores.names=[wer,quality,likeness]",
        "scores.whisper=openai/whisper-tiny",
        "scores.speaker_model=speakers",
        "data.validation_size=2",
    ]
    with simulated_gpu:
        command("train", *recipe("vits", *settings))
    for name in ("wer", "quality", "likeness"):
        assert math.isfinite(metric("run", f"val/{name}")[2])


def run_inference(model):
    """Call the main method of a loaded model of any kind, and return its output."""
    if hasattr(model, "speak"):
        return model.speak("bad", speaker=model.speakers[0])
    method = next(name for name in ("vocode", "transcribe", "classify") if hasattr(model, name))
    return getattr(model, method)(speech()[:8000], 22_050)
