"""examples/own_project, copied outside the checkout."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import lt_tts
from lt_tts.artifacts.models import find_model
from tests.cli.commands import ROOT, command, load_weights, metric
from tests.engine.toys import assert_close

DENOISER = ("model=denoiser", "data=noisy")


@pytest.fixture(autouse=True)
def _project(_in_scratch_folder, monkeypatch):
    shutil.copytree(ROOT / "examples/own_project", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in [name for name in sys.modules if name.startswith("my_project")]:
        del sys.modules[name]


def train(*overrides, steps=6, status=0):
    usual = "--config-dir", "conf", "logger=none", f"trainer.max_steps={steps}"
    return command("train", *usual, *overrides, status=status)


def assert_resumes_exactly(*overrides, steps):
    train(*overrides, "run_dir=whole", steps=steps)
    for limit in (3, steps):
        train(*overrides, "run_dir=run", steps=limit)
    whole, resumed = load_weights("whole"), load_weights("run")
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_a_whole_task_resumes_exports_and_loads():
    assert_resumes_exactly(*DENOISER, "callbacks=last_step", steps=60)
    assert Path("run/last_step.txt").read_text() == "60"
    assert "--trust" in command("export", "run", "-o", "out", status=2).err
    command("export", "run", "-o", "out", "--trust")
    assert find_model("out").info.networks["network"]["kernel"] == 9
    clean = torch.sin(torch.arange(256) * 0.1)[None]
    noisy = clean + 0.3 * torch.randn(256)
    error = (lt_tts.load("out", trust=True)(noisy) - clean).abs().mean()
    assert error < 0.7 * (noisy - clean).abs().mean()
    assert (
        "data.train: 64 -> 65"
        in train(*DENOISER, "run_dir=run", "data.train.count=65", status=2).err
    )


def test_two_devices_take_the_same_steps():
    train(*DENOISER, "run_dir=one", "trainer.precision=64-true")
    train(
        *DENOISER,
        "run_dir=two",
        "trainer.precision=64-true",
        "trainer.devices=2",
        "data.batch_size=2",
    )
    assert_close(load_weights("one"), load_weights("two"))


def test_a_module_that_makes_its_own_networks_and_a_data_module():
    Path("my_project/whole.py").write_text(
        """
import lightning, torch
from lt_tts import GANModule
from lt_tts.engine import Generated
class Gan(GANModule):
    def __init__(self, width):
        super().__init__(torch.nn.Linear(width, width), torch.nn.Linear(width, 1))
    def generate(self, batch):
        return Generated(self.generator(torch.randn_like(batch)), batch)
class Data(lightning.LightningDataModule):
    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.ones(8, 3), batch_size=2)
    val_dataloader = train_dataloader
"""
    )
    Path("conf/model/gan.yaml").write_text("_target_: my_project.whole.Gan\nwidth: 3")
    Path("conf/data/ones.yaml").write_text("_target_: my_project.whole.Data")
    logger = "+logger._target_=lightning.pytorch.loggers.CSVLogger", "+logger.save_dir=csv"
    assert "The best val/generator_loss" in train("model=gan", "data=ones", *logger).out
    weight = lt_tts.load("runs/gan-ones", trust=True).weight
    assert torch.equal(weight, load_weights("runs/gan-ones")["generator.weight"])
    assert "val/generator_loss" in next(Path("csv").rglob("metrics.csv")).read_text()


def test_parts_of_a_vocoder_replace_the_recipes():
    assert_resumes_exactly("experiment=my_vocoder", "data=hums", "samples.count=0", steps=5)
    found = find_model("run")
    assert found.info.networks["generator"]["channels"] == 32  # not MelGAN's 512
    assert [part["utterances"] for part in found.header["corpus"].values()] == [12, 2, 0]
    assert metric("run", "train/level")[5] > 0
    assert len(lt_tts.load("run", trust=True).vocode(np.ones(999, np.float32), 16_000)) == 999


def test_a_named_generator_drops_settings_that_it_does_not_take():
    text = "# @package _global_\nmodel: {generator: {name: vocos, layers: 1, hidden: 8}}"
    Path("conf/experiment/other.yaml").write_text(text)
    setup = lt_tts.build("--config-dir", "conf", "experiment=other", "model.generator.channels=8")
    assert (setup.info.networks["generator"] | {"channels": 8, "layers": 1}) == setup.info.networks[
        "generator"
    ]


def test_outside_voice_resumes_exactly(tones):
    mel = "data.mel={n_fft:512,hop_length:128,n_mels:64}"
    assert_resumes_exactly("model=even_voice", f"data.path={tones}", mel, steps=6)


def test_a_checkpoint_cannot_hide_code_in_an_argument(trained):
    checkpoint = find_model(trained).checkpoint
    hidden = {"_target_": "os.mkdir", "path": "ran"}
    checkpoint["lt_tts"]["networks"]["generator"]["dilations"] = [hidden]
    torch.save(checkpoint, "other.ckpt")
    with pytest.raises(lt_tts.UserError, match="trust"):
        lt_tts.load("other.ckpt")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=denoiser"], "needs datasets"),
        ([*DENOISER, "~model._target_"], "needs `_target_`"),
        ([*DENOISER, "model.network._target_=absent.Net"], "PYTHONPATH"),
        ([*DENOISER, "data.train._target_=absent.Pairs"], "PYTHONPATH"),
        ([*DENOISER, "+model.network.widht=1"], "Did you mean width"),
        (["model.task=vocodr"], "Did you mean vocoder"),
    ],
)
def test_mistakes_are_explained(overrides, message):
    assert message in train(*overrides, status=2).err
