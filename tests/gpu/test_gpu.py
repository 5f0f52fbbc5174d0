"""Tests that need a real GPU.

To check the tests themselves without one, set TEST_DEVICE=cpu, which runs those that can.
"""

import math
import os

import numpy as np
import pytest
import torch

import lt_tts
from lt_tts.training.trainer import allow_tf32
from tests.cli.commands import TRAIN, command, load_weights, metric, run, tiny
from tests.cli.test_compile import check_compiled_once
from tests.engine.toys import ORDERS, assert_close, build, examples, fit, weights
from tests.recipes import EVERY_MODEL, MODELS
from tests.vocoders import DISTINCT_VOCODERS

DEVICE = os.environ.get("TEST_DEVICE", "cuda")
NUM_GPUS = torch.cuda.device_count()
ON_DEVICE = f"trainer.accelerator={DEVICE}"

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(DEVICE == "cuda" and not NUM_GPUS, reason="no GPU"),
]


@pytest.mark.parametrize("order", ORDERS)
def test_weights_match_cpu(order):
    results = []
    for device in (DEVICE, "cpu"):
        task = build("melgan", update_order=order)
        fit(task, examples(16), max_steps=4, accumulate_grad_batches=2, accelerator=device)
        results.append(weights(task.cpu()))
    assert_close(*results, tolerance=1e-6)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("model", EVERY_MODEL)
def test_training_resumes_on_cpu(model, precision, recipe):
    common = ["run_dir=run", "trainer.log_every_n_steps=1"]
    device_settings = [
        ON_DEVICE,
        f"trainer.precision={precision}",
        "samples.count=1",
        "trainer.max_steps=4",
    ]
    command("train", *recipe(model, *common, *device_settings))
    command("train", *recipe(model, *common, "trainer.max_steps=5"))
    losses = metric("run", "train/loss") or metric("run", "train/generator_loss")
    assert list(losses) == [1, 2, 3, 4, 5]
    assert all(map(math.isfinite, losses.values()))


@pytest.mark.parametrize("model", MODELS)
def test_model_compiles_once(model, tones):
    check_compiled_once(model, tones, ON_DEVICE)


@pytest.mark.parametrize("model", DISTINCT_VOCODERS)
def test_vocoder_output_matches_cpu(model, vocoders):
    on_device = lt_tts.load(vocoders(model), device=DEVICE)
    on_cpu = lt_tts.load(vocoders(model), device="cpu")
    allow_tf32(False)  # The fixture's training has enabled it.
    mel = np.random.default_rng(0).normal(-4, 1, (80, 40)).astype(np.float32)
    np.testing.assert_allclose(on_device.decode(mel), on_cpu.decode(mel), atol=1e-2)


@pytest.mark.skipif(NUM_GPUS == 1, reason="one GPU")
def test_two_devices_match_two_micro_batches():
    for name, setting in (("two", "devices"), ("one", "accumulate_grad_batches")):
        run([*TRAIN, *tiny(ON_DEVICE, "tf32=false", f"run_dir={name}", f"trainer.{setting}=2")])
    assert_close(load_weights("two"), load_weights("one"), tolerance=1e-3)
