"""The recipe that `make demo` runs."""

import re
from pathlib import Path

import pytest

import lt_tts
from lt_tts.artifacts.checkpoint import list_checkpoints
from tests.cli.commands import ROOT, command, metric, weights_in
from tests.cli.test_configs import composed


def train_demo(*overrides):
    command("train", "experiment=demo", "trainer.accelerator=cpu", "logger=none", *overrides)


def changed_networks(before, after):
    return {name.partition(".")[0] for name in before if not before[name].equal(after[name])}


def test_the_vocoded_sentence_is_held_out_of_training():
    (sentence,) = re.findall(r"vocode .*/(\w+)\.flac", (ROOT / "Makefile").read_text())
    split = lt_tts.build("experiment=demo").data._split
    assert sentence in [clip.utterance.id for clip in split.validation]


@pytest.mark.slow
def test_it_updates_both_networks_and_beats_its_untrained_self():
    train_demo("run_dir=untrained", "trainer.max_steps=1", "model.generator_optimizer.lr=0")
    train_demo("run_dir=run", "checkpoint.keep_last=-1")

    joins_at = composed("experiment=demo")[0]["model"]["discriminator_start_step"]
    before_joining = weights_in(dict(list_checkpoints(Path("run/checkpoints")))[joins_at])
    assert changed_networks(weights_in("untrained"), before_joining) == {"generator"}
    assert changed_networks(before_joining, weights_in("run")) == {"generator", "discriminator"}

    def before_and_after(score):
        trained = metric("run", f"val/{score}")
        return metric("untrained", f"val/{score}")[1], trained[max(trained)]

    before, after = before_and_after("mel_l1")
    assert after < 0.6 * before
    before, after = before_and_after("pitch_error")
    assert after < 0.1 * before
    before, after = before_and_after("stoi")
    assert after > max(before + 0.02, 0.93)
