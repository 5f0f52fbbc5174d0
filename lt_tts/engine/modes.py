"""Which modules are in train mode and which in eval mode."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from lt_tts.errors import abridged

log = logging.getLogger(__name__)


@contextmanager
def modes_kept(root: nn.Module) -> Iterator[None]:
    """Put every module back in the train or eval mode that it had."""
    modes = [(module, module.training) for module in root.modules()]
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def batch_norms(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if getattr(module, "track_running_stats", False)]


def is_frozen(module: nn.Module) -> bool:
    parameters = list(module.parameters())
    return bool(parameters) and not any(parameter.requires_grad for parameter in parameters)


class TrainingModes:
    """Puts pretrained networks in train mode, and keeps their frozen parts in eval mode.

    A part that the user put in eval mode inside a network in train mode is left alone, as
    Lightning leaves it.
    """

    def __init__(self) -> None:
        self._held: list[nn.Module] = []

    def train_if_in_eval_mode(self, module: nn.Module) -> None:
        """`from_pretrained` and `lt_tts.load` return a whole network in eval mode."""
        if not any(part.training for part in module.modules()):
            self._train_unless_frozen(module)

    def hold_frozen_batch_norms(self, network: nn.Module) -> None:
        """They would otherwise go on changing through their running statistics."""
        for norm in filter(is_frozen, batch_norms(network)):
            self._held.append(norm.eval())

    def release_unfrozen(self) -> None:
        held, self._held = self._held, []
        for module in held:
            self._train_unless_frozen(module)

    def _train_unless_frozen(self, module: nn.Module) -> None:
        if is_frozen(module):
            self._held.append(module)
            return
        module.training = True
        for child in module.children():
            self._train_unless_frozen(child)


def warn_of_eval_mode(modules: dict[str, nn.Module]) -> None:
    """Name the outermost of `modules` that are trained in eval mode."""
    names: list[str] = []
    for name, module in modules.items():
        if module.training or name.startswith(tuple(f"{outer}." for outer in names)):
            continue
        if any(parameter.requires_grad for parameter in module.parameters()):
            names.append(name)
    if names:
        log.warning(
            "These modules are trained in eval mode, with no dropout and with fixed statistics: "
            "%s. If that is not intended, call train() on them.",
            abridged(names),
        )
