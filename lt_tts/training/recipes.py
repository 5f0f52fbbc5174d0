"""The shipped recipes: where they are, which one fits a generator, and replacing their parts."""

import inspect
import logging
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from lt_tts.errors import UserError, abridged
from lt_tts.training.flat_config import flatten

# In a checkout, the configs are beside the package, not inside it.
_PACKAGE = Path(__file__).parents[1]
_IS_CHECKOUT = (_PACKAGE.parent / "train.py").is_file()
CONFIGS = str((_PACKAGE.parent if _IS_CHECKOUT else _PACKAGE) / "conf")

log = logging.getLogger(__name__)


def recipe(*choices: str) -> Any:
    with initialize_config_dir(CONFIGS, version_base="1.3"):
        return OmegaConf.to_container(compose("config", list(choices)))


def nearest_recipe(generator: Mapping[str, Any], hop: int) -> list[str]:
    """A `model=`, and the fewest overrides after it that go on training this generator."""
    from lt_tts.networks.generator_settings import overrides_to_match

    candidates = []
    for choice in sorted(f"model={path.stem}" for path in Path(CONFIGS).glob("model/*.yaml")):
        model, data = map(recipe(choice).get, ("model", "data"))
        if model["task"] == "vocoder" and model["generator"]["name"] == generator["name"]:
            overrides = [choice, *overrides_to_match(model["generator"], generator)]
            if (length := data["segment_length"]) % hop:
                overrides.append(f"data.segment_length={round(length / hop) * hop}")
            if model["discriminator_start_step"]:  # spectral losses alone would dull it again
                overrides.append("model.discriminator_start_step=0")
            candidates.append(overrides)
    return min(candidates, key=len)


def drop_replaced_settings(config: dict[str, Any], hydra: Any) -> None:
    """Where the user names another class, drop what Hydra merged in from the recipe's class."""
    written = _written_keys(hydra)
    for key in sorted(k for k in written if k.endswith(("._target_", ".name"))):
        (*path, name_key), section = key.split("."), config
        for part in path:
            section = section.get(part) or {}
        if path[0] != "model" or len(path) < 2 or name_key not in section:
            continue
        prefix = key.removesuffix(name_key)
        own = {k.removeprefix(prefix).partition(".")[0] for k in written if k.startswith(prefix)}
        inherited = [name for name in section if name not in own]
        if inherited and (name_key == "_target_" or not _accepts(section, inherited)):
            log.info(
                "%s is set, so these recipe settings are dropped: %s.", key, abridged(inherited)
            )
            for name in inherited:
                del section[name]


def _written_keys(hydra: Any) -> set[str]:
    """Those on the command line, and in the user's own model and experiment files."""
    keys: set[str] = set()
    for override in hydra.overrides.task:
        parsed = OverridesParser.create().parse_override(override)
        keys |= set(flatten({parsed.key_or_group: parsed.value()}))
    folders = [s.path for s in hydra.runtime.config_sources if s.provider != "main"]
    for folder, group in product(folders, ("model", "experiment")):
        if (file := Path(folder, group, f"{hydra.runtime.choices.get(group)}.yaml")).is_file():
            content: Any = OmegaConf.to_container(OmegaConf.load(file))
            keys |= set(flatten(content if "model" in content else {"model": content}))
    return keys


def _accepts(section: Mapping[str, Any], names: list[str]) -> bool:
    """A network that takes all of the recipe's settings, such as a subclass, is given them."""
    from lt_tts.artifacts.registry import network_class

    try:
        signature = inspect.signature(network_class("", section, trust=True))
        signature.bind_partial(**{name: None for name in names if name != "weight"})
    except UserError:  # not a network, or one whose error comes later
        return True
    except TypeError:
        return False
    return True
