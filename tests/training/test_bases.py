"""Checkpoints that leave out the weights of a pretrained base."""

import os
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from lightning.pytorch import Callback
from torch import nn

import lt_tts
from lt_tts import Seq2SeqModule, UserError
from lt_tts.artifacts.models import find_model
from tests.cli.commands import command, load_weights, merge_overrides, metric
from tests.engine.toys import assert_identical, examples, make_trainer, weights

BODY = {f"network.body.{name}" for name in ("0.weight", "0.bias", "2.weight", "2.bias")}


class Pretrained(nn.Module):
    """A network whose body is in a file. Its random projection and its head are not."""

    def __init__(self):
        super().__init__()
        norm = nn.BatchNorm1d(5, affine=False)
        self.body = nn.Sequential(nn.Linear(3, 5), norm, nn.Linear(5, 5), nn.Dropout(0.2))
        self.projection = nn.Linear(5, 5, bias=False)
        self.head = nn.Linear(5, 4)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path):
        network = cls()
        network.body.load_state_dict(torch.load(Path(pretrained_model_name_or_path, "body.pt")))
        return network.eval()

    def forward(self, x):
        return self.head(self.projection(self.body(x)))


class Task(Seq2SeqModule):
    def losses(self, batch):
        return {"l1": (self.network(batch["x"]) - batch["y"]).abs().mean(dim=1)}

    def scores(self, batch):
        return {"step": torch.full((len(batch["x"]),), float(self.global_step))}


class ForgetfulTask(Task):
    def on_load_checkpoint(self, checkpoint):
        """This does not call super()."""

    def on_train_start(self):
        self.network.body[1].train()  # Its running statistics then change.


class TrainFirstLayerBriefly(Callback):
    def on_train_batch_start(self, trainer, module, *_):
        module.network.body[0].requires_grad_(trainer.global_step == 2)


def dataset():
    return examples(8, torch.float32)


def write_base(folder, seed):
    torch.manual_seed(seed)
    body = Pretrained().body
    body[0].weight.data[0, 0] = -0.0  # Averaging turns this into 0.
    Path(folder).mkdir(exist_ok=True)
    torch.save(body.state_dict(), Path(folder, "body.pt"))


@pytest.fixture(autouse=True)
def _project():
    write_base("base", seed=1)
    model = {
        "_target_": f"{__name__}.Task",
        "network": {
            "_target_": f"{__name__}.Pretrained.from_pretrained",
            "pretrained_model_name_or_path": str(Path("base").absolute()),
        },
        "optimizer": {"_target_": "torch.optim.Adam", "lr": 0.02},
        "update": {"train_only": ["head"], "average_decay": None},
    }
    splits = ("train", "validation", "test")
    data = {split: {"_target_": f"{__name__}.dataset"} for split in splits} | {"batch_size": 2}
    for group, content in (("model", model), ("data", data)):
        Path("conf", group).mkdir(parents=True)
        Path("conf", group, "mine.yaml").write_text(yaml.safe_dump(content))


def arguments(*overrides):
    defaults = ["model=mine", "data=mine", "run_dir=run", "logger=none", "trainer=cpu"]
    defaults += ["trainer.max_steps=4", "trainer.val_check_interval=2"]
    return ["--config-dir", str(Path("conf").absolute()), *merge_overrides(defaults, overrides)]


def train(*overrides, status=0):
    return command("train", *arguments(*overrides), status=status)


def load_network(model):
    return lt_tts.load(model, trust=True).state_dict()


def fit_and_save(overrides, steps, path, resume=None):
    """Train with a Trainer of the user's own, and return all of the module's weights."""
    setup = lt_tts.build(*overrides)
    trainer = make_trainer(max_steps=steps, limit_val_batches=0)
    trainer.fit(setup.module, datamodule=setup.data, ckpt_path=resume)
    trainer.save_checkpoint(path)
    return weights(setup.module)


