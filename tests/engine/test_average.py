"""Tests for the exponential moving average of the weights."""

import pytest
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn
from torch.utils.data import DataLoader, default_collate

from lt_tts.artifacts.checkpoint import extract_weights, read_checkpoint
from lt_tts.engine import Checkpoints, UpdateConfig
from tests.engine.toys import (
    Recorder,
    assert_close,
    assert_identical,
    build,
    examples,
    make_trainer,
    weights,
)

DATA = examples(24)


def train(averaged, **options):
    """Train a GAN, and return it with the average of its generator that torch computes."""
    update = UpdateConfig(average_decay=0.7, average_batches=3) if averaged else None
    module = build("gan", middle=nn.BatchNorm1d(6), generator_update=update)
    reference = AveragedModel(module.generator, multi_avg_fn=get_ema_multi_avg_fn(0.7))

    def update_reference(role):
        if role == "generator":
            reference.update_parameters(module.generator)

    module.after_update = update_reference
    trainer = make_trainer(max_epochs=1, val_check_interval=2, **options)
    trainer.fit(module, DataLoader(DATA, batch_size=4), DataLoader(DATA[:4], batch_size=4))
    update_bn(torch.stack([example["x"] for example in DATA[12:]]).split(4), reference)
    return module, reference.module.eval()


def test_average_matches_torch_and_is_validated_saved_and_sampled(tmp_path):
    logger = Recorder()
    module, reference = train(averaged=True, logger=logger, callbacks=[Checkpoints(tmp_path)])
    checkpoint = read_checkpoint(tmp_path / "step-00000006.ckpt")
    saved = extract_weights(checkpoint, "generator", prefer_average=True)
    assert_close(saved, weights(reference))
    batch = default_collate(DATA[:4])
    error = (reference(batch["x"]) - batch["y"])[batch["mask"].bool()]
    assert logger.series("val/l2")[6] == pytest.approx(error.square().mean().item())

    module.sample = lambda batch: module.generator(batch["x"])
    (sampled,) = module.trainer.predict(module, DataLoader(DATA[:4], batch_size=4))
    assert_close(sampled, reference(batch["x"]))


def test_averaging_does_not_affect_training():
    averaged = weights(train(averaged=True)[0])
    plain = weights(train(averaged=False)[0])
    assert_identical({name: averaged[name] for name in plain}, plain)
    assert {name.split(".")[0] for name in averaged} == {
        "generator",
        "generator_average",
        "discriminator",
    }
