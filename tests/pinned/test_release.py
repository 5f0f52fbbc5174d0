"""The two promises: a release's programs keep working, and its files keep opening.

`7b75cce/` was recorded from that commit by record.py. If a test here fails, mend the product.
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


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


COMMANDS = recorded("commands")


@pytest.fixture(autouse=True)
def _in_a_copy(_in_scratch_folder):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)


def assert_outputs(model, name):
    with np.load("outputs.npz") as expected:
        for key, values in observe.outputs(model).items():
            wanted = expected[f"{name}.{key}"]
            # Griffin-Lim's rounds magnify another processor's rounding.
            share = 0.05 if key == "griffin_lim" else 1e-3
            np.testing.assert_allclose(values, wanted, atol=share * np.abs(wanted).max(), rtol=0)


def test_the_recording_is_unchanged():
    files = sorted(path for path in RELEASE.rglob("*") if path.is_file())
    assert hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest() == DIGEST


@pytest.mark.parametrize("name", COMMANDS)
def test_its_checkpoint_and_export_give_the_same_output(name):
    observe.printed("export", f"runs/{name}", "-o", "again", "--trust")
    for model in (f"runs/{name}", f"exports/{name}", "again"):
        assert_outputs(model, name)


@pytest.mark.parametrize("name", COMMANDS)
def test_its_run_resumes_with_the_same_losses(name):
    observe.printed("train", *COMMANDS[name], "trainer.max_steps=5")
    expected, found = recorded("next_losses")[name], observe.losses(f"runs/{name}")
    if name == "refined_vocos":  # this figure is 4.5 to 5.1, by the instructions that a CPU uses
        key = "5 optim/generator_grad_norm"
        assert found[key] == pytest.approx(expected.pop(key), rel=0.25)
    assert {key: found.get(key) for key in expected} == pytest.approx(expected, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("name", ["hifigan", "conv_voice", "rnnt", "speaker_id"])
@pytest.mark.parametrize("folder", ["runs", "exports"])
def test_its_weights_start_a_new_run(name, folder):
    rate = "model.generator_optimizer.lr" if name == "hifigan" else "model.optimizer.lr"
    start = f"init_from={folder}/{name}", "run_dir=new", f"{rate}=0", "trainer.max_steps=1"
    observe.printed("train", *COMMANDS[name], *start)
    assert_outputs("new", name)
