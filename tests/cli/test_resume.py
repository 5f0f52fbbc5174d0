"""Resuming a run, going back to an earlier checkpoint, and starting from another run's weights."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from lt_tts.artifacts.models import find_model
from tests.cli.commands import load_weights, metric, saved_steps, train
from tests.engine.toys import assert_identical
from tests.speech import folder_of_speech, speech, write

EVERY_STEP = (
    "trainer.log_every_n_steps=1",
    "checkpoint.every_n_train_steps=1",
    "checkpoint.keep_last=-1",
)


def read_files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_same_command_resumes_exactly():
    settings = (*EVERY_STEP, "model.discriminator_start_step=5", "data.mel=parallel_wavegan")
    train("run_dir=whole", "trainer.max_steps=10", *settings)
    for limit in (3, 7, 10):
        out = train(
            "run_dir=parts", f"trainer.max_steps={limit}", "data.num_workers=2", *settings
        ).out
    assert "Resuming from step 7" in out
    assert "Changed settings:\n  trainer.max_steps: 7 -> 10\nThe" in out
    assert_identical(load_weights("parts"), load_weights("whole"))
    assert metric("parts", "train/generator_loss") == metric("whole", "train/generator_loss")
    steps = [line.partition(",")[0] for line in Path("parts/metrics.csv").read_text().splitlines()]
    assert steps == ["step", *map(str, range(1, 11))]


def test_finished_run_has_nothing_to_do():
    train("run_dir=run")
    before = read_files("run/checkpoints"), Path("run/metrics.csv").read_text()
    assert "Nothing to do at step 4" in train("run_dir=run").out
    assert (read_files("run/checkpoints"), Path("run/metrics.csv").read_text()) == before


def test_new_learning_rate_takes_effect():
    train("run_dir=run")
    before = {name: value.clone() for name, value in load_weights("run").items()}
    out = train("run_dir=run", "trainer.max_steps=6", "model.generator_optimizer.lr=0.0").out
    assert "model.generator_optimizer.lr: 0.0005 -> 0.0" in out
    assert metric("run", "optim/generator_lr")[6] == 0
    changed = {
        name.split(".")[0]
        for name, value in load_weights("run").items()
        if not torch.equal(value, before[name])
    }
    assert changed == {"discriminator"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Return a finished run with a checkpoint for each step. Tests must not change it."""
    folder = tmp_path_factory.mktemp("finished") / "run"
    train(f"run_dir={folder}", "data.mel=parallel_wavegan", *EVERY_STEP)
    return folder


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.generator.channels=32", "model.generator.channels: 16 -> 32"),
        ("model.generator.dilations=[3]", "model.generator.dilations: [1] -> [3]"),
        ("model.generator_optimizer._target_=torch.optim.AdamW", "Adam -> torch.optim.AdamW"),
        ("model.generator_update.average_decay=0.9", "average_decay: null -> 0.9"),
        ("data.mel.f_max=7000", "data.mel.f_max: 7600 -> 7000"),
        ("data.path=other", "23 recordings -> 4 recordings"),
        ("data.validation_size=3", "validation split"),
        ("data.trim_db=30", "data.trim_db: null -> 30"),
        ("seed=3", "seed: 0 -> 3"),
        ("init_from=other", "init_from: null -> other"),
    ],
)
def test_incompatible_change_is_refused_and_leaves_the_run_alone(finished, override, message):
    folder_of_speech(Path("other"), 5)
    before = read_files(finished)
    err = train(f"run_dir={finished}", "data.mel.preset=parallel_wavegan", override, status=2).err
    assert message in err
    assert "run_dir=<another folder>" in err
    assert read_files(finished) == before


def test_corpus_may_move_but_not_change():
    train("run_dir=run", f"data.path={folder_of_speech(Path('here'), 3)}")
    Path("here").rename("there")
    assert (
        "data.path: here -> there"
        in train("run_dir=run", "data.path=there", "trainer.max_steps=5").out
    )
    write(Path("there/demo_02.flac"), speech(1) / 2)
    assert "other recordings" in train("run_dir=run", "data.path=there", status=2).err


def test_going_back_sets_later_checkpoints_aside(finished):
    shutil.copytree(finished, "run")
    train(
        "run_dir=run",
        "data.mel=parallel_wavegan",
        "resume=run/checkpoints/step-00000002.ckpt",
        "trainer.max_steps=3",
        *EVERY_STEP,
    )
    assert saved_steps("run") == list(metric("run", "train/generator_loss")) == [1, 2, 3]
    assert len(list(Path("run/checkpoints/set-aside").glob("*/*.ckpt"))) == 2
    assert_identical(load_weights("run"), load_weights(finished / "checkpoints/step-00000003.ckpt"))


