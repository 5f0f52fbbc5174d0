"""Conversion between the two ways in which a description names its class.

A config names every class by its import path: `{_target_: torch.optim.AdamW}`. A stored file has
`name` instead. For a known class (a shipped network, an optimizer of torch, or a classifier's loss
or metric from torch or torchmetrics) that is a short name, `{name: AdamW}`, so the file opens
without trust and does not depend on where the class lives. For any other class it is the path.

Converting never imports anything that a description names.
"""

import copy
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Literal

from lt_tts.artifacts.registry import get_class_key, registered_networks

ClassKey = Literal["_target_", "name"]

#: The keys of `model` that describe one network. `model.discriminators` describes several.
NETWORK_ROLES = ("network", "generator", "discriminator")


@dataclass(frozen=True)
class KnownClasses:
    """A group of classes that stored files may name without needing trust.

    Args:
        paths: The public import path of each class, by its short name.
        names: The short name of each class, by its public path and by the path of its definition.
    """

    paths: Mapping[str, str]
    names: Mapping[str, str]

    def find_name(self, name_or_path: object) -> str | None:
        """Return the short name of a class in this group, or None for any other class."""
        text = str(name_or_path)
        return text if text in self.paths else self.names.get(text)


@cache
def known_networks() -> KnownClasses:
    """Return the networks that lt_tts ships."""
    paths = {}
    names = {}
    for name, network_class in registered_networks().items():
        # A user's registered class is known only once the user's module has been imported.
        if network_class.__module__.startswith("lt_tts."):
            paths[name] = _find_public_path(network_class)
            names[paths[name]] = name
            names[f"{network_class.__module__}.{network_class.__name__}"] = name
    return KnownClasses(paths, names)


def known_optimizers() -> KnownClasses:
    """Return the classes of `torch.optim`."""
    return _list_classes("torch.optim")


def known_losses() -> KnownClasses:
    """Return the classes of `torch.nn`."""
    return _list_classes("torch.nn")


def known_metrics() -> KnownClasses:
    """Return the top-level classes of torchmetrics, and its classification metrics."""
    return _list_classes("torchmetrics", "torchmetrics.classification")


@cache
def _list_classes(*packages: str) -> KnownClasses:
    classes: dict[str, type] = {}
    paths: dict[str, str] = {}
    names = {}
    for package in packages:
        for name, value in vars(import_module(package)).items():
            if isinstance(value, type) and classes.setdefault(name, value) is value:
                paths.setdefault(name, f"{package}.{name}")
                names[f"{package}.{name}"] = name
                names[f"{value.__module__}.{value.__name__}"] = name
    return KnownClasses(paths, names)


def _find_public_path(network_class: type) -> str:
    """Return the path through the package that holds the class's module, if that exports it."""
    name = network_class.__name__
    package = network_class.__module__.rpartition(".")[0]
    if getattr(sys.modules[package], name, None) is network_class:
        return f"{package}.{name}"
    return f"{network_class.__module__}.{name}"


def convert_description(
    description: Mapping[str, Any], known: KnownClasses, to: ClassKey
) -> dict[str, Any]:
    """Return a description, in either form, with its class named under the key `to`.

    A short name that `known` lacks is left as it is. It is a typo or a user's registered network,
    and whatever builds it finds out which.
    """
    class_key = get_class_key(description)
    if class_key not in description:
        return dict(description)
    arguments = {key: value for key, value in description.items() if key != class_key}
    if to in arguments:  # The class has an argument called `name`, so it keeps its `_target_`.
        return dict(description)

    value = description[class_key]
    name = known.find_name(value)
    if name is not None:
        value = name if to == "name" else known.paths[name]
    elif "." not in str(value):
        return dict(description)
    return {to: value, **arguments}


def iter_descriptions(model: Mapping[str, Any]) -> Iterator[tuple[str, Any, KnownClasses]]:
    """Yield the dotted key, the section and the known classes of each description in `model`.

    Elsewhere in `model`, a `_target_` is left to Hydra's `instantiate`, and `name` is plain data.
    """
    is_classifier = model.get("task") == "classifier"
    for key, section in model.items():
        if not isinstance(section, Mapping):
            continue
        if key in NETWORK_ROLES:
            yield f"model.{key}", section, known_networks()
        elif str(key).endswith("optimizer"):
            yield f"model.{key}", section, known_optimizers()
        elif key == "loss" and is_classifier:
            yield f"model.{key}", section, known_losses()
        elif key == "discriminators" or (key == "metrics" and is_classifier):
            known = known_networks() if key == "discriminators" else known_metrics()
            for name, member in section.items():
                if isinstance(member, Mapping):
                    yield f"model.{key}.{name}", member, known


def convert_config(config: Mapping[str, Any], to: ClassKey) -> dict[str, Any]:
    """Return a copy of a whole config with each description in its `model` converted."""
    converted = copy.deepcopy(dict(config))
    for _, section, known in iter_descriptions(converted["model"]):
        description = convert_description(section, known, to)
        section.clear()
        section.update(description)
    return converted
