"""`lt-tts train` from start to finish, on a tiny MelGAN."""

import math
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from lt_tts import load
from lt_tts.artifacts.models import find_model
from tests.cli.commands import command, load_weights, metric, saved_steps, train
from tests.engine.toys import assert_close, assert_identical
from tests.speech import DEMO_CLIPS, folder_of_speech


def test_run_writes_its_files_and_suggests_a_working_command():
    out = train("trainer.val_check_interval=3", "samples.count=2").out
    folder = Path("runs/melgan_stft-demo")
    assert "embedded demo corpus" in out
    assert (
        yaml.safe_load((folder / "config.yaml").read_text())["data"]["mel"]["sample_rate"] == 22_050
    )
    log = (folder / "train.log").read_text()
    assert [line.split()[3] for line in log.splitlines() if ": val/" in line] == ["3:", "4:"]
    (best,) = (folder / "checkpoints").glob("step-00000004-*")
    assert best.name == f"step-00000004-mel_l1-{metric(folder, 'val/mel_l1')[4]:.4f}.ckpt"
    assert len(list(folder.glob("samples/step-0000000[34]/*"))) == 2 * 2 * 3
    assert {path.name for path in Path().iterdir()} == {"runs"}

    suggested = out.splitlines()[-1].partition("lt-tts ")[2].split()
    command(*(DEMO_CLIPS[0] if word == "some.wav" else word for word in suggested))
    assert soundfile.info("out/demo_01.wav").frames == soundfile.info(DEMO_CLIPS[0]).frames


def test_melgan_learns_to_follow_the_mels_of_held_out_speech():
    Path("test.txt").write_text(DEMO_CLIPS[0].stem)
    train(
        "run_dir=run",
        "data.test_ids=test.txt",
        "data.batch_size=4",
        "data.segment_length=2048",
        "data.mel.standardize=true",
        "trainer.max_steps=250",
        "model.discriminator_start_step=200",
        "model.generator.channels=64",
        "model.generator.identity_shortcuts=true",
        "model.generator_optimizer.lr=2e-3",
        "+model.losses.mel={}",
    )
    vocoder = load("run")
    audio, rate = soundfile.read(DEMO_CLIPS[0])
    target = vocoder.mel(audio, rate)
    predicted = vocoder.mel(vocoder.vocode(audio, rate), rate)
    best_constant = np.median(target, axis=1, keepdims=True)
    assert np.abs(predicted - target).mean() < 0.75 * np.abs(best_constant - target).mean()


def test_seed_determines_the_run():
    for name, seed in [("first", 0), ("again", 0), ("other", 1)]:
        train(f"run_dir={name}", f"seed={seed}")
    assert_identical(load_weights("first"), load_weights("again"))
    assert metric("first", "train/log_magnitude") != metric("other", "train/log_magnitude")


def test_accumulation_equals_a_larger_batch():
    train("run_dir=one", "data.batch_size=4", "trainer.precision=64-true")
    train("run_dir=two", "trainer.accumulate_grad_batches=2", "trainer.precision=64-true")
    assert_close(load_weights("one"), load_weights("two"))


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_trains(precision):
    train(
        "run_dir=run",
        f"trainer.precision={precision}",
        "samples.count=1",
        "trainer.gradient_clip_val=1",
    )
    assert math.isfinite(metric("run", "val/mel_l1")[4])
    assert metric("run", "optim/generator_skipped") == {4: 0}
    assert (metric("run", "optim/discriminator_loss_scale")[4] > 1) == (precision == "16-mixed")


def test_intervals_and_limits_in_epochs():
    folder_of_speech(Path("corpus"), 7)
    by_epochs = [
        "trainer.check_val_every_n_epoch=2",
        "trainer.log_every_n_epochs=1",
        "checkpoint.every_n_epochs=1",
    ]
    train(
        "run_dir=run",
        "data.path=corpus",
        "trainer.max_steps=-1",
        "trainer.max_epochs=3",
        "checkpoint.keep_last=-1",
        *by_epochs,
    )
    assert list(metric("run", "train/log_magnitude")) == saved_steps("run") == [3, 6, 9]
    assert list(metric("run", "val/mel_l1")) == [6, 9]


