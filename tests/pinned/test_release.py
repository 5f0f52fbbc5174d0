"""Files written by commit 7b75cce still open and give the same outputs, and its runs still resume.

record_7b75cce.py recorded them with that commit's code. If a test here fails, fix the product.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.pinned import observe

RELEASE = Path(__file__).parent / "7b75cce"
DIGEST = "95d494d017100d1739ddda8f7a8c313357c3df8537325cdc3dbc756ea0aeea3a"
COMMANDS = json.loads((RELEASE / "commands.json").read_text())
NEXT_LOSSES = json.loads((RELEASE / "next_losses.json").read_text())

# This recorded value is not reproducible. The log-magnitude loss has a gradient of 1 / magnitude,
# so a few nearly empty STFT bins dominate it, and each update multiplies their rounding error. By
# step 5 the norm is anywhere from 4.5 to 5.1, depending on the instruction set and thread count.
# The norms of steps 3 and 4 are still compared, and they cover that loss's gradient.
UNSTABLE_NORM = "5 optim/generator_grad_norm"

# Without that loss, the same resumed run is reproducible to six digits. Release 1335ad2 logged
# these values for the command in `test_refined_vocos_resumes_with_recorded_gradient_norms`.
REFINED_VOCOS_NORMS = {
    "3 optim/generator_grad_norm": 0.9423929,
    "4 optim/generator_grad_norm": 0.6425422,
    "5 optim/generator_grad_norm": 0.8909217,
}


@pytest.fixture(autouse=True)
def _copy_recording(_in_scratch_folder):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)


def assert_outputs(model, name):
    """Check that `model` gives the outputs that were recorded for the run called `name`."""
    with np.load("outputs.npz") as recorded:
        for key, values in observe.compute_outputs(model).items():
            expected = recorded[f"{name}.{key}"]
            # Griffin-Lim's iterations magnify another processor's rounding.
            relative_tolerance = 0.05 if key == "griffin_lim" else 1e-3
            tolerance = relative_tolerance * np.abs(expected).max()
            np.testing.assert_allclose(values, expected, atol=tolerance, rtol=0)


def assert_losses(run, expected):
    """Check that `run` has logged every value in `expected`."""
    losses = observe.read_losses(run)
    actual = {key: losses.get(key) for key in expected}
    assert actual == pytest.approx(expected, rel=2e-3, abs=1e-5)


def test_recording_is_unchanged():
    files = sorted(path for path in RELEASE.rglob("*") if path.is_file())
    content = b"".join(path.read_bytes() for path in files)
    assert hashlib.sha256(content).hexdigest() == DIGEST


@pytest.mark.fast
@pytest.mark.parametrize("name", COMMANDS)
def test_checkpoint_and_export_give_recorded_output(name):
    observe.run_cli("export", f"runs/{name}", "-o", "new_export", "--trust")
    for model in (f"runs/{name}", f"exports/{name}", "new_export"):
        assert_outputs(model, name)


@pytest.mark.parametrize("name", COMMANDS)
def test_run_resumes_with_recorded_losses(name):
    observe.run_cli("train", *COMMANDS[name], "trainer.max_steps=5")
    expected = dict(NEXT_LOSSES[name])
    if name == "refined_vocos":
        del expected[UNSTABLE_NORM]  # The next test replaces it.
    assert_losses(f"runs/{name}", expected)


@pytest.mark.fast
def test_refined_vocos_resumes_with_recorded_gradient_norms():
    overrides = ["trainer.max_steps=5", "model.loss_weights.log_magnitude=0"]
    observe.run_cli("train", *COMMANDS["refined_vocos"], *overrides)
    assert_losses("runs/refined_vocos", REFINED_VOCOS_NORMS)


@pytest.mark.parametrize("name", ["hifigan", "conv_voice", "rnnt", "speaker_id"])
@pytest.mark.parametrize("folder", ["runs", "exports"])
def test_weights_initialize_a_new_run(name, folder):
    optimizer = "generator_optimizer" if name == "hifigan" else "optimizer"
    overrides = [
        f"init_from={folder}/{name}",
        "run_dir=new",
        f"model.{optimizer}.lr=0",
        "trainer.max_steps=1",
    ]
    observe.run_cli("train", *COMMANDS[name], *overrides)
    assert_outputs("new", name)
