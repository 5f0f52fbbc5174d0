from pathlib import Path

import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from omegaconf import OmegaConf

from lt_tts import UserError
from lt_tts.engine import UpdateConfig
from lt_tts.tasks.builders import build_update_config
from lt_tts.training.callbacks import MemoryWatch
from lt_tts.training.compose import CONFIGS
from lt_tts.training.config import parse_config
from lt_tts.training.plan import plan_run
from lt_tts.training.recipes import flatten

# Models include these groups themselves.
CHOICES = [
    f"{p.parent.name}={p.stem}"
    for p in sorted(Path(CONFIGS).glob("*/*.yaml"))
    if p.parent.name not in ("update", "task")
]


def composed(*overrides):
    """The job's config as plain data, and Hydra's own."""
    with initialize_config_dir(CONFIGS, version_base="1.3"):
        job = compose("config", ["run_dir=run", *overrides])
        whole = compose("config", list(overrides), return_hydra_config=True)
    return OmegaConf.to_container(job, resolve=True), whole.hydra


def planned(config):
    return plan_run(parse_config(config), MemoryWatch(config["data"]))


@pytest.mark.parametrize("choice", CHOICES)
def test_every_file_composes_and_builds(choice, tones, offline):
    needs_speakers = choice == "model=speaker_id"
    config, hydra = composed(choice, *[f"data.path={tones}"] * needs_speakers)
    if config["model"].get("needs_base"):  # test_vits.py and test_adaptation.py give them one
        with pytest.raises(UserError, match="Check the network"):
            planned(config)
        return
    if choice in ("trainer=gpu", "trainer=mps") and not torch.accelerator.is_available():
        with pytest.raises(UserError, match=r"(?i)gpu|mps"):
            planned(config)
        return
    plan = planned(config)
    assert plan.trainer.max_steps > 0 or plan.trainer.max_epochs > 0
    assert all(optimizer.param_groups for optimizer in plan.setup.module.configure_optimizers())
    if choice.startswith("sweep="):
        assert set(hydra.sweeper.params) <= set(flatten(config))
        assert instantiate(hydra.sweeper)


def test_the_default_is_the_papers_melgan():
    task = planned(composed()[0]).setup.module
    sizes = [
        sum(p.numel() for p in network.parameters())
        for network in (task.generator, task.discriminator)
    ]
    assert sizes == [4_266_050, 16_924_086]
    assert task._update_order == "generator_first"


def test_adam_is_fused_unless_told_otherwise():
    task = planned(composed("+model.discriminator_optimizer.fused=false")[0]).setup.module
    fused = [optimizer.defaults["fused"] for optimizer in task.configure_optimizers()]
    assert fused == [True, False]


def test_the_update_section_lists_the_engines_defaults():
    section = OmegaConf.to_container(OmegaConf.load(Path(CONFIGS, "update/default.yaml")))
    assert build_update_config("update", section) == UpdateConfig()
    assert set(section) == set(vars(UpdateConfig()))


def test_asking_for_epochs_turns_the_defaults_in_steps_off():
    epochs = [
        "trainer.max_epochs=2",
        "trainer.check_val_every_n_epoch=1",
        "checkpoint.every_n_epochs=1",
    ]
    config = flatten(composed("experiment=demo", *epochs)[0])
    for key in (
        "trainer.max_steps",
        "trainer.val_check_interval",
        "checkpoint.every_n_train_steps",
    ):
        assert config[key] is None
