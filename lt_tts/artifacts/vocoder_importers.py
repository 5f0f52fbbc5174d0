"""The building blocks of `lt-tts import` for other projects' vocoders.

A model family registers a `VocoderImporter`, which turns a `VocoderSource` into a `Conversion`.
No code from the imported files is run.
"""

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

from lt_tts.artifacts.checkpoint import HEADER, refused_class_name
from lt_tts.artifacts.registry import import_model_families
from lt_tts.audio.mel_config import MelConfig, MelStatistics
from lt_tts.errors import UserError, format_list, require_path

#: Maps a pattern for the start of one of our weight names to the start of the source's name. A
#: function receives the pattern's groups as integers.
NameRules = Mapping[str, str | Callable[..., str]]

# The suffixes of the gain and the direction, in PyTorch's two implementations of weight norm.
_WEIGHT_NORM_SUFFIXES = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """How another project's vocoder maps onto an lt_tts generator.

    Args:
        project: The name of the project.
        generator: The generator's registered `name` and its arguments.
        mel: The mel settings that the vocoder was trained with.
        name_rules: Where each of the generator's weights is in the source.
        unused: A pattern for source entries that are not needed, such as fixed filters.
        statistics: The statistics with which the vocoder standardizes its mels, if it does.
    """

    project: str
    generator: dict[str, Any]
    mel: MelConfig
    name_rules: NameRules
    unused: str
    statistics: MelStatistics | None = None

    def source_name(self, name: str) -> str:
        """Return the source's name for the weight `name`, by the first rule that matches."""
        for pattern, replacement in self.name_rules.items():
            match = re.match(pattern + r"\b", name)
            if not match:
                continue
            if not isinstance(replacement, str):
                replacement = replacement(*map(int, match.groups()))
            return replacement + name[match.end() :]
        return name


class VocoderSource:
    """Another project's vocoder files, with checks for settings that cannot be imported.

    Args:
        path: The file of weights.
        config_path: Its config, or None to look next to the weights.
        statistics_path: Its mel statistics, or None to look next to the weights.
    """

    def __init__(self, path: Path, config_path: Path | None, statistics_path: Path | None) -> None:
        self.path = path
        self.config_path = config_path
        self.statistics_path = statistics_path
        #: The generator's weights under the project's own names, with weight norm folded in.
        self.weights = _fold_weight_norm(_read_weights(path))

    def read_config(self, *default_names: str) -> Mapping[str, Any]:
        """Read the JSON or YAML config. `default_names` are the project's names for that file."""
        path = self.locate(self.config_path, "--config", default_names)
        self.config_path = path
        try:
            text = path.read_text("utf-8-sig")
            is_json = text.lstrip().startswith("{")
            config = json.loads(text) if is_json else yaml.load(text, _PlainDataLoader)
        except (OSError, ValueError, yaml.YAMLError) as error:
            reason = str(error).splitlines()[0]
            raise UserError(f"{path} is neither JSON nor YAML ({reason}).") from error
        if not isinstance(config, dict):
            raise UserError(f"{path} holds no settings. Give the config of {self.path.name}.")
        return config

    def locate(self, explicit: Path | None, flag: str, default_names: Sequence[str]) -> Path:
        """Return the file that `flag` named, or else one of `default_names` next to the weights."""
        if explicit is not None:
            require_path("file", explicit)
            return explicit
        for name in default_names:
            if (self.path.parent / name).is_file():
                return self.path.parent / name
        raise UserError(
            f"There is no {' or '.join(default_names)} beside {self.path}, and the weights cannot "
            f"be used without it. Name it with {flag}."
        )

    def require_values(self, settings: Mapping[str, Any], **supported: Any) -> None:
        """Check settings that would change the output without changing any weight's shape."""
        for key, value in supported.items():
            if settings.get(key, value) != value:
                raise UserError(
                    f"{self.config_path} has {key}: {settings[key]}, and lt_tts's network has only "
                    f"{value}. It cannot be imported."
                )

    def require_known_keys(self, settings: Mapping[str, Any], *known: str) -> None:
        """Refuse other keys than `known`, because a fork's settings may change the output.

        Args:
            settings: A section of the config.
            known: Strings of glob patterns that are separated by whitespace.
        """
        patterns = " ".join(known).split()
        unknown = [
            str(key)
            for key in settings
            if not any(fnmatchcase(str(key), pattern) for pattern in patterns)
        ]
        if unknown:
            raise UserError(
                f"{self.config_path} has {format_list(unknown)}, which lt_tts does not know. If "
                "that changes neither the mels nor the generator, remove it from a copy of the "
                "file, and give the copy with --config."
            )

    def require_hop(self, upsample_factors: Sequence[int], hop_length: int) -> None:
        """Check that the generator produces one hop of samples for each frame."""
        if math.prod(upsample_factors) != hop_length:
            raise UserError(
                f"{self.config_path} upsamples by {math.prod(upsample_factors)} and has a hop of "
                f"{hop_length}. Only a vocoder that keeps the rate of its mels can be imported."
            )


