"""`lt_tts.train`, `lt_tts.build`, and the Trainer's debugging options."""

from pathlib import Path

import lightning
import numpy as np
import pytest
import torch

import lt_tts
from lt_tts.audio import MelConfig, MelTransform
from lt_tts.losses import MelLoss
from lt_tts.models.melgan import MelGANGenerator
from lt_tts.tasks import VocoderTask
from tests.cli.commands import metric, saved_steps, tiny, train
from tests.voices import train_voice

QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}


def test_train_returns_its_result_and_resumes():
    first = lt_tts.train(*tiny())
    assert (first.run_dir, first.step) == (Path("runs/melgan_stft-demo"), 4)
    assert first.score == pytest.approx(metric(first.run_dir, "val/mel_l1")[4])
    assert lt_tts.train(*tiny("trainer.max_steps=6")).step == 6
    assert saved_steps(first.run_dir) == [4, 6]
    with pytest.raises(lt_tts.UserError, match=r"Did you mean data\.path"):
        lt_tts.train("data.pth=x")


def test_built_task_trains_the_same_under_any_trainer():
    setup = lt_tts.build(*tiny())
    trainer = lightning.Trainer(max_steps=4, accelerator="cpu", **QUIET)
    trainer.fit(setup.module, datamodule=setup.data)
    trainer.save_checkpoint("own.ckpt")
    audio = np.sin(np.arange(3000, dtype=np.float32))
    expected = lt_tts.load(lt_tts.train(*tiny()).run_dir).vocode(audio, 22_050)
    assert np.array_equal(lt_tts.load("own.ckpt").vocode(audio, 22_050), expected)


def test_vocoder_task_takes_plain_batches_of_audio():
    class Discriminator(torch.nn.Linear):
        def forward(self, audio, mel):
            return super().forward(audio)

    mel = MelConfig()
    generator = MelGANGenerator(80, channels=16)
    task = VocoderTask(generator, Discriminator(2048, 1), MelTransform(mel), [MelLoss(mel)])
    trainer = lightning.Trainer(max_steps=2, accelerator="cpu", **QUIET)
    batches = torch.utils.data.DataLoader([{"audio": torch.randn(2048)}] * 4, batch_size=2)
    trainer.fit(task, batches, batches)
    assert trainer.callback_metrics["val/mel"] > 0


def test_fast_dev_run_leaves_the_real_run_alone():
    train("run_dir=run")
    assert "Finished at step 1." in train("run_dir=run", "trainer.fast_dev_run=true").out
    assert "Finished at step 3." in train("+trainer.fast_dev_run=3").out
    assert saved_steps("run") == [4]
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("switch", "distinct"), [("overfit_batches", 2), ("limit_train_batches", 6)]
)
def test_epoch_limited_to_a_few_batches(switch, distinct):
    frozen = "model.generator_optimizer.lr=0", "model.discriminator_start_step=99"
    every_step = "trainer.log_every_n_steps=1", "trainer.max_steps=6", "run_dir=run"
    train(f"trainer.{switch}=2", *frozen, *every_step)
    assert len(set(metric("run", "train/log_magnitude").values())) == distinct
    assert list(metric("run", "epoch").values())[-1] == 2


def test_detect_anomaly_names_the_operation():
    loss = "+model.losses.bad={_target_:tests.training.test_api.bad_loss,_partial_:true}"
    with pytest.raises(RuntimeError, match="SqrtBackward0"):
        train(loss, "trainer.detect_anomaly=true")


def bad_loss(fake, real):
    """Return zeros whose gradient is NaN."""
    return (0 * fake).sqrt() * 0


def test_explicit_default_does_not_block_a_resume(tones):
    command = f"data.path={tones}", "run_dir=run"
    train_voice("fastspeech", *command)
    added = "+model.network.prosody_layers=0", "+model.optimizer.amsgrad=false"
    train_voice("fastspeech", *command, *added, "trainer.max_steps=3")
    refusal = train_voice("fastspeech", *command, "+model.network.prosody_layers=1", status=2)
    assert "model.network.prosody_layers: 0 -> 1" in refusal.err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("init_strict=no", "true or false"),
        ("data.path=", "is empty"),
        ("data.path=~nobody9", "~/name"),
    ],
)
def test_ambiguous_value_is_refused(override, message):
    assert message in train(override, status=2).err
