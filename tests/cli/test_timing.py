"""Timing the parts of a step, and the profilers."""

import csv
import json
from pathlib import Path

import pytest

from tests.cli.commands import metric, train
from tests.voices import train_voice

EVERY_STEP = "run_dir=run", "trainer.log_every_n_steps=1"


def read_last_step_times():
    """Return the seconds that the last step and each of its parts took, by short name."""
    rows = csv.DictReader(Path("run/metrics.csv").read_text().splitlines())
    last_row = [row for row in rows if row["time/step_seconds"]][-1]
    times = {}
    for name, value in last_row.items():
        if value and name.endswith("_seconds") and name != "time/epoch_seconds":
            times[name.removeprefix("time/").removesuffix("_seconds")] = float(value)
    return times


def test_gan_step_parts_add_up_to_the_step():
    train(*EVERY_STEP, "log_time_parts=true", "model.generator_update.average_decay=0.9")
    parts = read_last_step_times()
    step = parts.pop("step")
    expected = {"data_wait", "other", "generator_averaging"}
    for network in ("generator", "discriminator"):
        expected.update(
            f"{network}_{part}" for part in ("forward", "loss", "backward", "optimizer")
        )
    assert set(parts) == expected
    assert min(parts.values()) > 0
    assert sum(parts.values()) == pytest.approx(step, abs=0.1)


def test_single_network_parts_have_no_prefix_and_timing_changes_no_loss(tones):
    train_voice("conv_voice", f"data.path={tones}", *EVERY_STEP, "log_time_parts=true")
    expected = {"step", "data_wait", "other", "forward", "loss", "backward", "optimizer"}
    assert set(read_last_step_times()) - {"averaging"} == expected
    train_voice("conv_voice", f"data.path={tones}", "run_dir=plain", EVERY_STEP[1])
    assert metric("plain", "train/loss") == metric("run", "train/loss")
    assert not metric("plain", "time/forward_seconds")


def test_pytorch_profiler_traces_three_steps():
    train("run_dir=run", "trainer.profiler=pytorch", "trainer.max_steps=14", "log_time_parts=true")
    [trace] = Path("run/profile").glob("*.json")
    names = [event.get("name") for event in json.loads(trace.read_text())["traceEvents"]]
    assert "aten::convolution_backward" in names
    assert names.count("discriminator_backward") == 3


def test_simple_profiler_writes_a_table():
    train("run_dir=run", "trainer.profiler=simple")
    assert "training_step" in Path("run/profile/fit-simple.txt").read_text()
    assert "pytorch" in train("trainer.profiler=pytorh", status=2).err
