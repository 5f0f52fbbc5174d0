"""Helpers that read a model's outputs, losses and checkpoints through the public interface.

The recording scripts call them with a release's code, and the tests call them with today's.
"""

import contextlib
import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import soundfile

import lt_tts
from lt_tts.cli.main import main

# The folders in `7b75cce/` that later recordings also use.
SHARED_FOLDERS = ["corpus", "exports/parallel_wavegan"]

# CHANGELOG.md has the upgrade steps for these config keys.
RENAMED_KEYS = {
    "checkpoint.every_n_steps": "checkpoint.every_n_train_steps",
    "checkpoint.keep_best": "checkpoint.save_top_k",
}


def upgrade_override(override):
    """Return a recorded `key=value` override with the key's current name."""
    key, _, value = override.partition("=")
    return f"{RENAMED_KEYS.get(key, key)}={value}"


def run_cli(*arguments):
    """Run an `lt-tts` command in this process, and check that it succeeds."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
    assert not status, stdout.getvalue()


def compute_outputs(path, use_vocoder=True):
    """Load a model and return its outputs for a fixed input, as arrays by name.

    Args:
        path: A run folder or an export.
        use_vocoder: Whether a voice also speaks through the pinned vocoder. Pass False for a voice
            that produces audio itself, or whose mels do not fit that vocoder.
    """
    model = lt_tts.load(path, trust=True)
    audio, rate = soundfile.read("corpus/wavs/u0.wav", 3000, dtype="float32")

    if hasattr(model, "vocode"):
        return {"audio": model.vocode(audio, rate, seed=3)}

    if hasattr(model, "speak"):
        options = {"speaker": model.speakers[-1], "speed": 1.25, "seed": 3}
        if not use_vocoder:
            return {"speech": model.speak("Bad, ace.", **options)}
        with_vocoder = lt_tts.load(path, vocoder="exports/parallel_wavegan", trust=True)
        return {
            "griffin_lim": model.speak("Bad, ace.", **options)[:3000],
            "vocoded": with_vocoder.speak("Bad, ace.", **options)[:3000],
        }

    if hasattr(model, "transcribe"):
        text = model.transcribe(audio, rate, beam=2)
        # The final zero keeps the array from being empty when nothing is recognized.
        code_points = [ord(character) for character in text] + [0]
        return {"text": np.array(code_points), "mel": model.mel(audio, rate)}

    probabilities = model.probabilities(audio, rate)
    return {"chances": np.array([probabilities[label] for label in sorted(probabilities)])}


def read_losses(run):
    """Return a run's logged losses and optimizer statistics, with keys such as "3 train/mel"."""
    losses = {}
    with Path(run, "metrics.csv").open() as file:
        for row in csv.DictReader(file):
            for name, value in row.items():
                if value and name.startswith(("train/", "val/", "optim/")):
                    losses[f"{row['step']} {name}"] = float(value)
    return losses


def read_checkpoints(run):
    """Return the steps that a run has kept, the step that its folder loads, and its best score."""
    paths = Path(run, "checkpoints").glob("step-*.ckpt")
    return {
        "kept_steps": sorted(_parse_step(path) for path in paths),
        "loaded_step": _parse_step(lt_tts.load(run).path),
        "best_score": json.loads(Path(run, "run.json").read_text())["score"],
    }


def _parse_step(path):
    return int(re.match(r"step-(\d+)", Path(path).name)[1])


def write_json(path, mapping):
    """Write a JSON object with one line for each of its keys."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items()]
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")
