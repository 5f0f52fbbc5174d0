"""Naming classes with `_target_`: the merge rule, and the names that checkpoints store."""

import json
from pathlib import Path

import pytest
import torch
import yaml
from hydra.utils import get_class

import lt_tts
from lt_tts.artifacts.class_names import convert_config
from lt_tts.artifacts.models import find_model
from lt_tts.artifacts.registry import registered_networks
from lt_tts.models.melgan import MelGANGenerator
from lt_tts.tasks import VocoderTask
from lt_tts.training.compose import for_each_job, prepare_arguments
from lt_tts.training.recipes import CONFIGS, flatten, load_recipe
from tests.cli.commands import command, train
from tests.vocoders import train_vocoder

VOCOS = "lt_tts.models.vocos.VocosGenerator"
MODEL_CHOICES = [f"model={path.stem}" for path in sorted(Path(CONFIGS).glob("model/*.yaml"))]


class Subclass(MelGANGenerator):
    pass


def compose_model(*arguments):
    """Return the `model` section that `lt-tts train` would use."""
    configs = []
    for_each_job(prepare_arguments(arguments), lambda config, _: configs.append(config))
    return configs[0]["model"]


def write_experiments(**experiments):
    """Write an experiment file for each name, and return the arguments that find them."""
    Path("conf/experiment").mkdir(parents=True)
    for name, content in experiments.items():
        text = f"# @package _global_\n{yaml.safe_dump(content)}"
        Path(f"conf/experiment/{name}.yaml").write_text(text)
    return ["--config-dir", "conf"]


def test_recipes_are_distinct_and_their_targets_are_stored_by_name():
    recipes = [load_recipe(choice) for choice in MODEL_CHOICES]
    assert len({json.dumps(recipe, sort_keys=True) for recipe in recipes}) == len(recipes)
    for recipe in recipes:
        stored = convert_config(recipe, to="name")
        assert convert_config(stored, to="_target_") == recipe
        stored_keys = flatten(stored["model"])
        for key, path in flatten(recipe["model"]).items():
            assert not key.endswith(".name")
            if key.endswith("._target_"):
                name = stored_keys[key.replace("_target_", "name")]
                target_class = get_class(path)
                assert target_class is registered_networks().get(name, target_class)
                assert name in registered_networks() or name == target_class.__name__


@pytest.mark.parametrize(
    "overrides",
    [
        [f"model.generator._target_={VOCOS}", "+model.generator.layers=2"],
        [f"+model.generator._target_={VOCOS}", "+model.generator.layers=2"],
        [f"+model.generator={{_target_:{VOCOS},layers:2}}"],
        ["+model.generator={_target_:lt_tts.models.vocos.generator.VocosGenerator,layers:2}"],
        ["+model.generator={name:vocos,layers:2}"],
        ["+model.generator.name=vocos", "+model.generator.layers=2"],
        ["~model.generator", "+model.generator={name:vocos,layers:2}"],
    ],
)
def test_every_way_of_naming_a_class_keeps_only_the_written_keys(overrides):
    model = compose_model("model=hifigan", *overrides)
    assert model["generator"] == {"_target_": VOCOS, "layers": 2}


@pytest.mark.parametrize("entry", ["_target_:torch.optim.SGD", "name:SGD", "name:torch.optim.SGD"])
def test_another_optimizer_keeps_the_recipes_learning_rate(entry):
    model = compose_model("model=hifigan", f"+model.generator_optimizer={{{entry},momentum:0.9}}")
    expected = {"_target_": "torch.optim.SGD", "lr": 2e-4, "momentum": 0.9}
    assert model["generator_optimizer"] == expected
    assert model["discriminator_optimizer"]["betas"] == [0.8, 0.99]


def test_name_in_an_included_file_replaces_the_recipes_class():
    arguments = write_experiments(
        base={"model": {"generator_optimizer": {"name": "RAdam"}}},
        top={"defaults": ["base", "_self_"], "seed": 1},
    )
    model = compose_model(*arguments, "experiment=top")
    assert model["generator_optimizer"]["_target_"] == "torch.optim.RAdam"
    assert "name" not in model["generator_optimizer"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.generator.name=vocos"], f"Write model.generator._target_={VOCOS},"),
        (["model.generator={name:vocos}"], f"Write model.generator._target_={VOCOS},"),
        (["model.generator.name=mine.Net"], "Write model.generator._target_=mine.Net,"),
        (["model.generator.name=vocoss"], "Did you mean vocos?"),
        (
            ["-m", "model.generator_optimizer.name=SGD,RAdam"],
            "model.generator_optimizer._target_=torch.optim.SGD,torch.optim.RAdam,",
        ),
    ],
)
def test_overriding_name_gets_the_replacement(arguments, message):
    assert message in command("train", *arguments, status=2).err


def test_checkpoint_stores_short_names_and_config_file_has_targets(trained):
    header = find_model(trained).header
    model = header["config"]["model"]
    assert header["networks"]["generator"]["name"] == model["generator"]["name"] == "melgan"
    assert header["networks"]["discriminator"]["multiscale"]["name"] == "melgan_multiscale"
    assert model["generator_optimizer"]["name"] == "Adam"
    assert not [key for key in flatten(model) if key.endswith("_target_")]
    written = yaml.safe_load((trained / "config.yaml").read_text())
    assert written["model"]["generator"]["_target_"] == "lt_tts.models.melgan.MelGANGenerator"


@pytest.mark.parametrize(
    ("target", "needs_trust"),
    [
        ("torch.optim.SGD", False),
        ("torch.optim.lr_scheduler.StepLR", True),
        ("builtins.dict", True),
    ],
)
def test_only_known_classes_load_without_trust(trained, target, needs_trust):
    checkpoint = torch.load(find_model(trained).path)
    checkpoint["lt_tts"]["config"]["model"]["generator_optimizer"] = {"_target_": target}
    torch.save(checkpoint, "changed.ckpt")
    if needs_trust:
        with pytest.raises(lt_tts.UserError, match="pass trust=True"):
            VocoderTask.load_from_checkpoint("changed.ckpt")
    else:
        task = VocoderTask.load_from_checkpoint("changed.ckpt")
        assert isinstance(task.configure_optimizers()[0], torch.optim.SGD)


def test_run_started_with_name_resumes_unchanged_with_target():
    out = train("run_dir=run", f"+model.generator.name={__name__}.Subclass").out
    assert out.splitlines()[-1].endswith("--trust")
    out = train("run_dir=run", f"model.generator._target_={__name__}.Subclass").out
    assert "No setting has changed" in out


def test_resume_may_change_only_a_networks_free_settings():
    train_vocoder("refined_vocos", "run_dir=run")
    changes = ["model.generator.rounds=3", "model.discriminators.period.weight=0.5"]
    out = train_vocoder("refined_vocos", "run_dir=run", *changes).out
    assert "model.generator.rounds: 2 -> 3" in out
    err = train_vocoder("refined_vocos", "run_dir=run", "model.generator.layers=2", status=2).err
    assert "model.generator.layers: 1 -> 2" in err