def check_resume_with_average(overrides, folder):
    whole = fit_and_save(overrides, 5, folder / "whole.ckpt")
    fit_and_save(overrides, 3, folder / "part.ckpt")
    assert_identical(fit_and_save(overrides, 5, folder / "end.ckpt", folder / "part.ckpt"), whole)

    stored = {name.partition(".")[2] for name in load_weights(folder / "end.ckpt")}
    statistics = {f"body.1.{name}" for name in ("running_mean", "running_var")}
    trained = {"head.weight", "head.bias", "body.1.num_batches_tracked", *statistics}
    assert stored == {"projection.weight", *trained}
    # Each rank computes the statistics of its average on its own batches, and rank 0 saves them.
    if os.environ.get("LOCAL_RANK", "0") == "0":
        loaded = load_network(folder / "end.ckpt")
        assert_identical(loaded, {name: whole[f"network_average.{name}"] for name in loaded})


AVERAGING = (
    "model.update.average_decay=0.8",
    "+model.update.average_batches=2",
    f"model._target_={__name__}.ForgetfulTask",
)


def test_only_changed_and_random_weights_are_stored_and_resume_is_exact(tmp_path):
    check_resume_with_average(arguments(*AVERAGING), tmp_path)


@pytest.mark.slow
def test_resume_is_exact_on_two_ranks(two_ranks, tmp_path):
    two_ranks.run(check_resume_with_average, arguments(*AVERAGING), tmp_path)


def test_load_from_checkpoint_fills_in_the_base():
    expected = fit_and_save(arguments(), 2, "two.ckpt")
    task = Task.load_from_checkpoint("two.ckpt", network=Pretrained.from_pretrained("base"))
    assert_identical(weights(task), expected)
    with pytest.raises(UserError, match="differ from those of its base"):
        Task.load_from_checkpoint("two.ckpt", network=Pretrained())


def test_weights_that_were_trained_and_frozen_again_are_stored():
    unfreezing = f"+callbacks.unfreeze._target_={__name__}.TrainFirstLayerBriefly"
    train(unfreezing, "checkpoint.monitor=val/step", "checkpoint.mode=min")
    best, last = sorted(Path("run/checkpoints").iterdir())
    assert BODY & set(load_weights(best)) == set()
    assert BODY & set(load_weights(last)) == {"network.body.0.weight", "network.body.0.bias"}
    # The test split is the validation split, and gets the best step's first layer: the base's.
    scores = metric("run", "val/l1")
    assert metric("run", "test/l1")[4] == scores[2] != scores[4]


def test_init_from_keeps_weights_that_the_new_base_lacks():
    train()
    train("run_dir=same", "init_from=run", "model.optimizer.lr=0", "seed=1")
    assert set(load_weights("same")) == set(load_weights("run"))
    assert_identical(load_network("same"), load_network("run"))

    write_base("other", seed=2)
    other = ["run_dir=moved", "init_from=run", "model.optimizer.lr=0"]
    other.append("model.network.pretrained_model_name_or_path=other")
    assert "trust=true" in train(*other, status=2).err
    train(*other, "trust=true")
    assert set(load_weights("moved")) >= BODY
    assert_identical(load_network("moved"), load_network("run"))


def test_changed_or_missing_base_is_refused():
    train()
    header = find_model("run").header
    assert header["format"] == 2
    assert header["bases"]["network"]["models"] == {str(Path("base").resolve()): None}

    write_base("base", seed=2)
    with pytest.raises(UserError, match=r"differ from those of its base, /.*/base\."):
        load_network("run")
    assert "differ from those of its base" in train("trainer.max_steps=6", status=2).err
    shutil.rmtree("base")
    with pytest.raises(UserError, match=r"needs its base, /.*/base\."):
        load_network("run")


def test_checkpoint_is_whole_if_nothing_is_frozen():
    expected = fit_and_save(arguments("model.update.train_only=null"), 1, "one.ckpt")
    assert find_model("one.ckpt").header["format"] == 1
    assert_identical(dict(load_weights("one.ckpt")), expected)
