"""The registry of networks and tasks, and building objects from their descriptions.

A description is a mapping that names a class and gives its arguments. Configs name the class by
its import path, under `_target_`. Stored files name it under `name`, with its registered name if
it has one, so that they do not depend on where the class lives.
"""

import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from lt_tts.errors import UserError, construct, suggest_choice

if TYPE_CHECKING:
    from torch import nn

NetworkClass = TypeVar("NetworkClass", bound=type["nn.Module"])

_IMPORT_ADVICE = "Install its package, or put its folder on PYTHONPATH."

_NETWORKS: dict[str, type["nn.Module"]] = {}
_TASKS: dict[str, str] = {}


def register_network(name: str) -> Callable[[NetworkClass], NetworkClass]:
    """Return a class decorator that registers a network under `name`, which checkpoints store."""

    def register(network: NetworkClass) -> NetworkClass:
        if _NETWORKS.setdefault(name, network) is not network:
            raise ValueError(f"Two networks are registered as {name!r}.")
        return network

    return register


def register_task(name: str, spec: str) -> None:
    """Let `model.task=name` stand for the spec function with the import path `spec`."""
    if _TASKS.setdefault(name, spec) != spec:
        raise ValueError(f"Two tasks are registered as {name!r}.")


def registered_networks() -> Mapping[str, type["nn.Module"]]:
    """Return every registered network class by name."""
    import_model_families()
    return _NETWORKS


def registered_tasks() -> Mapping[str, str]:
    """Return the import path of each spec that a model family has registered, by name."""
    import_model_families()
    return _TASKS


@cache
def import_model_families() -> None:
    """Import each folder of `lt_tts.models`, which registers what it defines."""
    import_module("lt_tts.nn.discriminators")
    models = import_module("lt_tts.models")
    for family in pkgutil.iter_modules(models.__path__, f"{models.__name__}."):
        module = import_module(family.name)
        # A family that has a runtime imports its networks only when they are used.
        for name in getattr(module, "__all__", ()):
            getattr(module, name)


def build_network(where: str, description: Mapping[str, Any], *, trust: bool) -> Any:
    """Build the network that a description names.

    Args:
        where: The description's place in the config or the file, for error messages.
        description: The network's `name` or `_target_`, and its arguments.
        trust: Whether code that the description names by import path may be run.
    """
    network_class = find_network_class(where, description, trust=trust)
    class_key = get_class_key(description)
    arguments = {key: value for key, value in description.items() if key != class_key}
    if has_target(arguments) or any(key.startswith("_") for key in arguments):
        require_trust(trust, f"{where} has a _target_ among its arguments")
        return instantiate(where, arguments | {"_target_": network_class})
    return construct(where, network_class, arguments)


def get_class_key(description: Mapping[str, Any]) -> str:
    """Return the key that names the class. Beside a `_target_`, `name` is just an argument."""
    return "_target_" if "_target_" in description else "name"


def find_network_class(
    where: str, description: Mapping[str, Any], *, trust: bool
) -> type["nn.Module"]:
    """Return the class that a description names. Importing it by its path needs `trust`."""
    name = str(description.get(get_class_key(description)))
    if name in registered_networks():
        return _NETWORKS[name]
    if "." not in name:
        advice = suggest_choice(name, _NETWORKS)
        raise UserError(f"{where}: no network is called {name!r}. {advice}")
    require_trust(trust, f"{where} is {name}, a class from outside lt_tts")
    return import_object(where, name)


def with_defaults(description: Mapping[str, Any], trust: bool = False) -> dict[str, Any]:
    """Return a description with the defaults of its class filled in, where they are plain data.

    Nothing is filled in if the class cannot be found, or if it needs `trust` and has none.
    """
    defaults = {}
    with suppress(UserError, ValueError):
        network_class = find_network_class("", description, trust=trust)
        parameters = list(inspect.signature(network_class).parameters.values())
        positional_count = len(description.get("_args_", ()))
        for parameter in parameters[positional_count:]:
            with suppress(TypeError):  # There is no default, or it is not plain data.
                defaults[parameter.name] = _to_plain_data(parameter.default)
    # The placeholder puts the class first.
    return _to_plain_data({get_class_key(description): None, **defaults, **description})


def _to_plain_data(value: object) -> Any:
    return json.loads(json.dumps(value))


def get_free_settings(description: Mapping[str, Any], *, trust: bool) -> Sequence[str]:
    """Return the arguments of a described network that its weights do not depend on."""
    try:
        network_class = find_network_class("", description, trust=trust)
    except UserError:
        return ()
    return getattr(network_class, "free_settings", ())


def has_target(value: object) -> bool:
    """Return whether there is a `_target_` anywhere in a nested config value."""
    if isinstance(value, Mapping):
        return "_target_" in value or any(map(has_target, value.values()))
    return isinstance(value, list | tuple) and any(map(has_target, value))


def instantiate(where: str, value: Any, **arguments: Any) -> Any:
    """Build each `_target_` in `value` with Hydra. This runs whatever code `value` names."""
    if not has_target(value):
        return value
    from hydra import errors, utils

    try:
        return utils.instantiate(value, _convert_="all", **arguments)
    except errors.InstantiationException as error:
        cause = error.__cause__
        if isinstance(cause, ImportError):
            raise UserError(f"{where}: {str(cause).splitlines()[0]} {_IMPORT_ADVICE}") from error
        if not isinstance(cause, UserError | TypeError | ValueError | OSError | None):
            raise cause from None  # This is a bug in the user's code, and needs its traceback.
        raise UserError(f"{where}: {cause or error}") from error


def import_object(where: str, import_path: str) -> Any:
    """Import a class, a function or a method by its dotted path."""
    parent, _, name = import_path.rpartition(".")
    try:
        try:
            return pkgutil.resolve_name(f"{parent}:{name}")
        except ModuleNotFoundError as error:
            if error.name != parent or "." not in parent:
                raise
        return pkgutil.resolve_name(import_path)  # A method, such as `Model.from_pretrained`.
    except (ImportError, AttributeError, ValueError) as error:
        if isinstance(error, AttributeError) and error.name == name:
            choices = [item for item in dir(error.obj) if not item.startswith("_")]
            advice = suggest_choice(name, choices)
            raise UserError(f"{where}: {parent} has no {name}. {advice}") from error
        message = f"{where}: cannot import {import_path} ({error}). {_IMPORT_ADVICE}"
        raise UserError(message) from error


def require_trust(trust: bool, reason: str) -> None:
    """Raise a `UserError` that begins with `reason` unless `trust` is set."""
    if not trust:
        raise UserError(
            f"{reason}, and building it would run its code. If you trust the file, pass "
            "trust=True (--trust on the command line, or trust=true when training)."
        )
