"""Reading another project's files without running any code from them."""

import json
import math
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import yaml
from torch import Tensor

from lt_tts.artifacts.checkpoint import HEADER
from lt_tts.audio.mel import MelStatistics
from lt_tts.audio.mel_config import MelConfig
from lt_tts.errors import UserError, abridged, require_path

_WEIGHT_NORMS = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)


@dataclass(frozen=True)
class Converted:
    project: str
    generator: dict[str, Any]  # a registered name and its arguments
    mel: MelConfig
    name_of: Callable[[str], str]  # their name for one of our weights
    unused: re.Pattern = re.compile("(?!)")  # their entries that we compute, or have no use for
    statistics: MelStatistics | None = None


class Source:
    def __init__(self, path: Path, config: Path | None, statistics: Path | None) -> None:
        self.path, self.config_path, self.statistics_path = path, config, statistics
        self.weights = _folded(_read_weights(path))

    def config(self, *usual_names: str) -> Mapping[str, Any]:
        self.config_path = path = self.given_or_beside(self.config_path, "--config", usual_names)
        try:
            text = path.read_text("utf-8-sig")
            is_json = text.lstrip().startswith("{")
            config = json.loads(text) if is_json else yaml.load(text, _PlainLoader)
        except (OSError, ValueError, yaml.YAMLError) as error:
            reason = str(error).splitlines()[0]
            raise UserError(f"{path} is neither JSON nor YAML ({reason}).") from error
        if not isinstance(config, dict):
            raise UserError(f"{path} holds no settings. Give the config of {self.path.name}.")
        return config

    def given_or_beside(self, given: Path | None, flag: str, usual_names: Sequence[str]) -> Path:
        if given is not None:
            require_path("file", given)
            return given
        for name in usual_names:
            if (self.path.parent / name).is_file():
                return self.path.parent / name
        raise UserError(
            f"There is no {' or '.join(usual_names)} beside {self.path}, and the weights are of "
            f"no use without it. Name it with {flag}."
        )

    def require(self, settings: Mapping[str, Any], **supported: Any) -> None:
        """For settings that would change the sound without changing any weight's shape."""
        for key, value in supported.items():
            if settings.get(key, value) != value:
                raise UserError(
                    f"{self.config_path} has {key}: {settings[key]}, and lt_tts's network has only "
                    f"{value}. It cannot be imported."
                )

    def require_known(self, settings: Mapping[str, Any], known: str) -> None:
        """`known` holds glob patterns. Any other key is a fork's, and may change the sound."""
        patterns = known.split()
        if unknown := [k for k in settings if not any(fnmatchcase(str(k), p) for p in patterns)]:
            raise UserError(
                f"{self.config_path} has {abridged(map(str, unknown))}, which lt_tts does not "
                "know. If that changes neither the mels nor the generator, take it out of a copy "
                "of the file, and give the copy with --config."
            )

    def require_hop(self, factors: Sequence[int], hop: int) -> None:
        if math.prod(factors) != hop:
            raise UserError(
                f"{self.config_path} upsamples by {math.prod(factors)} and has a hop of {hop}. "
                "Only a vocoder that keeps the rate of its mels can be imported."
            )


def renamed(name: str, rules: Mapping[str, str | Callable[..., str]]) -> str:
    """By the first pattern that `name` begins with. A function is given its groups as numbers."""
    for pattern, new in rules.items():
        if match := re.match(pattern + r"\b", name):
            start = new if isinstance(new, str) else new(*map(int, match.groups()))
            return start + name[match.end() :]
    return name


class _PlainLoader(yaml.SafeLoader):
    """ParallelWaveGAN's configs can hold Python tags. Tuples are kept, and the rest are dropped."""


_PlainLoader.add_multi_constructor(
    "tag:yaml.org,2002:python/",
    lambda loader, kind, node: loader.construct_sequence(node) if kind == "tuple" else None,
)


def _read_weights(path: Path) -> dict[str, Tensor]:
    require_path("file", path)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the file of weights that is in it.")
    try:
        if path.suffix == ".safetensors":
            saved: Any = safetensors.torch.load_file(path)
        else:
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        named = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
        if named:
            raise UserError(
                f"{path} holds a Python object ({named[1]}), and loading it could run code. If you "
                "trust it, load it yourself and save the generator's state_dict alone."
            ) from error
        raise UserError(f"{path} is cut short, or holds no PyTorch weights.") from error
    if isinstance(saved, dict) and HEADER in saved:
        raise UserError(f"{path} is lt_tts's own. Use it as it is, or with `lt-tts export`.")
    for key in ("state_dict", "model", "generator"):
        saved = saved.get(key, saved) if isinstance(saved, dict) else {}
    return {
        str(name).removeprefix("module."): values.float()
        for name, values in (saved.items() if isinstance(saved, dict) else ())
        if isinstance(values, Tensor)
    }


def _folded(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for gain_name, direction_name in _WEIGHT_NORMS:
        for layer in [name.removesuffix(gain_name) for name in weights if name.endswith(gain_name)]:
            if layer + direction_name in weights:
                gain, direction = (weights.pop(layer + n) for n in (gain_name, direction_name))
                lengths = direction.flatten(1).norm(dim=1).reshape(gain.shape)
                weights[f"{layer}weight"] = direction * (gain / lengths)
    return weights