def test_damaged_newest_checkpoint_falls_back_to_the_previous_one(finished):
    shutil.copytree(finished, "run")
    os.truncate(find_model("run").path, 5000)
    result = train("run_dir=run", "data.mel=parallel_wavegan", *EVERY_STEP)
    assert "cut short" in result.err
    assert "Resuming from step 3" in result.out
    assert_identical(load_weights("run"), load_weights(finished))


def test_another_runs_checkpoint_needs_its_own_folder(finished):
    from_step_2 = (f"resume={finished}/checkpoints/step-00000002.ckpt", "data.mel=parallel_wavegan")
    train("run_dir=fork", *from_step_2)
    assert_identical(load_weights("fork"), load_weights(finished))
    assert "Nothing to do at step 4" in train("run_dir=fork", *from_step_2).out
    from_step_3 = (
        f"ckpt_path={finished}/checkpoints/step-00000003.ckpt",
        "data.mel=parallel_wavegan",
    )
    assert "already holds a run" in train("run_dir=fork", *from_step_3, status=2).err


@pytest.mark.parametrize("key", ["ckpt_path", "resume"])
def test_repeating_a_command_that_goes_back_continues(finished, key):
    shutil.copytree(finished, "run")
    common = "run_dir=run", "data.mel=parallel_wavegan", "checkpoint.keep_last=1"
    going_back = *common, f"{key}=run/checkpoints/step-00000002.ckpt"
    assert "Resuming from step 2" in train(*going_back, "trainer.max_steps=3").out
    assert 2 not in saved_steps("run")  # That file has been deleted, and is not needed again.
    assert "Resuming from step 3" in train(*going_back).out
    assert_identical(load_weights("run"), load_weights(finished))
    assert "Resuming from step 4" in train(*common, "ckpt_path=last").out


def test_going_back_with_another_learning_rate_is_a_new_attempt(finished):
    shutil.copytree(finished, "run")
    going_back = "run_dir=run", "ckpt_path=run/checkpoints/step-00000002.ckpt"
    for rate in (0.01, 0.02):
        settings = "data.mel=parallel_wavegan", f"model.generator_optimizer.lr={rate}", *EVERY_STEP
        assert "Resuming from step 2" in train(*going_back, *settings).out


def test_new_ckpt_path_does_not_read_the_newest_checkpoint(finished):
    shutil.copytree(finished, "run")
    os.truncate(find_model("run").path, 5000)
    going_back = "ckpt_path=run/checkpoints/step-00000002.ckpt"
    result = train("run_dir=run", "data.mel=parallel_wavegan", going_back)
    assert "Resuming from step 2" in result.out
    assert "cut short" not in result.err


FROZEN = (
    "model.generator_optimizer.lr=0.0",
    "model.discriminator_optimizer.lr=0.0",
    "trainer.max_steps=1",
)


def test_init_from_takes_only_weights_and_mel_settings(finished):
    shutil.copytree(finished, "source")
    write(Path("corpus/a.wav"), speech(), 16_000)
    train("run_dir=run", "init_from=source", "data.path=corpus", *FROZEN)
    new_run, source = find_model("run"), find_model("source")
    assert_identical(load_weights("run"), load_weights("source"))
    assert new_run.step == int(new_run.checkpoint["optimizer_states"][0]["state"][0]["step"]) == 1
    for key in ("mel", "mel_statistics"):
        assert new_run.header[key] == source.header[key] is not None
    shutil.rmtree("source")
    assert "Resuming" in train("run_dir=run", "init_from=source", "data.path=corpus").out


def test_init_from_without_a_discriminator(finished):
    checkpoint = find_model(finished).checkpoint
    generator = {
        name: value
        for name, value in checkpoint["state_dict"].items()
        if name.startswith("generator.")
    }
    torch.save(checkpoint | {"state_dict": generator}, "generator.ckpt")
    assert "has no discriminator" in train("run_dir=run", "init_from=generator.ckpt", *FROZEN).out
    assert_identical({name: load_weights("run")[name] for name in generator}, generator)


def test_init_from_lists_weights_that_do_not_fit(finished):
    other = (
        "run_dir=run",
        f"init_from={finished}",
        "model.generator.dilations=[1,3]",
        "data.mel.n_mels=40",
    )
    assert "init_strict=false" in train(*other, *FROZEN, status=2).err
    err = train(*other, "init_strict=false", *FROZEN).err
    assert "missing from the file: stages.0.blocks.1.dilated.bias" in err
    assert "input.parametrizations.weight.original1 ([16, 80, 7] there, [16, 40, 7] here)" in err
    assert "n_mels: 80 -> 40" in err
    assert torch.equal(
        load_weights("run")["generator.output.bias"],
        load_weights(finished)["generator.output.bias"],
    )
