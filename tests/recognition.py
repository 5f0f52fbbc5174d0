"""A tiny recognizer and a tiny classifier, for the corpus of tones in tests/voices.py."""

import csv

import soundfile

from tests.cli.commands import command, merge_overrides

NETWORKS = {
    "rnnt": "{width:32,lower_layers:1,upper_layers:1,predictor_width:16,joint_width:32,"
    "tail_frames:8,dropout:0.05}",
    "speaker_id": "{width:16,dilations:[1,2],pooled_width:16}",
}
# These are enough to learn the tones. The recognizer has no masks, which could hide a whole letter.
LEARNING_OVERRIDES = {
    "rnnt": [
        "trainer.max_steps=400",
        "model.update.schedule.length=400",
        "trainer.val_check_interval=100",
        "model.augment={frequency_masks:0,time_masks_per_second:0}",
        "samples.count=2",
    ],
    "speaker_id": [
        "trainer.max_steps=60",
        "model.update.schedule.length=60",
        "trainer.val_check_interval=30",
        "+model.metrics.f1={_target_:torchmetrics.F1Score,average:macro}",
    ],
}


def tiny_recognition(model, *overrides):
    """Return the arguments that train a tiny version of a recipe for two steps."""
    defaults = [
        f"model={model}",
        f"model.network={NETWORKS[model]}",
        "model.optimizer.lr=0.01",
        "model.update.schedule.warmup_steps=5",
        "data.batch_size=8",
        "trainer.accelerator=cpu",
        "trainer.max_steps=2",
        "samples.count=0",
        "logger=none",
    ]
    return merge_overrides(defaults, overrides)


def train_recognition(model, *overrides, status=0):
    """Train a tiny version of a recipe in this process."""
    return command("train", *tiny_recognition(model, *overrides), status=status)


def read_test_rows(run):
    """Return the test split of the `recognition` fixture, with each row's `path` and `audio`."""
    corpus = run.parent / "tones"
    with (corpus / "metadata.csv").open() as file:
        rows = list(csv.DictReader(file, delimiter="|"))[:12]
    for row in rows:
        row["path"] = corpus / f"wavs/{row['id']}.wav"
        row["audio"] = soundfile.read(row["path"], dtype="float32")[0]
    return rows
