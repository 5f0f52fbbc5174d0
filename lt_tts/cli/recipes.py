"""Where the recipes are, and the overrides that make one fit a generator's weights."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lt_tts.artifacts.registry import with_defaults

# In a checkout, the configs are beside the package, not inside it.
_PACKAGE = Path(__file__).parents[1]
IS_CHECKOUT = (_PACKAGE.parent / "train.py").is_file()
CONFIG_FOLDER = (_PACKAGE.parent if IS_CHECKOUT else _PACKAGE) / "conf"

# These come from data.mel, or do not change what the weights mean.
_NOT_COMPARED = ["n_mels", "n_fft", "hop_length", "centered", "mel"]
_NOT_COMPARED += ["identity_shortcuts", "rounds", "training_rounds"]


def nearest_recipe(generator: Mapping[str, Any], hop: int) -> list[str]:
    """A `model=`, and the fewest overrides after it that go on training this generator."""
    candidates = []
    for path in sorted(CONFIG_FOLDER.glob("model/*.yaml")):
        recipe = _recipe(path)
        if recipe["generator"].get("name") == generator["name"]:
            overrides = overrides_to_match(recipe["generator"], generator)
            if (length := recipe["segment_length"]) % hop:
                overrides.append(f"data.segment_length={round(length / hop) * hop}")
            if recipe.get("discriminator_start_step"):  # spectral losses alone would dull it again
                overrides.append("model.discriminator_start_step=0")
            candidates.append([f"model={path.stem}", *overrides])
    return min(candidates, key=len)


def overrides_to_match(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    have, want = (
        {key: value for key, value in with_defaults(each).items() if key not in _NOT_COMPARED}
        for each in (ours, theirs)
    )
    if have["name"] != want["name"]:
        return ["~model.generator", f"+model.generator={_written(want)}"]
    return [
        f"{'+' * (key not in ours)}model.generator.{key}={_written(value)}"
        for key, value in want.items()
        if have.get(key) != value
    ]


def _recipe(path: Path) -> dict[str, Any]:
    """Its `model` and `data` settings, over those of the recipe that it extends."""
    own = yaml.safe_load(path.read_text("utf-8"))
    parent = path.with_name(f"{Path(str(own['defaults'][0])).name}.yaml")
    recipe = _recipe(parent) if parent != path and parent.is_file() else {"generator": {}}
    generator = recipe["generator"] | own["model"].get("generator", {})
    return recipe | own["model"] | own.get("data", {}) | {"generator": generator}


def _written(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")).replace('"', "")