@dataclass(frozen=True)
class VocoderImporter:
    """Imports the vocoders of one or more projects that share a file layout.

    Args:
        projects: The projects' names, for help texts and messages.
        marker_weights: A source belongs to this importer if it has any weight with these names.
        convert: Reads the source's config, and describes the equivalent generator.
    """

    projects: Sequence[str]
    marker_weights: Sequence[str]
    convert: Callable[[VocoderSource], Conversion]


_IMPORTERS: list[VocoderImporter] = []


def register_vocoder_importer(importer: VocoderImporter) -> None:
    """Add an importer to `lt-tts import`. A model family calls this when it is imported."""
    _IMPORTERS.append(importer)


def vocoder_importers() -> list[VocoderImporter]:
    """Return the importers that the model families have registered."""
    import_model_families()
    return list(_IMPORTERS)


class _PlainDataLoader(yaml.SafeLoader):
    """A safe loader for configs with Python tags. It keeps tuples, and drops other objects."""

    def construct_python_tag(self, tag_suffix: str, node: Any) -> Any:
        return self.construct_sequence(node) if tag_suffix == "tuple" else None


_PlainDataLoader.add_multi_constructor(
    "tag:yaml.org,2002:python/", _PlainDataLoader.construct_python_tag
)


def _read_weights(path: Path) -> dict[str, Tensor]:
    """Return the generator's tensors from a state dict, or from a checkpoint that contains one."""
    require_path("file", path)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the file of weights that is in it.")
    try:
        if path.suffix == ".safetensors":
            content: Any = safetensors.torch.load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise any exception.
        if isinstance(error, pickle.UnpicklingError) and refused_class_name(error):
            raise UserError(
                f"{path} holds a Python object ({refused_class_name(error)}), and loading it could "
                "run code. If you trust it, load it yourself and save the generator's state_dict "
                "alone."
            ) from error
        raise UserError(f"{path} is cut short, or holds no PyTorch weights.") from error
    if not isinstance(content, dict):
        return {}
    if HEADER in content:
        raise UserError(f"{path} is lt_tts's own. Use it as it is, or with `lt-tts export`.")
    for wrapper_key in ("state_dict", "model", "generator"):
        content = content.get(wrapper_key, content)
        if not isinstance(content, dict):
            return {}
    return {
        str(name).removeprefix("module."): value.float()
        for name, value in content.items()
        if isinstance(value, Tensor)
    }


def _fold_weight_norm(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for gain_suffix, direction_suffix in _WEIGHT_NORM_SUFFIXES:
        layers = [name.removesuffix(gain_suffix) for name in weights if name.endswith(gain_suffix)]
        for layer in layers:
            if layer + direction_suffix in weights:
                gain = weights.pop(layer + gain_suffix)
                direction = weights.pop(layer + direction_suffix)
                norms = direction.flatten(1).norm(dim=1).reshape(gain.shape)
                weights[f"{layer}weight"] = direction * (gain / norms)
    return weights
