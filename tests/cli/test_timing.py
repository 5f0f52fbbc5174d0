import csv
import json
from pathlib import Path

import pytest

from tests.cli.commands import metric, train
from tests.voices import train_voice

EVERY_STEP = "run_dir=run", "trainer.log_every_n_steps=1"


def parts_of_last_step():
    *_, row = (
        row
        for row in csv.DictReader(Path("run/metrics.csv").read_text().splitlines())
        if row["time/step_seconds"]
    )
    times = {n: float(v) for n, v in row.items() if v and n.endswith("_seconds")}
    times.pop("time/epoch_seconds", None)
    return {name[len("time/") : -len("_seconds")]: value for name, value in times.items()}


def test_a_gans_parts_add_up_to_its_step():
    train(*EVERY_STEP, "log_time_parts=true", "model.generator_update.average_decay=0.9")
    parts = parts_of_last_step()
    step = parts.pop("step")
    assert set(parts) == {"data_wait", "other", "generator_averaging"} | {
        f"{network}_{part}"
        for network in ("generator", "discriminator")
        for part in ("forward", "loss", "backward", "optimizer")
    }
    assert min(parts.values()) > 0
    assert sum(parts.values()) == pytest.approx(step, abs=0.1)


def test_one_networks_parts_have_no_prefix_and_timing_changes_nothing(tones):
    train_voice("conv_voice", f"data.path={tones}", *EVERY_STEP, "log_time_parts=true")
    expected = {"step", "data_wait", "other", "forward", "loss", "backward", "optimizer"}
    assert set(parts_of_last_step()) - {"averaging"} == expected
    train_voice("conv_voice", f"data.path={tones}", "run_dir=plain", EVERY_STEP[1])
    assert metric("plain", "train/loss") == metric("run", "train/loss")
    assert not metric("plain", "time/forward_seconds")


def test_the_profiler_writes_a_trace_of_three_steps():
    train("run_dir=run", "trainer.profiler=pytorch", "trainer.max_steps=14", "log_time_parts=true")
    [trace] = Path("run/profile").glob("*.json")
    names = [event.get("name") for event in json.loads(trace.read_text())["traceEvents"]]
    assert "aten::convolution_backward" in names
    assert names.count("discriminator_backward") == 3


def test_the_other_profilers_write_tables():
    train("run_dir=run", "trainer.profiler=simple")
    assert "training_step" in Path("run/profile/fit-simple.txt").read_text()
    assert "pytorch" in train("trainer.profiler=pytorh", status=2).err
