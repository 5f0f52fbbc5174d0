"""Every task on the pretend GPU. Its faults are those that a real one would have for certain."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import lt_tts
from lt_tts.data.readers import DEMO_CORPUS
from lt_tts.metrics.vocoder_scores import PAIRED
from tests.cli.commands import command, metric
from tests.gpu.simulated import DEVICE, SimulatedGpu
from tests.peers.packages import save_speaker_model
from tests.recipes import EVERY_MODEL
from tests.speech import speech


def test_it_refuses_what_cuda_does_and_casts_as_it_does():
    with SimulatedGpu():
        there, here = torch.ones(2, 2, device=DEVICE), torch.ones(2, 2)
        assert (there + 1).device == here.to(DEVICE).device == DEVICE != there.cpu().device
        with pytest.raises(RuntimeError, match="on the device and on the host"):
            there[0] + here
        with pytest.raises(TypeError):
            there.numpy()
        with torch.autocast("cpu", torch.float16):
            half = there @ there
            assert (half.dtype, half.sum().dtype) == (torch.float16, torch.float32)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("model", EVERY_MODEL)
def test_it_trains_validates_samples_and_is_used(model, precision, recipe, pretend):
    settings = "run_dir=run", f"trainer.precision={precision}", "samples.count=1"
    settings += (
        "trainer.max_steps=3",
        "trainer.num_sanity_val_steps=0",
        "trainer.limit_val_batches=1",
    )
    with pretend:
        command("train", *recipe(model, *settings))
    name = "train/loss" if metric("run", "train/loss") else "train/generator_loss"
    assert math.isfinite(metric("run", name)[3])
    if precision == "32-true":
        expected = use(lt_tts.load("run"))
        with SimulatedGpu():
            found = use(lt_tts.load("run", device=DEVICE))
        if isinstance(expected, np.ndarray):
            assert found.shape == expected.shape and np.isfinite(found).all()
        else:
            assert found == expected


@pytest.mark.slow
def test_a_tensor_left_on_the_host_is_caught(recipe, pretend, monkeypatch):
    def forgetful(lengths, size):
        return torch.arange(size) < lengths[:, None]

    monkeypatch.setattr("lt_tts.models.tacotron2.network.length_mask", forgetful)
    with pretend, pytest.raises(RuntimeError, match="on the device and on the host"):
        command("train", *recipe("tacotron2"))


def assert_evaluated_alike(*arguments):
    def scores(device):
        out = command("evaluate", *arguments, "--limit", 2, "--json", "--device", device).out
        found = json.loads(out)["models"][0]["scores"]
        return {name: value for name, value in found.items() if value is not None}

    with SimulatedGpu():
        there = scores(DEVICE)
    assert there and there == pytest.approx(scores("cpu"), rel=0.02, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["melgan", "rnnt", "speaker_id"])
def test_evaluate(model, vocoders, recognition):
    if model == "melgan":
        assert_evaluated_alike(vocoders(model), "--scores", ",".join(PAIRED))
    else:
        assert_evaluated_alike(recognition(model))


@pytest.mark.peers
def test_the_scores_of_pretrained_models(vits, trained, recipe, pretend, online):
    save_speaker_model("speakers")
    Path("ids").write_text("demo_01\ndemo_02\n")
    assert_evaluated_alike(vits, "--whisper", "openai/whisper-tiny", "--speaker-model", "speakers")
    assert_evaluated_alike(
        trained, "--scores", "frechet_w2v", "--data", DEMO_CORPUS, "--ids", "ids"
    )
    models = "scores.whisper=openai/whisper-tiny", "scores.speaker_model=speakers"
    settings = "run_dir=run", "trainer.precision=16-mixed", "scores.names=[wer,quality,likeness]"
    with pretend:
        command("train", *recipe("vits", *settings, *models, "data.validation_size=2"))
    for name in ("wer", "quality", "likeness"):
        assert math.isfinite(metric("run", f"val/{name}")[2])


def use(model):
    if hasattr(model, "speak"):
        return model.speak("bad", speaker=model.speakers[0])
    method = next(name for name in ("vocode", "transcribe", "classify") if hasattr(model, name))
    return getattr(model, method)(speech()[:8000], 22_050)
