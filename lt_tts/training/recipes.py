"""The shipped recipes: reading them, and replacing the classes that they name."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from lt_tts.artifacts.class_names import convert_config, iter_descriptions
from lt_tts.artifacts.registry import get_class_key
from lt_tts.errors import format_list
from lt_tts.networks.generator_settings import list_matching_overrides

_PACKAGE = Path(__file__).parents[1]
_IS_CHECKOUT = (_PACKAGE.parent / "train.py").is_file()
#: The folder of the shipped configs. In a checkout it is beside the package, not inside it.
CONFIGS = str((_PACKAGE.parent if _IS_CHECKOUT else _PACKAGE) / "conf")

log = logging.getLogger(__name__)


def load_recipe(*choices: str) -> Any:
    """Return the config for choices such as `model=hifigan`, with its interpolations unresolved."""
    with initialize_config_dir(CONFIGS, version_base="1.3"):
        return OmegaConf.to_container(compose("config", list(choices)))


def find_nearest_recipe(generator: Mapping[str, Any], hop_length: int) -> list[str]:
    """Return a `model=` choice and the fewest overrides that fine-tune a shipped generator.

    Args:
        generator: The generator's description, as an export stores it.
        hop_length: The hop of the generator's mels.
    """
    candidates = []
    for choice in sorted(f"model={path.stem}" for path in Path(CONFIGS).glob("model/*.yaml")):
        recipe = convert_config(load_recipe(choice), to="name")
        model = recipe["model"]
        if model["task"] != "vocoder" or model["generator"]["name"] != generator["name"]:
            continue
        overrides = [choice, *list_matching_overrides(model["generator"], generator)]
        length = recipe["data"]["segment_length"]
        if length % hop_length:
            overrides.append(f"data.segment_length={round(length / hop_length) * hop_length}")
        if model["discriminator_start_step"]:
            # Training on spectral losses alone would make a finished generator sound dull again.
            overrides.append("model.discriminator_start_step=0")
        candidates.append(overrides)
    return min(candidates, key=len)


def apply_class_replacements(config: dict[str, Any], hydra: Any) -> None:
    """Apply, in place, the rule for a section of `model` in which the user names a class.

    Hydra has merged the user's keys into the recipe's. The recipe's arguments were meant for the
    recipe's class, so the section keeps only the keys that the user wrote. An optimizer also keeps
    the recipe's `lr`, since its class's default would silently change the training.

    Args:
        config: The composed config.
        hydra: Hydra's own config, which says what was overridden and which files were chosen.
    """
    written = _list_written_keys(hydra)
    class_keys = {key for key in written if key.endswith("._target_")}
    for where, description, known in iter_descriptions(config["model"]):
        has_recipe_class = f"{where}._target_" not in written and known.find_name(
            description.get("_target_")
        )
        if has_recipe_class and "name" in description:
            del description["_target_"]  # No known class has an argument called `name`.
        if get_class_key(description) == "name" and f"{where}.name" in written:
            class_keys.add(f"{where}.name")

    for key in sorted(class_keys):
        where, _, class_key = key.rpartition(".")
        section = _find_section(config, where)
        if not where.startswith("model.") or class_key not in section:
            continue
        kept = {
            name.removeprefix(f"{where}.").partition(".")[0]
            for name in written
            if name.startswith(f"{where}.")
        }
        if where.endswith("optimizer") and "lr" in section and "lr" not in kept:
            kept.add("lr")
            log.info("%s is set, and keeps the recipe's lr, %s.", key, section["lr"])
        dropped = [name for name in section if name not in kept]
        if dropped:
            log.info(
                "%s is set, so these recipe settings are dropped: %s.", key, format_list(dropped)
            )
        for name in dropped:
            del section[name]


def _find_section(config: dict[str, Any], dotted_key: str) -> dict[str, Any]:
    """Return the section at a dotted key, or an empty one if a later override has removed it."""
    section: Any = config
    for part in dotted_key.split("."):
        section = section.get(part)
        if not isinstance(section, dict):
            return {}
    return section


def _list_written_keys(hydra: Any) -> set[str]:
    """Return the dotted keys on the command line and in the user's model and experiment files."""
    keys: set[str] = set()
    for override in OverridesParser.create().parse_overrides(list(hydra.overrides.task)):
        keys.update(flatten({override.key_or_group: override.value()}))
    for source in hydra.runtime.config_sources:
        if source.provider == "main":  # These are the shipped recipes.
            continue
        for group in ("model", "experiment"):
            path = Path(source.path, group, f"{hydra.runtime.choices.get(group)}.yaml")
            if path.is_file():
                content: Any = OmegaConf.to_container(OmegaConf.load(path))
                keys.update(flatten(content if "model" in content else {"model": content}))
    return keys


def flatten(section: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return the values of a nested config by their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in section.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
