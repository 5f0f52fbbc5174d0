"""The recipe that `make demo` runs."""

import re
from pathlib import Path

import pytest

import lt_tts
from lt_tts.artifacts.checkpoint import list_checkpoints
from tests.cli.commands import ROOT, command, load_weights, metric
from tests.cli.test_configs import compose_config


def train_demo(*overrides):
    command("train", "experiment=demo", "trainer.accelerator=cpu", "logger=none", *overrides)


def changed_networks(before, after):
    """Return the roles of the networks that differ between two state dicts."""
    return {name.partition(".")[0] for name in before if not before[name].equal(after[name])}


def test_vocoded_sentence_is_held_out_of_training():
    (sentence,) = re.findall(r"vocode .*/(\w+)\.flac", (ROOT / "Makefile").read_text())
    split = lt_tts.build("experiment=demo").data._split
    assert sentence in [clip.utterance.id for clip in split.validation]


@pytest.mark.slow
def test_demo_updates_both_networks_and_beats_the_untrained_model():
    train_demo("run_dir=untrained", "trainer.max_steps=1", "model.generator_optimizer.lr=0")
    train_demo("run_dir=run", "checkpoint.keep_last=-1")

    start_step = compose_config("experiment=demo")[0]["model"]["discriminator_start_step"]
    before_discriminator = load_weights(dict(list_checkpoints(Path("run/checkpoints")))[start_step])
    assert changed_networks(load_weights("untrained"), before_discriminator) == {"generator"}
    assert changed_networks(before_discriminator, load_weights("run")) == {
        "generator",
        "discriminator",
    }

    def before_and_after(score):
        trained = metric("run", f"val/{score}")
        return metric("untrained", f"val/{score}")[1], trained[max(trained)]

    before, after = before_and_after("mel_l1")
    assert after < 0.6 * before
    before, after = before_and_after("pitch_error")
    assert after < 0.1 * before
    before, after = before_and_after("stoi")
    assert after > max(before + 0.02, 0.93)
