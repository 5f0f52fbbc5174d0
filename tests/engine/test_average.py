import pytest
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn
from torch.utils.data import DataLoader, default_collate

from lt_tts.artifacts.checkpoint import read_checkpoint, weights_of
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
    update = UpdateConfig(average_decay=0.7, average_batches=3) if averaged else None
    module = build("gan", middle=nn.BatchNorm1d(6), generator_update=update)
    reference = AveragedModel(module.generator, multi_avg_fn=get_ema_multi_avg_fn(0.7))
    module.after_update = lambda role: (
        role == "generator" and reference.update_parameters(module.generator)
    )
    trainer = make_trainer(max_epochs=1, val_check_interval=2, **options)
    trainer.fit(module, DataLoader(DATA, batch_size=4), DataLoader(DATA[:4], batch_size=4))
    update_bn(torch.stack([example["x"] for example in DATA[12:]]).split(4), reference)
    return module, reference.module.eval()


def test_the_average_is_torchs_and_is_what_is_validated_and_saved(tmp_path):
    module, reference = train(True, logger=(log := Recorder()), callbacks=[Checkpoints(tmp_path)])
    saved = weights_of(
        read_checkpoint(tmp_path / "step-00000006.ckpt"), "generator", prefer_average=True
    )
    assert_close(saved, weights(reference))
    batch = default_collate(DATA[:4])
    error = (reference(batch["x"]) - batch["y"])[batch["mask"].bool()]
    assert log.series("val/l2")[6] == pytest.approx(error.square().mean().item())

    module.sample = lambda batch: module.generator(batch["x"])
    (sampled,) = module.trainer.predict(module, DataLoader(DATA[:4], batch_size=4))
    assert_close(sampled, reference(batch["x"]))


def test_averaging_leaves_training_as_it_was():
    averaged, plain = weights(train(True)[0]), weights(train(False)[0])
    assert_identical({name: averaged[name] for name in plain}, plain)
    assert {name.split(".")[0] for name in averaged} == {
        "generator",
        "generator_average",
        "discriminator",
    }
