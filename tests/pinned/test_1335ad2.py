"""Files written by release 1335ad2 still open, and its runs still resume.

record_1335ad2.py recorded them with that release's code. If a test here fails, fix the product.
"""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from lt_tts.engine import cpu_precision
from lt_tts.metrics.whisper import Whisper
from tests.cli.commands import command
from tests.folders import unpack_release
from tests.pinned import observe
from tests.preparing.readings import time_tokens
from tests.voices import train_voice

RELEASE = Path(__file__).parent / "1335ad2"
DIGEST = "ada79fc59ebe973b5d0c5d65bb19b0d534566da501f4ba96e851967c203d7e81"
COMMANDS = json.loads((RELEASE / "resume_commands.json").read_text())
RESUMED = json.loads((RELEASE / "resumed.json").read_text())


@pytest.fixture(autouse=True)
def _unpack_recording(_in_scratch_folder):
    unpack_release("")
    for shared in observe.SHARED_FOLDERS:
        shutil.copytree(RELEASE.with_name("7b75cce") / shared, shared)


def test_recording_is_unchanged():
    content = b"".join(path.read_bytes() for path in sorted(RELEASE.iterdir()))
    assert hashlib.sha256(content).hexdigest() == DIGEST


@pytest.mark.fast
@pytest.mark.parametrize("name", COMMANDS)
def test_checkpoint_and_export_give_recorded_output(name):
    command("export", f"runs/{name}", "-o", "new_export")
    with np.load(RELEASE / "outputs.npz") as recorded:
        for model in (f"runs/{name}", f"exports/{name}", "new_export"):
            outputs = observe.compute_outputs(model, use_vocoder=name == "matcha")
            for key, values in outputs.items():
                expected = recorded[f"{name}.{key}"]
                # Griffin-Lim's iterations magnify another processor's rounding.
                uses_griffin_lim = key == "griffin_lim" or name == "default_mels_8khz"
                tolerance = (0.05 if uses_griffin_lim else 1e-3) * np.abs(expected).max()
                np.testing.assert_allclose(values, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", COMMANDS)
def test_run_resumes_with_recorded_losses_and_checkpoints(name, monkeypatch):
    if "trainer.precision=16-mixed" in COMMANDS[name]:
        # fp16 results depend on the kernels. The release was recorded with torch's fallback ones.
        monkeypatch.setattr(cpu_precision, "_has_instructions_for", lambda _: True)
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    command("train", *map(observe.upgrade_override, COMMANDS[name]))
    expected = RESUMED[name]

    losses = observe.read_losses(f"runs/{name}")
    actual = {key: losses.get(key) for key in expected["losses"]}
    assert actual == pytest.approx(expected["losses"], rel=2e-3, abs=1e-5)

    checkpoints = observe.read_checkpoints(f"runs/{name}")
    assert checkpoints["kept_steps"] == expected["kept_steps"]
    assert checkpoints["loaded_step"] == expected["loaded_step"]
    assert checkpoints["best_score"] == pytest.approx(expected["best_score"], rel=2e-3)


def test_prepared_corpus_passes_check_and_trains():
    assert "No problems" in command("check", "prepared").out
    small_batches = "data.batch_size=1", "data.validation_size=1"
    output = train_voice("conv_voice", "data.path=prepared", *small_batches).out
    assert "1 training, 1 validation" in output
    assert "Finished at step 2" in output


@pytest.fixture
def scripted_whisper(monkeypatch):
    """Replace Whisper, which needs a download, with its transcripts of the pinned reading."""
    first, last = Path("reading.txt").read_text().splitlines()
    [left_out] = csv.DictReader(Path("prepared/left_out.csv").read_text().splitlines())
    transcripts = iter([first, left_out["heard"], last])
    monkeypatch.setattr(Whisper, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(Whisper, "get_language_code", lambda *_: "en")
    monkeypatch.setattr(Whisper, "detect_language", lambda *_: "en")
    monkeypatch.setattr(Whisper, "transcribe", lambda *_, **__: next(transcripts))
    monkeypatch.setattr(Whisper, "time_tokens", time_tokens)


def test_repeating_prepare_loses_nothing(scripted_whisper):
    def read_corpus_files():
        paths = [Path("prepared/metadata.csv"), *Path("prepared/wavs").glob("*.wav")]
        return {path.name: path.read_bytes() for path in paths}

    before = read_corpus_files()
    assert len(before) == 3
    command("prepare", "reading.flac", "-o", "prepared")
    assert read_corpus_files() == before
    assert "Both brothers" in Path("prepared/left_out.csv").read_text()
