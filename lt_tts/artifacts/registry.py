"""Networks by name, so that a checkpoint never depends on where a class lives."""

import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from torch import nn

from lt_tts.errors import UserError, construct, suggestion

NetworkClass = TypeVar("NetworkClass", bound=type[nn.Module])

_NETWORKS: dict[str, type[nn.Module]] = {}
_TASKS: dict[str, str] = {}


def register_network(name: str) -> Callable[[NetworkClass], NetworkClass]:
    """A class decorator. Configs and checkpoints may then name the class `name`."""

    def register(network: NetworkClass) -> NetworkClass:
        if _NETWORKS.setdefault(name, network) is not network:
            raise ValueError(f"Two networks are registered as {name!r}.")
        return network

    return register


def register_task(name: str, spec: str) -> None:
    """Let `model.task=name` stand for the spec function with the import path `spec`."""
    if _TASKS.setdefault(name, spec) != spec:
        raise ValueError(f"Two tasks are registered as {name!r}.")


def registered_networks() -> Mapping[str, type[nn.Module]]:
    """Return every registered network class by name."""
    _import_families()
    return _NETWORKS


def registered_tasks() -> Mapping[str, str]:
    """Return the import path of each spec that a model family has registered, by name."""
    _import_families()
    return _TASKS


@cache
def _import_families() -> None:
    """Import each folder of `lt_tts.models`, which registers what it defines."""
    import_module("lt_tts.nn.discriminators")
    models = import_module("lt_tts.models")
    for family in pkgutil.iter_modules(models.__path__, f"{models.__name__}."):
        import_module(family.name)


def build_network(where: str, description: Mapping[str, Any], *, trust: bool) -> Any:
    """Build from `{"name": ..., **arguments}`."""
    network = network_class(where, description, trust=trust)
    arguments = {key: value for key, value in description.items() if key != name_key(description)}
    if has_target(arguments) or any(key.startswith("_") for key in arguments):
        require_trust(trust, f"{where} has a _target_ among its arguments")
        return instantiate(where, arguments | {"_target_": network})
    return construct(where, network, arguments)


def name_key(section: Mapping[str, Any]) -> str:
    return "_target_" if "_target_" in section else "name"


def network_class(where: str, description: Mapping[str, Any], *, trust: bool) -> type[nn.Module]:
    """A dotted name is a class outside lt_tts."""
    name = str(description.get(name_key(description)))
    if name in registered_networks():
        return _NETWORKS[name]
    if "." not in name:
        raise UserError(f"{where}: no network is called {name!r}. {suggestion(name, _NETWORKS)}")
    require_trust(trust, f"{where} is {name}, a class from outside lt_tts")
    return import_object(where, name)


def with_defaults(description: Mapping[str, Any], trust: bool = False) -> dict[str, Any]:
    """With every argument that is plain data. An outside class is imported only with `trust`."""
    defaults = {}
    with suppress(UserError, ValueError):
        network = network_class("", description, trust=trust)
        parameters = list(inspect.signature(network).parameters.values())
        for each in parameters[len(description.get("_args_", ())) :]:
            with suppress(TypeError):  # no default, or an object
                defaults[each.name] = json.loads(json.dumps(each.default))
    return json.loads(json.dumps({name_key(description): None, **defaults, **description}))


def has_target(value: object) -> bool:
    if isinstance(value, Mapping):
        return "_target_" in value or any(map(has_target, value.values()))
    return isinstance(value, list | tuple) and any(map(has_target, value))


def instantiate(where: str, value: Any, **arguments: Any) -> Any:
    """Hydra's `instantiate`. It runs whatever code `value` names."""
    if not has_target(value):
        return value
    from hydra import errors, utils

    try:
        return utils.instantiate(value, _convert_="all", **arguments)
    except errors.InstantiationException as error:
        if isinstance(cause := error.__cause__, ImportError):
            raise UserError(f"{where}: {str(cause).splitlines()[0]} {_IMPORT_ADVICE}") from error
        if not isinstance(cause, UserError | TypeError | ValueError | OSError | None):
            raise cause from None  # a fault in the user's code, which needs its traceback
        raise UserError(f"{where}: {cause or error}") from error


_IMPORT_ADVICE = "Install its package, or put its folder on PYTHONPATH."


def import_object(where: str, dotted_name: str) -> Any:
    try:
        owner, _, name = dotted_name.rpartition(".")
        try:
            return pkgutil.resolve_name(f"{owner}:{name}")
        except ModuleNotFoundError as error:
            if error.name != owner or "." not in owner:
                raise
        return pkgutil.resolve_name(dotted_name)  # a method, such as `Model.from_pretrained`
    except (ImportError, AttributeError, ValueError) as error:
        message = f"{where}: cannot import {dotted_name} ({error}). {_IMPORT_ADVICE}"
        raise UserError(message) from error


def require_trust(trust: bool, reason: str) -> None:
    if not trust:
        raise UserError(
            f"{reason}, and building it would run its code. If you trust the file, pass "
            "trust=True (--trust on the command line, or trust=true when training)."
        )