def test_time_limit_counts_from_each_start():
    for _ in range(2):
        train(
            "run_dir=run", "trainer.max_steps=-1", "trainer.max_time=1s", "checkpoint.keep_last=-1"
        )
    first, second = saved_steps("run")
    assert 0 < first < second
    assert list(metric("run", "val/mel_l1")) == [first, second]


@pytest.mark.parametrize("override", ["trainer.limit_val_batches=0", "data.validation_size=0"])
def test_run_without_validation(override):
    train("run_dir=run", override, "samples.count=1")
    assert not metric("run", "val/mel_l1")
    assert find_model("run").path.name == "step-00000004.ckpt"
    assert Path("run/samples/step-00000004").is_dir()


def test_test_split_is_scored_at_the_end():
    Path("test.txt").write_text("demo_01|Text.\ndemo_02|Text.\n")
    out = train("run_dir=run", "data.test_ids=test.txt", "data.validation_batch_size=5").out
    assert "21 training, 1 validation, 2 test" in out
    assert list(metric("run", "test/mel_l1")) == list(metric("run", "test/adversarial")) == [4]
    assert "step 4: test/" in Path("run/train.log").read_text()


@pytest.mark.parametrize("count", [1, 3])
def test_tiny_corpus_at_a_path_with_special_characters(count, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder_of_speech(Path("mes données (v=2), final"), count)
    train("data.path=~/mes données (v=2), final", "data.batch_size=8")
    assert saved_steps("runs/melgan_stft-mes_données_v_2_final") == [4]


def test_early_stopping_ends_the_run():
    train(
        "run_dir=run",
        "callbacks=early_stopping",
        "callbacks.early_stopping.patience=2",
        "callbacks.early_stopping.min_delta=100",
        "trainer.val_check_interval=2",
        "trainer.max_steps=50",
    )
    assert saved_steps("run")[-1] == 6


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model=melgen", "Did you mean melgan?"),
        ("trainer.max_step=5", "Did you mean trainer.max_steps?"),
        ("+trainer.max_step=5", "Did you mean max_steps?"),
        ("+model.generator.chanels=5", "Did you mean channels?"),
        ("+model.loss_weights.stft=5", "loss_weights names 'stft'"),
        ("model.update_order=simultanous", "Did you mean simultaneous?"),
        ("model.generator_optimizer.name=adamw", "Did you mean"),
        ("model.generator_optimizer.lr=-1", "model.generator_optimizer: Invalid learning rate"),
        ("model.generator_update.train_only=decoder", "matches no parameter"),
        ("data.mel.hop_length=128", "upsample_factors=[4,4,4,2]"),
        ("data.mel=hifi_gan", "Did you mean hifigan?"),
        ("data.segment_length=1000", "Try 1024"),
        ("data.batch_size=0", "batch_size must be a whole number"),
        ("data.path=nowhere", "There is no corpus at nowhere"),
        ("data.test_ids=nowhere", "no list of test ids at nowhere"),
        ("init_from=nowhere", "There is no model at nowhere"),
        ("resume=false", "resume is auto, or"),
        ("trainer.precision=12", "trainer.precision cannot be 12"),
        ("trainer.accelerator=tpu", "trainer: "),
        ("trainer.max_time=soon", "DD:HH:MM:SS"),
        ("trainer.num_nodes=2", "torchrun or srun"),
        ("seed=1,2", "--multirun"),
        ("melgan", "Write key=value"),
    ],
)
def test_mistake_gets_a_short_message_and_leaves_no_folder(override, message):
    err = train("run_dir=run", override, status=2).err
    assert message in err
    assert len(err.splitlines()) <= 6
    assert not Path("run").exists()


def test_mistyped_monitor_is_caught_before_the_first_step():
    assert (
        "Did you mean val/mel_l1?"
        in train("run_dir=run", "checkpoint.monitor=val/mel", status=2).err
    )
    assert not saved_steps("run")
    train("run_dir=run", "checkpoint.monitor=val/adversarial", "trainer.val_check_interval=1")
    assert list(metric("run", "val/adversarial_best")) == [3, 4]


def test_folder_with_other_files_is_refused():
    Path("config.yaml").write_text("mine")
    assert "would be lost" in train("run_dir=.", status=2).err
    assert Path("config.yaml").read_text() == "mine"
