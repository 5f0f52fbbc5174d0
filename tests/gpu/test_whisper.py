"""Fine-tuning Whisper on a real GPU and on the simulated one. Nothing is downloaded."""

import math

import numpy as np
import pytest

import lt_tts
from tests.cli.commands import load_weights, metric
from tests.gpu.test_gpu import DEVICE, NUM_GPUS, ON_DEVICE
from tests.gpu.test_waits import UPDATE_FILE, count_cuda_waits, count_simulated_waits, count_waits
from tests.whisper import tiny_whisper, train_whisper, write_whisper


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    pytest.importorskip("peft")
    return write_whisper(tmp_path_factory.mktemp("whisper") / "base")


@pytest.fixture
def recipe(base, tones):
    return lambda _model, *overrides: tiny_whisper(base, tones, *overrides)


@pytest.mark.gpu
@pytest.mark.skipif(DEVICE == "cuda" and not NUM_GPUS, reason="no GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("uses_lora", [True, False])
def test_whisper_learns_and_resumes_on_cpu(uses_lora, precision, base, tones):
    common = ["model.update.schedule.length=40", "model.update.average_decay=0.5"]
    if not uses_lora:
        common.append("model.network.lora=null")
    on_device = [ON_DEVICE, f"trainer.precision={precision}", "validate_at_start=true"]
    train_whisper(base, tones, *common, *on_device, "samples.count=1", "trainer.max_steps=30")
    losses = metric("run", "val/loss")
    assert losses[30] < 0.8 * losses[0]
    assert math.isfinite(metric("run", "val/wer")[30])
    assert all("lora_" in name for name in load_weights("run")) == uses_lora

    audio = np.sin(np.arange(8000) / 5)
    assert lt_tts.load("run", device=DEVICE).transcribe(audio, 16_000, beam=2) is not None
    train_whisper(base, tones, *common, "trainer.max_steps=31")
    assert metric("run", "val/loss")[31] < 0.8 * losses[0]


@pytest.mark.gpu
@pytest.mark.skipif(not NUM_GPUS, reason="no GPU")
def test_step_waits_once_on_cuda(recipe):
    assert count_waits(count_cuda_waits(), recipe, "whisper", ON_DEVICE) == {UPDATE_FILE: 1}


@pytest.mark.peers
def test_step_waits_once(recipe, simulated_gpu):
    with simulated_gpu:
        waits = count_waits(count_simulated_waits(simulated_gpu), recipe, "whisper")
    assert waits == {UPDATE_FILE: 1}
