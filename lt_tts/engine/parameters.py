"""Choosing parameters by name: which train, and which escape weight decay."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from torch import nn

from lt_tts.engine.update_config import UpdateConfig
from lt_tts.errors import UserError, abridged


def parameter_groups(role: str, network: nn.Module, config: UpdateConfig) -> list[dict[str, Any]]:
    """Freeze what `train_only` leaves out, and group the rest for an optimizer."""
    named = dict(network.named_parameters())
    if config.train_only is not None:
        chosen = _matching(f"The {role}'s train_only", config.train_only, named)
        for name, parameter in named.items():
            parameter.requires_grad_(name in chosen)
    exempt = _matching(f"The {role}'s no_weight_decay", config.no_weight_decay or (), named)
    trained = {name: parameter for name, parameter in named.items() if parameter.requires_grad}
    if not trained:
        raise UserError(f"The {role} has no parameter to train.")
    groups: list[dict[str, Any]] = [
        {"params": [p for name, p in trained.items() if name not in exempt]},
        {"params": [p for name, p in trained.items() if name in exempt], "weight_decay": 0.0},
    ]
    return [group for group in groups if group["params"]]


@contextmanager
def frozen(network: nn.Module, but: nn.Module) -> Iterator[None]:
    """What is computed within gives `network` no gradients, except in what it shares with `but`."""
    shared = set(but.parameters())
    parameters = [p for p in network.parameters() if p.requires_grad and p not in shared]
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)


def batch_norms(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if getattr(module, "track_running_stats", False)]


def hold_frozen_statistics(network: nn.Module) -> None:
    """A frozen batch norm would otherwise go on changing through its running statistics."""
    for norm in batch_norms(network):
        parameters = list(norm.parameters())
        if parameters and not any(parameter.requires_grad for parameter in parameters):
            norm.eval()


def _matching(setting: str, patterns: str | Sequence[str], names: Iterable[str]) -> set[str]:
    """A pattern is a glob over a parameter's name, or over the name of a module that holds it."""
    names, matched = list(names), set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = {n for n in names if fnmatchcase(n, str(pattern)) or fnmatchcase(n, f"{pattern}.*")}
        if not found:
            raise UserError(
                f"{setting} pattern {pattern!r} matches no parameter. "
                f"They have names such as {abridged(names[:: max(1, len(names) // 6)])}."
            )
        matched |= found
    return matched
