"""Every task on the pretend GPU. Its faults are those that a real one would have for certain."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.strategies import SingleDeviceStrategy

import lt_tts
from tests.cli.commands import command, metric
from tests.gpu.pretend import DEVICE, PretendGpu
from tests.networks.test_matcha import tiny_matcha
from tests.recipes import MODELS, tiny_recipe
from tests.speech import speech
from tests.vits import tiny_vits
from tests.voices import tone_corpus


def test_it_refuses_what_cuda_does_and_casts_as_it_does():
    with PretendGpu():
        there, here = torch.ones(2, 2, device=DEVICE), torch.ones(2, 2)
        assert (there + 1).device == here.to(DEVICE).device == DEVICE != there.cpu().device
        with pytest.raises(RuntimeError, match="on the device and on the host"):
            there[0] + here
        with pytest.raises(TypeError):
            there.numpy()
        with torch.autocast("cpu", torch.float16):
            half = there @ there
            assert (half.dtype, half.sum().dtype) == (torch.float16, torch.float32)


def arguments_of(model, tones, vits, *overrides):
    if model == "adaptation":
        tone_corpus(Path("me"), 4, ("me",))
        base = "model=vits_adapt", "data.path=me", f"init_from={vits}", "scores.names=[]"
        return [*base, "logger=none", "trainer.accelerator=cpu", *overrides]
    tiny = {"vits": tiny_vits, "matcha": tiny_matcha}.get(model)
    return tiny(f"data.path={tones}", *overrides) if tiny else tiny_recipe(model, tones, *overrides)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("model", [*MODELS, "vits", "adaptation", "matcha"])
def test_it_trains_validates_samples_and_is_used(model, precision, tones, vits, monkeypatch):
    monkeypatch.setattr(SingleDeviceStrategy, "root_device", property(lambda _: DEVICE))
    settings = "run_dir=run", f"trainer.precision={precision}", "samples.count=1"
    settings += (
        "trainer.max_steps=3",
        "trainer.num_sanity_val_steps=0",
        "trainer.limit_val_batches=1",
    )
    with PretendGpu():
        command("train", *arguments_of(model, tones, vits, *settings))
    name = "train/loss" if metric("run", "train/loss") else "train/generator_loss"
    assert math.isfinite(metric("run", name)[3])
    if precision == "32-true":
        expected = use(lt_tts.load("run"))
        with PretendGpu():
            found = use(lt_tts.load("run", device=DEVICE))
        if isinstance(expected, np.ndarray):
            assert found.shape == expected.shape and np.isfinite(found).all()
        else:
            assert found == expected


def use(model):
    if hasattr(model, "speak"):
        return model.speak("bad", speaker=model.speakers[0])
    method = next(name for name in ("vocode", "transcribe", "classify") if hasattr(model, name))
    return getattr(model, method)(speech()[:8000], 22_050)
