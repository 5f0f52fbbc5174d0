"""Networks by name, so that a checkpoint never depends on where a class lives."""

import inspect
import json
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar

from torch import nn

from lt_tts.errors import UserError, construct, suggestion

NetworkClass = TypeVar("NetworkClass", bound=type[nn.Module])

_NETWORKS: dict[str, type[nn.Module]] = {}


def register_network(name: str) -> Callable[[NetworkClass], NetworkClass]:
    def register(network: NetworkClass) -> NetworkClass:
        if _NETWORKS.setdefault(name, network) is not network:
            raise ValueError(f"Two networks are registered as {name!r}.")
        return network

    return register


def build_network(where: str, description: Mapping[str, Any], *, trust: bool) -> nn.Module:
    """Build from `{"name": ..., **arguments}`."""
    arguments = {key: value for key, value in description.items() if key != "name"}
    return construct(where, network_class(where, description, trust=trust), arguments)


def network_class(where: str, description: Mapping[str, Any], *, trust: bool) -> type[nn.Module]:
    """A dotted name is a class outside lt_tts."""
    name = str(description.get("name"))
    if name in _NETWORKS:
        return _NETWORKS[name]
    if "." not in name:
        raise UserError(f"{where}: no network is called {name!r}. {suggestion(name, _NETWORKS)}")
    if not trust:
        raise UserError(
            f"{where} is {name}, a class from outside lt_tts, and building it would run its "
            "code. If you trust the file, pass trust=True (--trust on the command line)."
        )
    return import_object(where, name)


def with_defaults(description: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument of one of our own networks, as plain data."""
    network = _NETWORKS.get(description["name"])
    parameters = inspect.signature(network).parameters.values() if network else ()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return json.loads(json.dumps({"name": None, **defaults, **description}))


def import_object(where: str, dotted_name: str) -> Any:
    module, _, attribute = dotted_name.rpartition(".")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{where}: cannot import {dotted_name} ({error}). Install its package, or put its "
            "folder on PYTHONPATH."
        ) from error
