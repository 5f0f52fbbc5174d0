"""Networks by name, so that a checkpoint never depends on where a class lives."""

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
    """Build from `{"name": ..., **arguments}`. A dotted name is a class outside lt_tts."""
    arguments = dict(description)
    name = str(arguments.pop("name", None))
    if name in _NETWORKS:
        return construct(where, _NETWORKS[name], arguments)
    if "." not in name:
        raise UserError(f"{where}: no network is called {name!r}. {suggestion(name, _NETWORKS)}")
    if not trust:
        raise UserError(
            f"{where} is {name}, a class from outside lt_tts, and building it would run its "
            "code. If you trust the file, pass trust=True (--trust on the command line)."
        )
    return construct(where, import_object(where, name), arguments)


def import_object(where: str, dotted_name: str) -> Any:
    module, _, attribute = dotted_name.rpartition(".")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{where}: cannot import {dotted_name} ({error}). Install its package, or put its "
            "folder on PYTHONPATH."
        ) from error
