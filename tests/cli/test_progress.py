"""The progress lines and validation lines of a run."""

import logging
import re
from pathlib import Path
from types import SimpleNamespace

from lt_tts.training import callbacks
from tests.cli.commands import train
from tests.engine.toys import build, examples, fit


def test_time_left_follows_the_slower_steps_once_the_discriminator_starts(monkeypatch, caplog):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(callbacks, "time", clock)

    def advance_clock(role):
        clock.seconds += {"generator": 60, "discriminator": 120}[role]

    task = build("gan", discriminator_start_step=3)
    task.after_update = advance_clock
    with caplog.at_level(logging.INFO, "lt_tts"):
        fit(task, examples(8), max_steps=6, callbacks=[callbacks.ProgressReport(show_bar=True)])
    assert "step 3/6, 0:03:00 left, 60.00 s/step, generator loss" in caplog.text
    assert "step 4/6, 0:06:00 left, 180.00 s/step, generator loss" in caplog.text


def test_terminal_shows_main_metrics_and_log_has_all():
    out = train("run_dir=run").out
    assert re.findall(r"val/\w+", re.search("step 4: .*", out)[0]) == ["val/mel_l1"]
    assert "val/discriminator_loss" in Path("run/train.log").read_text()
