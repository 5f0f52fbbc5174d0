"""Tests that Lightning still has the behaviors that lightning_patches.py works around.

If one of these fails, Lightning has changed, and a patch may be broken or no longer needed. The
other tests in this folder check that the patches have the intended effect.
"""

from contextlib import contextmanager

import pytest
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.plugins import MixedPrecision
from torch.utils.data import DataLoader

from lt_tts.engine.lightning_patches import TrainerPatches
from tests.engine.toys import Recorder, assert_identical, build, examples, make_trainer, weights

LOADER = DataLoader(torch.ones(5, 1))


class ManualModule(LightningModule):
    """A plain LightningModule with two optimizers and manual optimization."""

    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.layers = torch.nn.ModuleList([torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)])
        self.validated = []

    def configure_optimizers(self):
        return [torch.optim.SGD(layer.parameters()) for layer in self.layers]

    def training_step(self, batch):
        self.log("value", 1.0)
        for optimizer in self.optimizers():
            optimizer.step()

    def validation_step(self, batch):
        self.validated.append(self.global_step)


@pytest.mark.parametrize("setting", [{"accumulate_grad_batches": 2}, {"gradient_clip_val": 1.0}])
def test_lightning_rejects_accumulation_and_clipping(setting):
    with pytest.raises(MisconfigurationException, match="manual optimization"):
        make_trainer(max_steps=1, **setting).fit(ManualModule(), LOADER)


def test_lightning_counts_optimizer_steps_but_logs_and_validates_by_batch():
    module = ManualModule()
    logger = Recorder()
    trainer = make_trainer(max_epochs=1, logger=logger, log_every_n_steps=2, val_check_interval=2)
    trainer.fit(module, LOADER, DataLoader(torch.ones(1)))
    assert trainer.global_step == 10
    assert list(logger.series("value")) == [1, 3]
    assert module.validated == [4, 8]


def test_lightning_has_one_grad_scaler():
    trainer = make_trainer(plugins=[MixedPrecision("16-mixed", "cpu")])
    scaler = trainer.precision_plugin.scaler
    patches = TrainerPatches(trainer)
    assert patches.detach_scaler() is scaler is not None
    assert trainer.precision_plugin.scaler is None
    patches.undo()
    assert trainer.precision_plugin.scaler is scaler


def test_lightning_checkpoint_has_expected_progress_and_timer_keys(tmp_path):
    trainer = make_trainer(max_steps=4, max_time="00:01:00:00")
    trainer.fit(ManualModule(), LOADER)
    trainer.save_checkpoint(tmp_path / "stock.ckpt")
    checkpoint = torch.load(tmp_path / "stock.ckpt")
    loop = checkpoint["loops"]["fit_loop"]
    assert loop["epoch_progress"]["current"]["completed"] == 1  # After only 2 of 5 batches.
    assert set(loop["epoch_loop.batch_progress"]) == {"total", "current", "is_last_batch"}
    assert Timer().state_key == "Timer"
    assert "Timer" in checkpoint["callbacks"]


def test_validation_interval_can_be_a_duration():
    logger = Recorder()
    loader = DataLoader(examples(3))
    make_trainer(max_epochs=2, val_check_interval="00:00:00:00", logger=logger).fit(
        build("tokens"), loader, loader
    )
    assert list(logger.series("val/loss")) == [1, 2, 3, 4, 5, 6]


def test_trainer_keeps_settings_for_second_fit():
    def train(*limits):
        module = build("tokens", optimizer=torch.optim.SGD)
        loader = DataLoader(examples(8), batch_size=2)
        trainer = make_trainer(accumulate_grad_batches=2, gradient_clip_val=0.1, max_epochs=1)
        for limit in limits:
            trainer.fit_loop.max_epochs = limit
            trainer.fit(module, loader)
        assert (trainer.accumulate_grad_batches, trainer.gradient_clip_val) == (2, 0.1)
        return trainer.global_step, weights(module)

    assert_identical(train(1, 3), train(3))


def test_lightning_has_the_patched_private_hooks():
    calls = []
    trainer = make_trainer(max_epochs=1)

    @contextmanager
    def timed():
        calls.append("before")
        yield
        calls.append("after")

    def batches():
        for batch in LOADER:
            calls.append("fetch")
            yield batch

    assert callable(trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor)
    TrainerPatches(trainer).time_data_loading(timed)
    trainer.fit(ManualModule(), batches())
    assert "before fetch after before fetch after" in " ".join(calls)
