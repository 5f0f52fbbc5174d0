"""What is recorded of a release, and observed again of every later one. Public names only."""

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

# The folders of `7b75cce/` that later recordings use too.
BORROWED = ["corpus", "exports/parallel_wavegan"]
# CHANGELOG.md has the upgrade steps for these.
RENAMED_KEYS = {
    "checkpoint.every_n_steps": "checkpoint.every_n_train_steps",
    "checkpoint.keep_best": "checkpoint.save_top_k",
}


def upgraded(override):
    key, _, value = override.partition("=")
    return f"{RENAMED_KEYS.get(key, key)}={value}"


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    assert not status, out.getvalue()
    return out.getvalue()


def outputs(model, vocoded=True):
    """`vocoded` is False for a voice that the pinned vocoder does not fit."""
    loaded = lt_tts.load(model, trust=True)
    audio, rate = soundfile.read("corpus/wavs/u0.wav", 3000, dtype="float32")
    if hasattr(loaded, "vocode"):
        return {"audio": loaded.vocode(audio, rate, seed=3)}
    if hasattr(loaded, "speak"):
        options = {"speaker": loaded.speakers[-1], "speed": 1.25, "seed": 3}
        if not vocoded:
            return {"speech": loaded.speak("Bad, ace.", **options)}
        paired = lt_tts.load(model, vocoder="exports/parallel_wavegan", trust=True)
        return {
            "griffin_lim": loaded.speak("Bad, ace.", **options)[:3000],
            "vocoded": paired.speak("Bad, ace.", **options)[:3000],
        }
    if hasattr(loaded, "transcribe"):
        text = loaded.transcribe(audio, rate, beam=2)
        return {"text": np.array([*map(ord, text), 0]), "mel": loaded.mel(audio, rate)}
    return {"chances": np.array([p for _, p in sorted(loaded.probabilities(audio, rate).items())])}


def losses(run):
    """By step and name."""
    with Path(run, "metrics.csv").open() as file:
        return {
            f"{row['step']} {name}": float(value)
            for row in csv.DictReader(file)
            for name, value in row.items()
            if value and name.startswith(("train/", "val/", "optim/"))
        }


def checkpoints(run):
    """Return the steps that a run has kept, the step that its folder loads, and its best score."""

    def step_of(path):
        return int(re.match(r"step-(\d+)", Path(path).name)[1])

    return {
        "kept_steps": sorted(map(step_of, Path(run, "checkpoints").glob("step-*.ckpt"))),
        "loaded_step": step_of(lt_tts.load(run).path),
        "best_score": json.loads(Path(run, "run.json").read_text())["score"],
    }
