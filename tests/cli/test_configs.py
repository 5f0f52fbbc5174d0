"""Every shipped config composes and builds."""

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
from lt_tts.training.compose import CONFIGS, parse_overrides, prepare_arguments
from lt_tts.training.config import parse_config
from lt_tts.training.plan import plan_run
from lt_tts.training.recipes import flatten

# Recipes include the groups `update` and `task` themselves, so those are not choices.
CHOICES = [
    f"{path.parent.name}={path.stem}"
    for path in sorted(Path(CONFIGS).glob("*/*.yaml"))
    if path.parent.name not in ("update", "task")
]


def compose_config(*overrides):
    """Return the job's config as plain data, and Hydra's own config."""
    with initialize_config_dir(CONFIGS, version_base="1.3"):
        job = compose("config", ["run_dir=run", *overrides])
        whole = compose("config", list(overrides), return_hydra_config=True)
    return OmegaConf.to_container(job, resolve=True), whole.hydra


def plan_config(config):
    """Build everything for a run from its config as plain data, without training."""
    return plan_run(parse_config(config), MemoryWatch(config["data"]))


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_file_composes_and_builds(choice, tones, offline):
    overrides = [choice]
    if choice == "model=speaker_id":  # The demo corpus has only one speaker.
        overrides.append(f"data.path={tones}")
    config, hydra = compose_config(*overrides)
    if config["model"].get("needs_base") or config["model"]["task"] == "kokoro_cloning":
        # The base voice cannot be downloaded here.
        with pytest.raises(UserError, match="Check the network"):
            plan_config(config)
        return
    if choice == "model=whisper":  # It needs transformers and a download; see tests/peers.
        with pytest.raises(UserError, match=r"finetune|whisper-small"):
            plan_config(config)
        return
    if choice in ("trainer=gpu", "trainer=mps") and not torch.accelerator.is_available():
        with pytest.raises(UserError, match=r"(?i)gpu|mps"):
            plan_config(config)
        return
    plan = plan_config(config)
    assert plan.trainer.max_steps > 0 or plan.trainer.max_epochs > 0
    assert all(optimizer.param_groups for optimizer in plan.setup.module.configure_optimizers())
    if choice.startswith("sweep="):
        assert set(hydra.sweeper.params) <= set(flatten(config))
        assert instantiate(hydra.sweeper)


def test_default_model_is_the_papers_melgan():
    task = plan_config(compose_config()[0]).setup.module
    sizes = [
        sum(p.numel() for p in network.parameters())
        for network in (task.generator, task.discriminator)
    ]
    assert sizes == [4_266_050, 16_924_086]
    assert task._update_order == "generator_first"


def test_adam_is_fused_by_default():
    task = plan_config(compose_config("+model.discriminator_optimizer.fused=false")[0]).setup.module
    fused = [optimizer.defaults["fused"] for optimizer in task.configure_optimizers()]
    assert fused == [True, False]


def test_update_section_lists_the_engines_defaults():
    section = OmegaConf.to_container(OmegaConf.load(Path(CONFIGS, "update/default.yaml")))
    assert build_update_config("update", section) == UpdateConfig()
    assert set(section) == set(vars(UpdateConfig()))


def test_limits_in_epochs_turn_off_the_defaults_in_steps():
    epochs = [
        "trainer.max_epochs=2",
        "trainer.check_val_every_n_epoch=1",
        "checkpoint.every_n_epochs=1",
    ]
    config = flatten(compose_config("experiment=demo", *epochs)[0])
    for key in (
        "trainer.max_steps",
        "trainer.val_check_interval",
        "checkpoint.every_n_train_steps",
    ):
        assert config[key] is None


@pytest.mark.parametrize(
    ("value", "expected"),
    [("a{1,2}.tar", ["a{1,2}.tar"]), ("[a{1,2}.tar,b],c{3,4}", [["a{1,2}.tar", "b"], "c{3,4}"])],
)
def test_comma_in_a_pattern_of_shards_does_not_split_a_list_or_a_sweep(value, expected):
    [override] = parse_overrides(prepare_arguments(["-m", f"data.path={value}"]))
    choices = override.sweep_iterator() if override.is_sweep_override() else [override._value]
    assert [override._convert_value(choice) for choice in choices] == expected
